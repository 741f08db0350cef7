# GNU General Public License v3.0+ (see COPYING)
"""Where one attempt runs: its files, under the names that a builder expects."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable

from .._contract.order import Model, conversion_variant
from .._contract.settings import BuildSettings
from .._errors import Cause, FleetError
from .._store.blobs import Blobs
from .._store.layout import Store
from .._system.files import make_directory, remove
from .supervise import Supervisor


class WorkDirectory:
    def __init__(
        self, store: Store, blobs: Blobs, model: Model, supervisor: Supervisor, report: Callable[[str], None]
    ) -> None:
        self.report = report
        self.model = model
        self.worker = store.worker
        self.stored = blobs.require
        self.run = supervisor.run
        remove(store.work)
        self.directory = make_directory(store.work)
        self.engine = self.directory / f"{model.name}.engine"
        self.plugins: list[str] = []
        for index, (name, digest) in enumerate(model.plugins):
            self.plugins.append(str(self._link(f"plugins/{index}/{name}", digest)))
        self.plugins += model.device_plugins

    def _link(self, name: str, digest: str) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            os.link(self.stored(digest), path)
        return path

    def onnx(self, settings: BuildSettings, *, converted: bool) -> Path:
        model = self.model
        onnx = model.onnx
        external_data = model.external_data
        if converted:
            conversion = model.converted.get(conversion_variant(settings))
            if not conversion:
                raise FleetError(
                    "FP16 on this TensorRT needs an ONNX that the controller has converted, and the device has none. "
                    "Run rebuild_engines with this model declared.",
                    Cause.NEEDS_CONTROLLER,
                )
            onnx = conversion.onnx
            external_data = conversion.external_data
        elif settings.fp32_on_overflow and model.renamed_onnx:
            onnx = model.renamed_onnx
        for location, digest in external_data.items():
            self._link(f"model/{location}", digest)
        return self._link(f"model/{model.name}.{onnx[:8]}.onnx", onnx)

    def calibration_cache(self) -> str | None:
        digest = self.model.calibration_cache
        if not digest:
            return None
        # An editor or git may have added a BOM or CRLF, and TensorRT compares the first line byte by byte.
        text = self.stored(digest).read_text(encoding="utf-8-sig", errors="replace")
        path = self.directory / "calibration.cache"
        path.write_text(text, encoding="utf-8")
        return str(path)
