# GNU General Public License v3.0+ (see COPYING)
"""A store beside the real one, where builds go the way of any other and change nothing that is live."""

from __future__ import annotations

from typing import Any

from ...module_utils._contract.report import Outcome, Report
from ...module_utils._errors import Cause, FleetError
from ...module_utils._module import BUILDER_OPTIONS
from .._compile.releases import Target
from .._declaration.host import Declaration, read_declaration
from .._fleet.hosts import Operation, numbered_after
from .link import Link
from .push import PushedDevice, PushOptions
from .store import RemoteStore

_INHERITED_OPTIONS = (*BUILDER_OPTIONS, "max_temperature", "cooldown_timeout", "build_timeout")


def require_free(survey: Report) -> None:
    if survey.busy:
        raise survey.busy
    if survey.job_runs:
        raise FleetError("It is building. Run again when that is done.", Cause.BUSY)


class Scratch:
    def __init__(self, link: Link, declaration: Declaration, operation: Operation) -> None:
        self._link = link
        self._declaration = declaration
        self._operation = operation
        # A container sees only the store, so there the scratch one must lie inside it.
        separator = "/" if len(declaration.order.options.trtexec) > 1 else "-"
        self._root = f"{declaration.trt_engines_root}{separator}{operation}"
        self.store = RemoteStore(link, self._root, declaration.trt_engines_reconnect_timeout)

    def survey(self) -> Report:
        """Survey the real store, not the scratch one."""
        target = Target(self._operation, self._declaration.with_order(models=[], absent=[], partial=True))
        return PushedDevice(self._link, target, PushOptions(read_only=True)).survey().report

    def declare(self, *models: Any) -> Declaration:
        """A declaration of those models, with the host's builder and its limits, and with none of its services."""
        options = self._declaration.order.options
        settings = {
            **{name: getattr(options, name) for name in _INHERITED_OPTIONS},
            "root": self._root,
            "max_resets": 1,
            "reconnect_timeout": self._declaration.trt_engines_reconnect_timeout,
            "models": list(models),
        }
        variables = {f"trt_engines_{name}": value for name, value in settings.items()}
        return read_declaration({**variables, "rollout_busy_command": options.busy_command})

    def build(self, declaration: Declaration) -> Outcome:
        declaration = declaration.with_order(takes_samples=True)
        device = PushedDevice(self._link, Target(Operation.ENGINES, declaration), PushOptions(is_in_turn=True))
        survey = device.survey()
        if survey.plan.failure:
            return Outcome(survey.plan.failure)
        job = device.start(numbered_after(declaration.order, survey.report.receipt), None)
        return device.follow(job)
