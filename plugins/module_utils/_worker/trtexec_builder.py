# GNU General Public License v3.0+ (see COPYING)
"""Build with trtexec, and prove by real inferences."""

from __future__ import annotations

import math
from typing import Any, Iterable, Mapping, Sequence

from .._engines import tensors
from .._engines.job import Model
from .._system.files import write_file
from .._tensorrt.arguments import BuildCommand, BuildFiles, Inference, pair_formats, run_arguments
from .._tensorrt.installation import Installation, version_tuple
from .._tensorrt.report import Report
from .._tensorrt.settings import BuildSettings, shape_text
from .builder import BuildFailure, require_passed
from .outputs import judge_outputs
from .supervise import Supervisor
from .workshop import Workshop

Shapes = Mapping[str, Sequence[int]]


def engine_tensors(model: Model, settings: BuildSettings, version: str) -> dict[str, list[dict[str, Any]]]:
    """The ONNX's tensors, with the types and formats that they have in the engine."""
    sides: dict[str, list[dict[str, Any]]] = {}
    for side, formats in (("inputs", settings.input_formats), ("outputs", settings.output_formats)):
        declared = getattr(model, side)
        pairs = pair_formats(formats or ["chw"], [tensor["type"] for tensor in declared]) if declared else []
        sides[side] = []
        for tensor, (entry, kind) in zip(declared, pairs):
            narrowed = {"fp64": "fp32", **({"int64": "int32"} if version_tuple(version)[0] == 8 else {})}
            asked, _, layout = entry.rpartition(":")
            sides[side].append({**tensor, "type": asked or narrowed.get(kind, kind), "format": layout})
    return sides


class TrtexecBuilder:
    uses_timing_cache = True

    def __init__(self, installation: Installation) -> None:
        self._installation = installation

    def build_command(
        self, model: Model, settings: BuildSettings, shop: Workshop, timing_cache: str | None
    ) -> list[str]:
        onnx = str(shop.onnx(settings, self._installation))
        files = BuildFiles(onnx, str(shop.engine), shop.calibration_cache(), shop.plugins, timing_cache)
        return [
            *self._installation.command,
            *BuildCommand(settings, self._installation.version, files, model.traits).arguments,
        ]

    def _inputs(self, model: Model, settings: BuildSettings, shop: Workshop, shapes: Shapes) -> dict[str, str]:
        """The files to feed. An input in a packed or quantized format gets trtexec's own noise."""
        files = {}
        in_engine = engine_tensors(model, settings, self._installation.version)["inputs"]
        for index, (source, tensor) in enumerate(zip(model.inputs, in_engine)):
            name, kind = tensor["name"], tensor["type"]
            if tensor["format"] != "chw" or kind not in tensors.CODES or kind[:2] != source["type"][:2]:
                continue
            given = model.reference.get("inputs", {}).get(name)
            blocks: Iterable[bytes]
            if given:
                blocks = tensors.converted_tensor(shop.stored(given["file"]), source["type"], kind)
            else:
                blocks = tensors.seeded_tensor(
                    name, kind, math.prod(shapes.get(name, tensor["shape"])), model.check.seed
                )
            files[name] = str(shop.directory / f"input-{index}.bin")
            write_file(shop.directory / f"input-{index}.bin", blocks)
        return files

    def prove(self, model: Model, settings: BuildSettings, shop: Workshop, supervisor: Supervisor) -> dict[str, Any]:
        def infer(inference: Inference) -> Report:
            version = self._installation.version
            flags = run_arguments(
                str(shop.engine), version, inference, plugins=shop.plugins, dla_core=settings.dla_core
            )
            at = ", ".join(f"{name} {shape_text(shape)}" for name, shape in inference.shapes.items())
            done = supervisor.run([*self._installation.command, *flags])
            return require_passed(done, f"The engine does not run{' at ' + at if at else ''}. ")

        points = [
            (index, {name: ends[point] for name, ends in profile.items()})
            for index, profile in enumerate(settings.profiles or [{}])
            for point in ("opt", "min", "max")
        ]
        optimum, export = points[0][1], shop.directory / "outputs.json"
        checked = (model.reference.get("profile", 0), model.reference.get("shapes", optimum))
        wants_outputs = model.check.finite or model.check.compare
        inputs = self._inputs(model, settings, shop, checked[1])
        reports = []
        for position, point in enumerate([*points, checked]):
            if point not in points[:position]:
                files = (inputs, str(export) if wants_outputs else None) if point == checked else (None, None)
                reports.append(infer(Inference(point[1], point[0], position == 0, *files)))
        timed = reports[0]
        errors = judge_outputs(model, export, shop) if wants_outputs else {}
        budget = model.check.max_latency_ms
        if timed.latency_mean_ms is None:
            raise BuildFailure("trtexec passed but printed no latency, so no inference is proven.", "unknown")
        if budget is not None and timed.latency_mean_ms > budget:
            raise BuildFailure(
                f"The mean latency is {timed.latency_mean_ms:g} ms, over check.max_latency_ms ({budget:g}).",
                "check_failed",
            )
        return {
            "sm_count": timed.sm_count,
            "latency": {
                "mean_ms": timed.latency_mean_ms,
                "p95_ms": timed.latency_p95_ms,
                "gpu_mean_ms": timed.gpu_mean_ms,
                "throughput_qps": timed.throughput_qps,
            },
            "check": {"finite": model.check.finite or None, "relative_errors": errors},
        }
