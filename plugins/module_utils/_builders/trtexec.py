# GNU General Public License v3.0+ (see COPYING)
"""Build with trtexec, and prove by real inferences."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from .._contract.engine import EngineRecord
from .._contract.order import Model
from .._contract.report import Installation
from .._contract.settings import BuildSettings
from .._errors import Cause, FleetError
from .._system.process import run
from .._tensorrt import dla
from .._tensorrt.arguments import BuildCommand, BuildFiles, Inference, ModelTraits, run_arguments
from .._tensorrt.header import read_header
from .._tensorrt.installation import agree, version_tuple
from .._tensorrt.report import read_report
from .builder import LOAD_SECONDS, Builder, BuildFailure
from .inferences import Inferences
from .outputs import check_outputs
from .scoring import with_score
from .work_directory import WorkDirectory


def _require_latency(mean_ms: float | None, budget_ms: float | None) -> None:
    if mean_ms is None:
        raise BuildFailure("trtexec passed but printed no latency, so no inference is proven.", Cause.UNKNOWN)
    if budget_ms is not None and mean_ms > budget_ms:
        raise BuildFailure(
            f"The mean latency is {mean_ms:g} ms, over check.max_latency_ms ({budget_ms:g}).", Cause.CHECK_FAILED
        )


class TrtexecBuilder(Builder):
    uses_timing_cache = True
    runs_inferences = True

    def __init__(self, installation: Installation) -> None:
        super().__init__(installation)
        self.trtexec = installation.command[-1] if installation.command else ""

    def _command(self, model: Model, settings: BuildSettings, files: BuildFiles) -> BuildCommand:
        input_types = [tensor.type for tensor in model.inputs] or ["fp32"]
        output_types = [tensor.type for tensor in model.outputs] or ["fp32"]
        traits = ModelTraits(model.quantized, input_types, output_types, model.rare_types)
        return BuildCommand(settings, self.installation.tool_version, files, traits)

    def converts(self, settings: BuildSettings) -> bool:
        is_typed = settings.strongly_typed or version_tuple(self.installation.version) >= (11,)
        return settings.precision == "fp16" and is_typed

    def describe(self, model: Model, settings: BuildSettings) -> tuple[Any, list[str]]:
        if with_comma := [tensor.name for tensor in model.inputs if "," in tensor.name]:
            raise FleetError(
                f"trtexec cannot feed the input {with_comma[0]!r}, whose name holds a comma. Rename it in the ONNX.",
                Cause.BAD_OPTION,
            )
        files = BuildFiles("", "", model.calibration_cache, [digest for _, digest in model.plugins])
        command = self._command(model, settings, files)
        return command.arguments, command.warnings

    def build_command(self, settings: BuildSettings, work: WorkDirectory, timing_cache: str | None) -> list[str]:
        onnx = str(work.onnx(settings, converted=self.converts(settings)))
        files = BuildFiles(onnx, str(work.engine), work.calibration_cache(), work.plugins, timing_cache)
        arguments = self._command(work.model, settings, files).arguments
        if settings.dla_core is not None:
            arguments += dla.listing_flags(self.installation.tool_version, arguments)
        return [*self.installation.command, *arguments]

    def load_command(self, engine: Path) -> list[str]:
        return [*self.installation.command, *run_arguments(str(engine), self.installation.tool_version, Inference({}))]

    def require_working(self) -> None:
        """Offer trtexec a file that is no engine. To refuse it, it must load its libraries and open the GPU."""
        with tempfile.NamedTemporaryFile(suffix=".probe") as junk:
            junk.write(bytes(256))
            junk.flush()
            done = run(self.load_command(Path(junk.name)), timeout=LOAD_SECONDS)
        report = read_report(done.output, done.status)
        if report.cause in (Cause.MISSING_LIBRARY, Cause.GPU_UNAVAILABLE) or "TensorRT version:" not in done.output:
            raise FleetError(
                f"TensorRT {self.installation.version} is installed but does not load. {report.advice or ''} "
                f"trtexec said: {' | '.join(report.errors) or done.tail()}",
                report.cause or Cause.UNKNOWN,
            )

    def foreign_origin(self, engine: Path) -> list[str]:
        header = read_header(engine)
        expected = self.installation.version
        if not (header and header.version):
            return []
        # Before 10 the header's version is not confirmed to be the library's.
        if version_tuple(expected) < (10,) or agree(header.version, expected):
            return []
        return [
            f"its header says TensorRT {header.version}, not {expected}: environment or trt_engines_trtexec leads to "
            "another library. A change of that library is not noticed; rebuild with trt_engines_force then"
        ]

    def proof_bytes(self, model: Model, settings: BuildSettings) -> int:
        return Inferences(self.installation, model, settings).disk_bytes()

    def prove(self, record: EngineRecord, work: WorkDirectory) -> EngineRecord:
        model = work.model
        inferences = Inferences(self.installation, model, record.built_with)
        timing, outputs = inferences.run(work)
        timed = timing.report
        check = check_outputs(model, record.built_with, outputs, work, inferences.shape_tensor_hint())
        _require_latency(timed.latency_mean_ms, model.check.max_latency_ms)
        check = with_score(check, inferences, work)
        latency = {
            "mean_ms": timed.latency_mean_ms,
            "p95_ms": timed.latency_p95_ms,
            "gpu_mean_ms": timed.gpu_mean_ms,
            "throughput_qps": timed.throughput_qps,
        }
        # The warnings of an earlier check give way to this one's.
        outdated = record.check.warnings if record.check and record.check.warnings else []
        warnings = [warning for warning in record.warnings if warning not in outdated]
        warnings += check.warnings or []
        return record.replace(
            sm_count=timed.sm_count,
            latency=latency,
            timed_seconds=timing.seconds,
            energy_mj=timing.energy_mj,
            check=check,
            warnings=warnings,
        )
