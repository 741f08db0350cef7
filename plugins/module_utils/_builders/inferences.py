# GNU General Public License v3.0+ (see COPYING)
"""Run an engine with trtexec: feed it valid inputs, and get its outputs out in a way that this release has."""

from __future__ import annotations

import enum
import math
import time
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

from .._board.energy import PowerLog
from .._contract.accuracy import Feed
from .._contract.order import Model, TensorSpec
from .._contract.report import Installation
from .._contract.settings import BuildSettings, shape_text
from .._errors import Cause
from .._proof import tensors
from .._proof.tensors import Tensor
from .._system.files import remove, require_room
from .._tensorrt.arguments import Inference, pair_formats, run_arguments
from .._tensorrt.exports import dumped_outputs, exported_outputs
from .._tensorrt.installation import version_tuple
from .._tensorrt.report import LogReport
from .builder import BuildFailure, require_passed
from .work_directory import WorkDirectory

Shapes = Mapping[str, Sequence[int]]

# The first release that does each.
_DUMPS_RAW = (8, 6)
EXPORTS_DATA_DEPENDENT = (10, 4)
_PASSES_INT64_SHAPES = (10, 12)
_PRINTS_UINT8 = (10, 16)
_MANY_VALUES = 1 << 20
_PRINTED_BYTES = len("-1.23457e-05, ")


class _Route(enum.Enum):
    RAW = "raw"
    TEXT = "text"
    NONE = "none"


class EngineTensor(NamedTuple):
    name: str
    type: str
    shape: list[Any]
    format: str


class Timing(NamedTuple):
    report: LogReport
    seconds: float
    energy_mj: float | None


def engine_tensors(model: Model, settings: BuildSettings, version: str) -> dict[str, list[EngineTensor]]:
    """The ONNX's tensors, with the types and formats that they have in the engine."""
    sides: dict[str, list[EngineTensor]] = {}
    for side, formats in (("inputs", settings.input_formats), ("outputs", settings.output_formats)):
        declared = getattr(model, side)
        pairs = pair_formats(formats or ["chw"], [tensor.type for tensor in declared]) if declared else []
        sides[side] = []
        for tensor, (entry, kind) in zip(declared, pairs):
            narrowed = {"fp64": "fp32", **({"int64": "int32"} if version_tuple(version)[0] == 8 else {})}
            asked, _, layout = entry.rpartition(":")
            kind = asked or narrowed.get(kind, kind)
            sides[side].append(EngineTensor(tensor.name, kind, tensor.shape, layout))
    return sides


class Inferences:
    def __init__(self, installation: Installation, model: Model, settings: BuildSettings) -> None:
        self._installation, self._model, self._settings = installation, model, settings
        self._release = version_tuple(installation.tool_version)
        self._tensors = engine_tensors(model, settings, installation.tool_version)
        points = [
            Inference({name: ends[point] for name, ends in profile.items()}, index)
            for index, profile in enumerate(settings.profiles or [{}])
            for point in ("opt", "min", "max")
        ]
        self._checked = Inference(model.reference.shapes or points[0].shapes, model.reference.profile)
        points.append(self._checked)
        self._points = [point for position, point in enumerate(points) if point not in points[:position]]

    def _output_sizes(self) -> dict[str, int | None]:
        return {
            each.name: self._model.reference.sizes.get(each.name, None if None in shape else math.prod(shape))
            for each, shape in ((each, each.shape) for each in self._tensors["outputs"])
        }

    def _routes(self) -> list[_Route]:
        """In the order to try them."""
        if not self._model.check.finite:
            return [_Route.NONE]
        sizes, varies = self._output_sizes().values(), bool(self._model.reference.data_dependent)
        # Before 10.4, exporting such an output gives nothing, or ends in an assertion.
        is_risky = varies and self._release < EXPORTS_DATA_DEPENDENT
        is_large = None in sizes or sum(filter(None, sizes)) >= _MANY_VALUES
        are_plain = all(each.format == "chw" and each.type != "bf16" for each in self._tensors["outputs"])
        can_dump = self._release >= _DUMPS_RAW and are_plain
        return [
            *[_Route.RAW] * (can_dump and (is_risky if varies else is_large)),
            _Route.TEXT,
            *[_Route.NONE] * is_risky,
        ]

    def _input_bytes(self, point: Inference) -> int:
        return sum(
            math.prod(point.shapes.get(each.name, each.shape)) * tensors.item_bytes(each.type)
            for _, each in self._fed(point)
        )

    def _output_bytes(self, route: _Route) -> int:
        sizes = self._output_sizes()
        if route is _Route.RAW:  # it writes the inputs out too
            dumped = ((sizes[each.name] or 0) * tensors.item_bytes(each.type) for each in self._tensors["outputs"])
            return sum(dumped) + self._input_bytes(self._checked)
        return sum(filter(None, sizes.values())) * _PRINTED_BYTES if route is _Route.TEXT else 0

    def disk_bytes(self) -> int:
        scoring = self._model.scoring
        batch = scoring.feed.batch if scoring and scoring.feed else 0
        of_one_call = self._input_bytes(self._checked) + self._output_bytes(self._routes()[0])
        return sum(map(self._input_bytes, self._points)) + self._output_bytes(self._routes()[0]) + batch * of_one_call

    def _fed(self, point: Inference) -> list[tuple[TensorSpec, EngineTensor]]:
        """The inputs that get a file, in the ONNX and in the engine.

        trtexec's own noise does for floats that are not checked, and for packed or quantized formats. Its integers
        would be no valid indices. A shape tensor's values go with the shapes.
        """
        fed = []
        for source, tensor in zip(self._model.inputs, self._tensors["inputs"]):
            if tensor.format != "chw" or tensor.type not in tensors.CODES or source.shape_tensor:
                continue
            if tensor.type in tensors.FLOATS:
                is_fed = source.type in tensors.FLOATS and point == self._checked
            else:
                is_fed = tensor.type[:2] == source.type[:2]
            if is_fed:
                fed.append((source, tensor))
        return fed

    def _write_inputs(self, point: Inference, work: WorkDirectory) -> dict[str, str]:
        files, model = {}, self._model
        for index, (source, tensor) in enumerate(self._fed(point)):
            name, kind = tensor.name, tensor.type
            blocks: Iterable[bytes]
            if point == self._checked and name in model.reference.inputs:
                blocks = tensors.converted_tensor(work.stored(model.reference.inputs[name]["file"]), source.type, kind)
            else:
                count = math.prod(point.shapes.get(name, tensor.shape))
                blocks = tensors.seeded_tensor(name, kind, count, model.check.seed, source.choices)
            if kind == "bf16":
                blocks = map(tensors.as_bf16, blocks)
            path = work.directory / f"input-{self._points.index(point)}-{index}.bin"
            with path.open("wb") as target:
                target.writelines(blocks)
            files[name] = str(path)
        return files

    def shape_tensor_hint(self) -> str:
        wide = [each.name for each in self._model.inputs if each.shape_tensor and each.type == "int64"]
        if not wide or not (10,) <= self._release < _PASSES_INT64_SHAPES:
            return ""
        return f" trtexec before 10.12 may pass wrong values for an int64 shape tensor: export {wide[0]} as int32."

    def _run(self, inference: Inference, work: WorkDirectory) -> tuple[LogReport, str]:
        installation, dla_core = self._installation, self._settings.dla_core
        flags = run_arguments(
            str(work.engine), installation.tool_version, inference, plugins=work.plugins, dla_core=dla_core
        )
        at = ", ".join(f"{name} {shape_text(shape)}" for name, shape in inference.shapes.items())
        done = work.run([*installation.command, *flags])
        doing = f"The engine does not run{' at ' + at if at else ''}.{self.shape_tensor_hint()} "
        return require_passed(done, doing), done.output

    def _run_by(
        self, route: _Route, inference: Inference, work: WorkDirectory
    ) -> tuple[LogReport, dict[str, Tensor | None]]:
        names, export = [each.name for each in self._tensors["outputs"]], work.directory / "outputs.json"
        require_room(work.directory, self._output_bytes(route), "Checking the engine's outputs")
        asked = inference._replace(export=str(export) if route is _Route.TEXT else None, raw=route is _Route.RAW)
        report, log = self._run(asked, work)
        if route is _Route.TEXT:
            as_bytes = [each.name for each in self._tensors["outputs"] if each.type == "uint8"]
            return report, exported_outputs(export, as_bytes if self._release < _PRINTS_UINT8 else ())
        if route is _Route.NONE:
            return report, dict.fromkeys(names)
        outputs = dumped_outputs(log, work.directory)
        if set(names) - set(outputs) or (None in outputs.values() and self._release >= EXPORTS_DATA_DEPENDENT):
            # They go to the current directory, which in a container may be another.
            raise BuildFailure("trtexec left no usable raw outputs.", Cause.UNKNOWN)
        return report, outputs

    def _run_checked(self, inference: Inference, work: WorkDirectory) -> tuple[LogReport, dict[str, Tensor | None]]:
        *earlier, last = self._routes()
        for route in earlier:
            try:
                return self._run_by(route, inference, work)
            except BuildFailure:
                for path in work.directory.glob("*.raw"):
                    remove(path)
        return self._run_by(last, inference, work)

    def _run_at(self, inference: Inference, work: WorkDirectory) -> tuple[LogReport, dict[str, Tensor | None]]:
        """With the outputs only at the shapes of the check."""
        if (inference.shapes, inference.profile) == (self._checked.shapes, self._checked.profile):
            return self._run_checked(inference, work)
        report, _ = self._run(inference, work)
        return report, {}

    def run(self, work: WorkDirectory) -> tuple[Timing, dict[str, Tensor | None]]:
        """At the opt, min and max shapes, and at those of the check. The first run is timed. Returns the outputs."""
        first, *others = self._points
        timed = first._replace(timed=True, inputs=self._write_inputs(first, work))
        power, started = PowerLog(), time.monotonic()
        with power.recording():
            report, outputs = self._run_at(timed, work)
        timing = Timing(report, round(time.monotonic() - started, 1), power.millijoules(report.throughput_qps))
        for point in others:
            _, found = self._run_at(point._replace(inputs=self._write_inputs(point, work)), work)
            outputs.update(found)
        return timing, outputs

    def run_samples(self, feed: Feed, first: int, count: int, work: WorkDirectory) -> dict[str, Tensor | None]:
        """One batch, from the sample ``first`` on. The last of the ``count`` samples fills what is left of it."""
        files = {}
        for index, (source, tensor) in enumerate(zip(self._model.inputs, self._tensors["inputs"])):
            size = math.prod(feed.shapes[source.name]) // feed.batch * tensors.item_bytes(source.type)
            path = work.directory / f"samples-{index}.bin"
            with work.stored(feed.inputs[source.name]).open("rb") as stored, path.open("wb") as target:
                for sample in range(first, first + feed.batch):
                    stored.seek(min(sample, count - 1) * size)
                    block = tensors.converted(stored.read(size), source.type, tensor.type)
                    target.write(tensors.as_bf16(block) if tensor.type == "bf16" else block)
            files[source.name] = str(path)
        dynamic = {source.name: feed.shapes[source.name] for source in self._model.inputs if None in source.shape}
        _, outputs = self._run_checked(Inference(dynamic, feed.profile, inputs=files), work)
        return outputs
