# GNU General Public License v3.0+ (see COPYING)
"""The interface that both builders have."""

from __future__ import annotations

from typing import Any, Protocol, Sequence

from .._engines.job import Model
from .._errors import FleetError
from .._system.process import Completed
from .._tensorrt.report import Report, read_report
from .._tensorrt.settings import BuildSettings
from .supervise import Supervisor
from .workshop import Workshop


class BuildFailure(FleetError):
    def __init__(self, message: str, cause: str, errors: Sequence[str] = (), warnings: Sequence[str] = ()) -> None:
        super().__init__(message, cause)
        self.errors, self.warnings = list(errors), list(warnings)


class Builder(Protocol):
    uses_timing_cache: bool

    def build_command(
        self, model: Model, settings: BuildSettings, shop: Workshop, timing_cache: str | None
    ) -> list[str]:
        """The command that writes ``shop.engine``."""

    def proof_bytes(self, model: Model, settings: BuildSettings) -> int:
        """The disk that ``prove`` needs."""

    def prove(self, model: Model, settings: BuildSettings, shop: Workshop, supervisor: Supervisor) -> dict[str, Any]:
        """Try ``shop.engine`` on this device. Returns what was measured, or raises BuildFailure."""


def require_passed(done: Completed, doing: str = "") -> Report:
    report = read_report(done.output, done.status)
    if not report.passed:
        raise BuildFailure(doing + (report.advice or ""), report.cause or "unknown", report.errors, report.warnings)
    return report
