# GNU General Public License v3.0+ (see COPYING)
"""The files of one attempt, laid out in a directory under the names that a builder expects."""

from __future__ import annotations

import os
from pathlib import Path

from .._engines.command import is_converted
from .._engines.job import Model, conversion_variant
from .._errors import FleetError
from .._system.files import make_directory, remove
from .._tensorrt.installation import Installation
from .._tensorrt.settings import BuildSettings
from .context import Context


class Workshop:
    def __init__(self, context: Context, model: Model) -> None:
        self._blobs, self._model = context.blobs, model
        remove(context.store.work)
        self.directory = make_directory(context.store.work)
        self.engine = self.directory / f"{model.name}.engine"
        self.plugins = [
            *(str(self._lay(f"plugins/{index}/{name}", digest)) for index, (name, digest) in enumerate(model.plugins)),
            *model.device_plugins,
        ]

    def _lay(self, name: str, digest: str) -> Path:
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            os.link(self._blobs.require(digest), path)
        return path

    def onnx(self, settings: BuildSettings, installation: Installation) -> Path:
        model = self._model
        onnx, external_data = model.onnx, model.external_data
        if is_converted(settings, installation.builder, installation.version):
            converted = model.converted.get(conversion_variant(settings))
            if not converted:
                raise FleetError(
                    f"FP16 on TensorRT {installation.version} needs an ONNX that the controller has converted, and "
                    "the device has none. Run rebuild_engines with this model declared.",
                    "needs_controller",
                )
            onnx, external_data = converted["onnx"], converted["external_data"]
        elif settings.fp32_on_overflow and model.renamed_onnx:
            onnx = model.renamed_onnx
        for location, digest in external_data.items():
            self._lay(f"model/{location}", digest)
        return self._lay(f"model/{model.name}.{onnx[:8]}.onnx", onnx)

    def calibration_cache(self) -> str | None:
        digest = self._model.calibration_cache
        if not digest:
            return None
        # An editor or git may have added a BOM or CRLF, and TensorRT compares the first line byte by byte.
        text = self.stored(digest).read_text(encoding="utf-8-sig", errors="replace")
        path = self.directory / "calibration.cache"
        path.write_text(text, encoding="utf-8")
        return str(path)

    def stored(self, digest: str) -> Path:
        return self._blobs.require(digest)
