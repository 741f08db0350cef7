# GNU General Public License v3.0+ (see COPYING)
"""Run an engine with trtexec: feed it valid inputs, and get its outputs out in a way that this version has."""

from __future__ import annotations

import enum
import math
import time
from typing import Any, Iterable, NamedTuple, Sequence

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

# The first version of trtexec that does each.
_DUMPS_RAW = (8, 6)
EXPORTS_DATA_DEPENDENT = (10, 4)
_PASSES_INT64_SHAPES = (10, 12)
_PRINTS_UINT8 = (10, 16)
_MANY_VALUES = 1 << 20
_PRINTED_BYTES = len("-1.23457e-05, ")


class _Route(enum.Enum):
    """How the outputs leave trtexec: as raw files, as text, or not at all."""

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


def _in_the_engine(declared: Sequence[TensorSpec], formats: Sequence[str], version: str) -> list[EngineTensor]:
    if not declared:
        return []
    narrowed = {"fp64": "fp32"}
    if version_tuple(version)[0] == 8:
        narrowed["int64"] = "int32"
    pairs = pair_formats(formats or ["chw"], [tensor.type for tensor in declared])
    in_the_engine = []
    for tensor, (entry, onnx_type) in zip(declared, pairs):
        asked_type, _, layout = entry.rpartition(":")
        kind = asked_type or narrowed.get(onnx_type, onnx_type)
        in_the_engine.append(EngineTensor(tensor.name, kind, tensor.shape, layout))
    return in_the_engine


def engine_tensors(model: Model, settings: BuildSettings, version: str) -> dict[str, list[EngineTensor]]:
    """The ONNX's tensors, with the types and formats that they have in the engine."""
    return {
        "inputs": _in_the_engine(model.inputs, settings.input_formats, version),
        "outputs": _in_the_engine(model.outputs, settings.output_formats, version),
    }


def _profile_points(settings: BuildSettings) -> list[Inference]:
    points = []
    for index, profile in enumerate(settings.profiles or [{}]):
        for point in ("opt", "min", "max"):
            shapes = {name: ends[point] for name, ends in profile.items()}
            points.append(Inference(shapes, index))
    return points


class Inferences:
    def __init__(self, installation: Installation, model: Model, settings: BuildSettings) -> None:
        self._installation = installation
        self._model = model
        self._settings = settings
        self._version = version_tuple(installation.tool_version)
        sides = engine_tensors(model, settings, installation.tool_version)
        self._inputs = sides["inputs"]
        self._outputs = sides["outputs"]
        profile_points = _profile_points(settings)
        self._checked = Inference(model.reference.shapes or profile_points[0].shapes, model.reference.profile)
        self._points: list[Inference] = []
        for point in (*profile_points, self._checked):
            if point not in self._points:
                self._points.append(point)

    def _output_sizes(self) -> dict[str, int | None]:
        """The number of values in each output, where it is known."""
        sizes = {}
        for output in self._outputs:
            fixed_size = None if None in output.shape else math.prod(output.shape)
            sizes[output.name] = self._model.reference.sizes.get(output.name, fixed_size)
        return sizes

    def _routes(self) -> list[_Route]:
        """The routes that may give the outputs, in the order to try them."""
        if not self._model.check.finite:
            return [_Route.NONE]
        sizes = self._output_sizes().values()
        is_data_dependent = bool(self._model.reference.data_dependent)
        # Before 10.4, exporting such an output gives nothing, or ends in an assertion.
        is_risky = is_data_dependent and self._version < EXPORTS_DATA_DEPENDENT
        is_large = None in sizes or sum(filter(None, sizes)) >= _MANY_VALUES
        prefers_raw = is_risky if is_data_dependent else is_large
        are_plain = all(output.format == "chw" and output.type != "bf16" for output in self._outputs)
        can_dump = self._version >= _DUMPS_RAW and are_plain
        routes = []
        if can_dump and prefers_raw:
            routes.append(_Route.RAW)
        routes.append(_Route.TEXT)
        if is_risky:
            routes.append(_Route.NONE)
        return routes

    def _input_bytes(self, point: Inference) -> int:
        return sum(
            math.prod(point.shapes.get(tensor.name, tensor.shape)) * tensors.item_bytes(tensor.type)
            for _, tensor in self._fed(point)
        )

    def _output_bytes(self, route: _Route) -> int:
        sizes = self._output_sizes()
        if route is _Route.RAW:  # it writes the inputs out too
            dumped = sum((sizes[output.name] or 0) * tensors.item_bytes(output.type) for output in self._outputs)
            return dumped + self._input_bytes(self._checked)
        if route is _Route.TEXT:
            return sum(filter(None, sizes.values())) * _PRINTED_BYTES
        return 0

    def disk_bytes(self) -> int:
        scoring = self._model.scoring
        batch = scoring.feed.batch if scoring and scoring.feed else 0
        output_bytes = self._output_bytes(self._routes()[0])
        for_the_check = sum(map(self._input_bytes, self._points)) + output_bytes
        for_the_samples = batch * (self._input_bytes(self._checked) + output_bytes)
        return for_the_check + for_the_samples

    def _fed(self, point: Inference) -> list[tuple[TensorSpec, EngineTensor]]:
        """The inputs that get a file, in the ONNX and in the engine.

        trtexec's own noise does for floats that are not checked, and for packed or quantized formats. Its integers
        would be no valid indices. A shape tensor's values go with the shapes.
        """
        fed = []
        for source, tensor in zip(self._model.inputs, self._inputs):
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
        model = self._model
        files = {}
        for index, (source, tensor) in enumerate(self._fed(point)):
            name = tensor.name
            kind = tensor.type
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
        wide = [tensor.name for tensor in self._model.inputs if tensor.shape_tensor and tensor.type == "int64"]
        if not wide or not (10,) <= self._version < _PASSES_INT64_SHAPES:
            return ""
        return f" trtexec before 10.12 may pass wrong values for an int64 shape tensor: export {wide[0]} as int32."

    def _run(self, inference: Inference, work: WorkDirectory) -> tuple[LogReport, str]:
        flags = run_arguments(
            str(work.engine),
            self._installation.tool_version,
            inference,
            plugins=work.plugins,
            dla_core=self._settings.dla_core,
        )
        done = work.run([*self._installation.command, *flags])
        shapes = ", ".join(f"{name} {shape_text(shape)}" for name, shape in inference.shapes.items())
        at_shapes = f" at {shapes}" if shapes else ""
        doing = f"The engine does not run{at_shapes}.{self.shape_tensor_hint()} "
        return require_passed(done, doing), done.output

    def _run_by(
        self, route: _Route, inference: Inference, work: WorkDirectory
    ) -> tuple[LogReport, dict[str, Tensor | None]]:
        names = [output.name for output in self._outputs]
        export = work.directory / "outputs.json"
        require_room(work.directory, self._output_bytes(route), "Checking the engine's outputs")
        asked = inference._replace(export=str(export) if route is _Route.TEXT else None, raw=route is _Route.RAW)
        report, log = self._run(asked, work)
        if route is _Route.TEXT:
            as_bytes = []
            if self._version < _PRINTS_UINT8:
                as_bytes = [output.name for output in self._outputs if output.type == "uint8"]
            return report, exported_outputs(export, as_bytes)
        if route is _Route.NONE:
            return report, dict.fromkeys(names)
        outputs = dumped_outputs(log, work.directory)
        lacks_files = any(name not in outputs for name in names)
        lacks_values = None in outputs.values() and self._version >= EXPORTS_DATA_DEPENDENT
        if lacks_files or lacks_values:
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
        """Run one inference. Its outputs are read only if it has the shapes of the check."""
        if (inference.shapes, inference.profile) == (self._checked.shapes, self._checked.profile):
            return self._run_checked(inference, work)
        report, _ = self._run(inference, work)
        return report, {}

    def run(self, work: WorkDirectory) -> tuple[Timing, dict[str, Tensor | None]]:
        """Run at the opt, min and max shapes, and at those of the check. The first run is timed."""
        first, *others = self._points
        timed = first._replace(timed=True, inputs=self._write_inputs(first, work))
        power = PowerLog()
        started = time.monotonic()
        with power.recording():
            report, outputs = self._run_at(timed, work)
        seconds = round(time.monotonic() - started, 1)
        timing = Timing(report, seconds, power.millijoules(report.throughput_qps))
        for point in others:
            inference = point._replace(inputs=self._write_inputs(point, work))
            _, outputs_at_point = self._run_at(inference, work)
            outputs.update(outputs_at_point)
        return timing, outputs

    def run_samples(self, feed: Feed, first: int, count: int, work: WorkDirectory) -> dict[str, Tensor | None]:
        """Run one batch, from the sample ``first`` on. The last of the ``count`` samples fills what is left of it."""
        files = {}
        for index, (source, tensor) in enumerate(zip(self._model.inputs, self._inputs)):
            sample_bytes = math.prod(feed.shapes[source.name]) // feed.batch * tensors.item_bytes(source.type)
            path = work.directory / f"samples-{index}.bin"
            with work.stored(feed.inputs[source.name]).open("rb") as stored, path.open("wb") as target:
                for sample in range(first, first + feed.batch):
                    stored.seek(min(sample, count - 1) * sample_bytes)
                    block = tensors.converted(stored.read(sample_bytes), source.type, tensor.type)
                    target.write(tensors.as_bf16(block) if tensor.type == "bf16" else block)
            files[source.name] = str(path)
        dynamic = {source.name: feed.shapes[source.name] for source in self._model.inputs if None in source.shape}
        _, outputs = self._run_checked(Inference(dynamic, feed.profile, inputs=files), work)
        return outputs
