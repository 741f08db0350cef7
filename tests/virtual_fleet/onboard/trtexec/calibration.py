"""What becomes of a build with --calib. trtexec itself never looks into the file."""

from __future__ import annotations

import os

from .console import Failed, info


def read_cache(path: str, tensors: list[str]) -> bool:
    """Whether the build has real scales. With no file, trtexec calibrates on one random batch."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        header, *lines = file.read().decode(errors="replace").split("\n")
    if not (header.startswith("TRT-") and header.endswith("-EntropyCalibration2")):
        info("[TRT] Starting Calibration.")
        raise Failed(
            "Error[2]: [calibrator.cu::absTensorMax::135] Error Code 2: Internal Error "
            "(Assertion memory != nullptr failed. memory must be valid if nbElem != 0)"
        )
    if not {line.rpartition(":")[0] for line in lines}.intersection(tensors):
        raise Failed(
            "Error[4]: [standardEngineBuilder.cpp::initCalibrationParams::1460] Error Code 4: Internal Error "
            "(Calibration failure occurred with no scaling factors detected.)"
        )
    return True
