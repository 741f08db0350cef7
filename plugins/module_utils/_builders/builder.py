# GNU General Public License v3.0+ (see COPYING)
"""The interface that both builders have."""

from __future__ import annotations

import abc
from pathlib import Path
from typing import Any, ClassVar, Sequence

from .._contract.codec import digest_value
from .._contract.engine import EngineRecord
from .._contract.order import Model
from .._contract.report import Installation
from .._contract.settings import BuildSettings
from .._errors import Cause, FleetError
from .._system.process import Completed, run
from .._tensorrt.report import LogReport, read_report
from .work_directory import WorkDirectory

LOAD_SECONDS = 600


class BuildFailure(FleetError):
    def __init__(self, message: str, cause: str, errors: Sequence[str] = (), warnings: Sequence[str] = ()) -> None:
        super().__init__(message, cause)
        self.errors = list(errors)
        self.warnings = list(warnings)


class Builder(abc.ABC):
    """One installed TensorRT. The controller asks it what it can do, and the worker has it do that."""

    uses_timing_cache: ClassVar[bool]
    runs_inferences: ClassVar[bool]
    trtexec: str | None = None

    def __init__(self, installation: Installation) -> None:
        self.installation = installation

    @abc.abstractmethod
    def converts(self, settings: BuildSettings) -> bool:
        """Whether the ONNX itself must be converted, since this builder has no flag for the settings' FP16."""

    @abc.abstractmethod
    def describe(self, model: Model, settings: BuildSettings) -> tuple[Any, list[str]]:
        """A description of the build without its paths, and a warning for each hint that this builder lacks.

        Raises for settings that it cannot follow.
        """

    @abc.abstractmethod
    def build_command(self, settings: BuildSettings, work: WorkDirectory, timing_cache: str | None) -> list[str]:
        """The command that writes ``work.engine``."""

    @abc.abstractmethod
    def prove(self, record: EngineRecord, work: WorkDirectory) -> EngineRecord:
        """Try ``work.engine``. Returns its record with what was measured, or raises BuildFailure."""

    @abc.abstractmethod
    def load_command(self, engine: Path) -> list[str]: ...

    @abc.abstractmethod
    def require_working(self) -> None: ...

    @property
    def has_gpu(self) -> bool:
        return True

    def proof_bytes(self, model: Model, settings: BuildSettings) -> int:
        """The disk that ``prove`` needs."""
        return 0

    def foreign_origin(self, engine: Path) -> list[str]:
        """A warning, if the engine itself says that another TensorRT than this one has built it."""
        return []

    def settings_digest(self, model: Model, settings: BuildSettings) -> str:
        """By this digest the journal recognizes a command that has reset the board."""
        arguments, _ = self.describe(model, settings.replace(optimization_level=settings.level))
        conversion = [settings.layer_precisions] if self.converts(settings) else []
        tool = [self.installation.builder, self.installation.version]
        return digest_value([*tool, model.onnx, model.external_data, model.device_plugins, conversion, arguments])

    def can_load(self, engine: Path) -> tuple[bool | None, LogReport | None]:
        """Whether the engine loads, and the log's report if it does not.

        The answer is None without a GPU, since even a good engine is called invalid then.
        """
        if not self.has_gpu:
            return None, None
        done = run(self.load_command(engine), timeout=LOAD_SECONDS, cwd="/")
        report = read_report(done.output, done.status)
        # With no shapes given, dynamic dimensions are 1. Only an engine that has loaded can object to that.
        has_loaded = bool(report.passed) or report.cause == Cause.PROFILE_MISMATCH
        if has_loaded:
            return True, None
        if report.cause == Cause.GPU_UNAVAILABLE:
            return None, report
        return False, report


def require_passed(done: Completed, doing: str = "") -> LogReport:
    report = read_report(done.output, done.status)
    if not report.passed:
        raise BuildFailure(doing + (report.advice or ""), report.cause or Cause.UNKNOWN, report.errors, report.warnings)
    return report
