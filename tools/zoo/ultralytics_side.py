"""Ultralytics' own code, in the exporters' environment: `export DIRECTORY`, or `read FILE`."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

NETWORKS = {"detect": "yolo11n.yaml", "pose": "yolo11n-pose.yaml"}  # untrained, so nothing is downloaded


def export(directory: Path) -> None:
    from ultralytics import YOLO

    for task, network in NETWORKS.items():
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            model = YOLO(network)
            model.model.names = {index: f"thing {index}" for index in model.model.names}
            exported = model.export(format="onnx", imgsz=160, simplify=False)
            (directory / f"yolo_{task}.onnx").write_bytes(Path(exported).read_bytes())


def read(path: Path) -> None:
    """What its backends make of the file's metadata, and where they take the engine to start."""
    from ultralytics.nn.backends.base import BaseBackend
    from ultralytics.nn.tasks import guess_model_task

    backend = SimpleNamespace(dynamic=False)
    BaseBackend.apply_metadata(backend, BaseBackend.read_metadata(path))
    offset = BaseBackend.engine_header(path)[0] if path.suffix == ".engine" else 0
    print(json.dumps({"task": guess_model_task(path), "metadata": getattr(backend, "metadata", {}), "offset": offset}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as settings:
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=settings)
        {"export": export, "read": read}[sys.argv[1]](Path(sys.argv[2]).absolute())
