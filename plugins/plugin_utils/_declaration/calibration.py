# GNU General Public License v3.0+ (see COPYING)
"""Whether trtexec can use a calibration cache. If it cannot, it calibrates on noise or on null pointers."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from ...module_utils._errors import FleetError

_MAX_BYTES = 16 << 20
_ALGORITHM = "EntropyCalibration2"
_HEADER = re.compile(r"TRT-\d{1,9}-(\w{1,40})")
_SCALE = re.compile(r"(.+): [0-9a-fA-F]{1,8}")
_NAMES_SHOWN = 3


def _problem(path: Path, tensors: Collection[str]) -> str | None:
    if path.stat().st_size > _MAX_BYTES:
        return "is over the limit of 16 MiB, so it is no calibration cache"
    lines = [line.strip() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    if not any(lines):
        return "is empty"
    header = _HEADER.fullmatch(lines[0])
    if not header:
        return f"is no calibration cache: one is UTF-8 text that starts like TRT-100300-{_ALGORITHM}"
    if header[1] != _ALGORITHM:
        return f"was made with {header[1]}, and trtexec reads only {_ALGORITHM}"
    names = [scale[1] for scale in map(_SCALE.fullmatch, lines[1:]) if scale]
    if not names:
        return "names no tensor of this ONNX (it has no scales)"
    if not any(name in tensors for name in names):
        examples = ", ".join(map(repr, names[:_NAMES_SHOWN]))
        return f"names no tensor of this ONNX (it has {examples})"
    return None


def require_usable(path: Path, tensors: Collection[str]) -> None:
    if problem := _problem(path, tensors):
        raise FleetError(f"{path} {problem}. Calibrate this ONNX with IInt8EntropyCalibrator2, or export it with Q/DQ.")
