# GNU General Public License v3.0+ (see COPYING)
"""The controller's libraries, imported when needed: onnx alone takes longer than a run with nothing to do."""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..module_utils._errors import Cause, FleetError


def require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        package = (error.name or name).partition(".")[0]
        raise FleetError(
            f"The controller lacks the Python library {package}. Run: {sys.executable} -m pip install onnx onnxruntime",
            Cause.CONTROLLER_LIBRARY,
        ) from None
