# GNU General Public License v3.0+ (see COPYING)
"""Build with TensorRT-RTX, in a child process under the interpreter that has it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from .._engines.job import Model
from .._tensorrt.installation import Installation
from .._tensorrt.probe import load_command
from .._tensorrt.settings import BuildSettings
from .builder import require_passed
from .supervise import Supervisor
from .workshop import Workshop


class RtxBuilder:
    uses_timing_cache = False  # it times no kernels while it builds

    def __init__(self, installation: Installation, worker: Path) -> None:
        self._installation = installation
        self._child = [*installation.command, str(worker), "rtx"]

    def build_command(
        self, model: Model, settings: BuildSettings, shop: Workshop, timing_cache: str | None
    ) -> list[str]:
        onnx = shop.onnx(settings, self._installation)
        return [*self._child, str(shop.engine), str(onnx), json.dumps(settings.to_json()), *shop.plugins]

    def proof_bytes(self, model: Model, settings: BuildSettings) -> int:
        return 0

    def prove(self, model: Model, settings: BuildSettings, shop: Workshop, supervisor: Supervisor) -> dict[str, Any]:
        done = supervisor.run([*load_command(self._installation, shop.engine), *shop.plugins])
        require_passed(done, "The engine does not load. ")
        return {}
