"""Publish Ultralytics' exports with our header, and have its own code read that."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path
from typing import Any

from tests.site import STORE, Site

from .rollout import PROFILES
from .ultralytics_side import NETWORKS

NAME = "ultralytics"
COLUMNS = ("Ultralytics' export", "Host", "Task with our header", "Task without", "Classes")


def _ultralytics(directory: Path, *arguments: str | Path) -> str:
    program = Path(__file__).with_name("ultralytics_side.py")
    return subprocess.check_output([directory / "venv/bin/python", program, *arguments], text=True)


def _read(directory: Path, path: Path) -> Any:
    return json.loads(_ultralytics(directory, "read", path).splitlines()[-1])


def check(site: Site, directory: Path) -> tuple[list[list[str]], list[str]]:
    """The rows of the table, and the faults."""
    _ultralytics(directory, "export", directory / "models")
    copies = {task: {"path": f"/opt/{index}/best.engine", "format": NAME} for index, task in enumerate(NETWORKS)}
    models = [
        {"name": task, "onnx": f"yolo_{task}.onnx", "precision": "fp16", "publish": [copies[task]]} for task in copies
    ]
    site.declare(trt_engines_models=models)
    site.run()
    rows, faults = [], []
    for task, copy in copies.items():
        of_onnx = _read(directory, directory / "models" / f"yolo_{task}.onnx")
        for host, profile in PROFILES.items():
            ours, bare = site.directory / "best.engine", site.directory / "bare.engine"
            for target, source in ((ours, copy["path"]), (bare, f"{STORE}/current/{task}.engine")):
                target.write_bytes(subprocess.check_output(site.fleet.command(host, ["cat", source])))
            found, without = _read(directory, ours), _read(directory, bare)
            rows.append([NETWORKS[task], profile, found["task"], without["task"], str(len(found["metadata"]["names"]))])
            if (found["task"], found["metadata"]) != (task, of_onnx["metadata"]):
                faults.append(f"{task} on {profile}: Ultralytics reads other metadata than from the ONNX")
            if ours.read_bytes()[found["offset"] :] != bare.read_bytes():
                faults.append(f"{task} on {profile}: what follows the header is not the engine")
    return rows, faults
