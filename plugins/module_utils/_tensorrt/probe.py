# GNU General Public License v3.0+ (see COPYING)
"""Ask a TensorRT whether it starts, and whether it loads a given engine."""

from __future__ import annotations

import tempfile
from pathlib import Path

from .._errors import FleetError
from .._system.process import run
from .arguments import Inference, run_arguments
from .installation import Installation
from .report import Report, read_report

_SECONDS = 600
_RTX_LOAD = """
import ctypes, sys, tensorrt_rtx as trt
plugins = [ctypes.CDLL(path, ctypes.RTLD_GLOBAL) for path in sys.argv[2:]]
runtime, plan = trt.Runtime(trt.Logger(trt.Logger.WARNING)), open(sys.argv[1], "rb").read()
if runtime.get_engine_validity(plan[: runtime.engine_header_size])[0] == trt.EngineValidity.INVALID:
    sys.exit("[E] The engine plan file is not compatible with this TensorRT-RTX or GPU")
if runtime.deserialize_cuda_engine(plan) is None:
    sys.exit("[E] Engine deserialization failed")
"""


def load_command(installation: Installation, engine: Path) -> list[str]:
    if installation.builder == "rtx":
        return [*installation.command, "-c", _RTX_LOAD, str(engine)]
    return [*installation.command, *run_arguments(str(engine), installation.version, Inference({}))]


def can_load(installation: Installation, engine: Path) -> tuple[bool | None, Report | None]:
    """None where it cannot be told: without a GPU, even a good engine is called invalid."""
    if installation.builder == "rtx" and not installation.gpu:
        return None, None
    done = run(load_command(installation, engine), timeout=_SECONDS, cwd="/")
    report = read_report(done.output, done.status)
    # With no shapes given, dynamic dimensions are 1. Only an engine that has loaded can object to that.
    loaded = bool(report.passed) or report.cause == "profile_mismatch"
    return None if report.cause == "gpu_unavailable" else loaded, None if loaded else report


def require_working(installation: Installation) -> None:
    """Offer trtexec a file that is no engine. To refuse it, it must load its libraries and open the GPU."""
    if installation.builder == "rtx":
        return  # finding it has imported it
    with tempfile.NamedTemporaryFile(suffix=".probe") as junk:
        junk.write(bytes(256))
        junk.flush()
        done = run(load_command(installation, Path(junk.name)), timeout=_SECONDS)
    report = read_report(done.output, done.status)
    if report.cause in ("missing_library", "gpu_unavailable") or "TensorRT version:" not in done.output:
        raise FleetError(
            f"TensorRT {installation.version} is installed but does not load. {report.advice or ''} "
            f"trtexec said: {' | '.join(report.errors) or done.tail()}",
            report.cause or "unknown",
        )
