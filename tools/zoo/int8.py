"""A real classifier and a real detector through INT8: calibrated well, on noise, and on wrongly scaled images."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import assess_all
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration

from tests.site import CHECKOUT, Site

from .rollout import PROFILES

COLUMNS = ("Model", "Calibrated on", "Scored on", "Float", "All in INT8", "Outcome")
LIVE_COLUMNS = ("Model in INT8", *PROFILES.values(), "TensorRT-RTX")
_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
_FROM_0_TO_255 = {"mean": 0, "std": 1 / 255}
_NOISE_SAMPLES = 24
_DRAWS = 5


class Task(NamedTuple):
    title: str
    size: int
    fitting: dict[str, Any]
    metric: str | None = None


TASKS = {
    "fashion": Task("ResNet-18 on Fashion-MNIST", 96, _IMAGENET),
    "faces": Task("YuNet on photographs", 320, {"fit": "letterbox"}, "detections"),
}


def _declared(name: str, calibration: Any, check: dict[str, Any]) -> dict[str, Any]:
    size, metric = TASKS[name].size, TASKS[name].metric
    shapes = {"pixels": {"opt": [1, 3, size, size], "max": [64, 3, size, size]}}
    model = {"name": name, "onnx": f"{name}.onnx", "shapes": shapes, "precision": "int8", "allow_fp16": True}
    return {**model, "quantize": {"samples": calibration}, "check": {**check, "metric": metric}}


def _images(name: str, part: str) -> dict[str, Any]:
    return {"images": f"{name}-{part}", **TASKS[name].fitting}


def sound(name: str) -> dict[str, Any]:
    return _declared(name, _images(name, "calibration"), {"samples": _images(name, "check")})


def _assess(declared: dict[str, Any], models: Path) -> Model | FleetError:
    try:
        return assess_all(read_declaration({"trt_engines_project_dir": str(models), "trt_engines_models": [declared]}))[
            0
        ]
    except FleetError as error:
        return error


def _outcome(found: Model | FleetError) -> str:
    if isinstance(found, FleetError) or found.int8 is None:
        print(f"  {found}", flush=True)
        return "refused, with the scale as the cause" if "likely cause" in str(found) else "refused"
    layers = len(found.int8.float_layers)
    return f"rescued to {found.int8.score:.3f}, with {layers} in float" if layers else "passes"


def _without_labels(folder: Path, target: Path) -> str:
    target.mkdir()
    for path in folder.rglob("*.png"):
        shutil.copy(path, target)
    return str(target)


def _calibrations(name: str, models: Path, scratch: Path) -> Iterator[tuple[str, Any]]:
    size = TASKS[name].size
    np.savez(scratch / "noise.npz", pixels=np.random.default_rng(0).random((_NOISE_SAMPLES, 3, size, size), "f"))
    yield "real images", _images(name, "calibration")
    yield "noise", str(scratch / "noise.npz")
    unlabelled = _without_labels(models / f"{name}-calibration", scratch / "unlabelled")
    yield "pixels from 0 to 255", {**TASKS[name].fitting, "images": unlabelled, **_FROM_0_TO_255}


def _row(name: str, title: str, calibration: Any, models: Path) -> tuple[list[str], Model]:
    """Also gives the model with every layer in INT8."""
    check = {"samples": _images(name, "check")}
    whole = _assess(_declared(name, calibration, {**check, "max_drop": 1}), models)
    if isinstance(whole, FleetError) or not (whole.scoring and whole.int8):
        raise RuntimeError(f"{name} cannot be quantized: {whole}")
    scoring = whole.scoring
    scored_on = f"{scoring.count} images, {'labelled' if scoring.is_labelled else 'by agreement'}"
    outcome = _outcome(_assess(_declared(name, calibration, check), models))
    return [TASKS[name].title, title, scored_on, f"{scoring.score:.3f}", f"{whole.int8.score:.3f}", outcome], whole


def measure(name: str, models: Path) -> tuple[list[list[str]], list[str]]:
    """The rows, and what went wrong."""
    rows, faults = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for title, calibration in _calibrations(name, models, Path(scratch)):
            print(f"{TASKS[name].title}, calibrated on {title}", flush=True)
            row, whole = _row(name, title, calibration, models)
            rows.append(row)
            if title == "real images":
                continue
            # With no check.samples, the part that is held out has the same fault.
            outcome = _outcome(_assess(_declared(name, calibration, {}), models))
            rows.append([*row[:2], "a part of those", "", "", outcome])
            is_bad = whole.int8 and whole.scoring and whole.scoring.score - whole.int8.score > 0.02
            if is_bad and not outcome.startswith("refused"):
                faults.append(f"{name}, calibrated on {title} with no check.samples, would ship")
    return rows, faults


def _drawn(folder: Path, target: Path, seed: int) -> dict[str, Any]:
    """Half of the folder's images, in their class folders."""
    paths = sorted(folder.rglob("*.png"))
    for index in np.random.default_rng(seed).permutation(len(paths))[: len(paths) // 2]:
        copy = target / paths[index].relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(paths[index], copy)
    return {"images": str(target), **_IMAGENET}


def false_alarms(models: Path) -> list[list[str]]:
    """Of the classifier with sound calibrations: how often a layer is left in float, and how often it is refused."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        unlabelled = _without_labels(models / "fashion-check", Path(scratch, "unlabelled"))
        draws = [_drawn(models / "fashion-calibration", Path(scratch, str(seed)), seed) for seed in range(_DRAWS)]
        checks = {
            "500 images, labelled": {"samples": _images("fashion", "check")},
            "500 images, by agreement": {"samples": {"images": unlabelled, **_IMAGENET}},
            "50 held out, labelled": {},
        }
        for title, check in checks.items():
            print(f"False alarms on {title}", flush=True)
            outcomes = [_outcome(_assess(_declared("fashion", draw, check), models)) for draw in draws]
            counts = [sum(each.startswith(word) for each in outcomes) for word in ("passes", "rescued", "refused")]
            rows.append([title, *(f"{count}/{_DRAWS}" for count in counts)])
    return rows


def _built_by_rtx(name: str, site: Site, models: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        local = Site.local(Path(scratch))
        local.environment["EDGEFLEET_CACHE"] = site.environment["EDGEFLEET_CACHE"]
        declared = {**sound(name), "compute_capabilities": [8.9]}
        local.declare(trt_engines_project_dir=str(models), trt_engines_models=[declared], trt_engines_verify=False)
        local.run()
        return f"built, {local.facts('localhost')['engines'][name]['size'] / 2**20:.0f} MiB"


def roll_out(name: str, site: Site, models: Path) -> list[str] | None:
    site.declare(trt_engines_models=[sound(name)])
    process = site.start(str(CHECKOUT / "rebuild_engines.yml"), "-l", "orin_fleet")
    output = process.communicate()[0]
    if process.returncode:
        print(output)
        return None
    checks = [site.facts(host)["engines"][name]["check"] for host in PROFILES]
    cells = [f"live, the {check['scored_by']} scores {check['score']:.3f}" for check in checks]
    return [TASKS[name].title, *cells, _built_by_rtx(name, site, models)]
