# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ..module_utils._contract.codec import encode
from ..module_utils._contract.order import Action, Order
from ..module_utils._contract.release import Release
from ..module_utils._contract.report import Outcome
from ..module_utils._errors import Cause
from ..plugin_utils._ansible.actions import DeviceAction, now
from ..plugin_utils._ansible.own_play import conclude
from ..plugin_utils._compile.interfaces import InterfaceGuard
from ..plugin_utils._compile.recipes import Recipes
from ..plugin_utils._compile.releases import Target, compile_release
from ..plugin_utils._declaration.host import Declaration, read_declaration
from ..plugin_utils._declaration.values import boolean
from ..plugin_utils._declaration.variables import MODULE_OPTIONS
from ..plugin_utils._delivery.push import PushedDevice, PushOptions
from ..plugin_utils._fleet.changes import describe
from ..plugin_utils._fleet.directory import LogDirectories
from ..plugin_utils._fleet.entries import Entry
from ..plugin_utils._fleet.hosts import Host, HostState, Operation, Run, numbered_after
from ..plugin_utils._fleet.loop import SENT_INSTEAD, Survey, unknown_entries
from ..plugin_utils._fleet.own_play import Permission, permission_for


def _version_changes(declaration: Declaration, survey: Survey) -> list[str]:
    live = Release(HostState(survey.report).live.models)
    declared = Release(compile_release(declaration).over(live).models)
    return describe(live, declared)


def _log_copy(lifts: list[Entry]) -> dict[str, Any] | None:
    """What the device adds to its copy of the log."""
    if not lifts:
        return None
    return {"add": {entry.name: entry.content for entry in lifts}, "drop": [], "seen": [], "alarming": []}


class ActionModule(DeviceAction):
    why_no_async = "Its job is detached already: set wait: false, and follow it with trt_engines_wait."

    def _read_declaration(self, arguments: dict[str, Any]) -> Declaration:
        arguments = {**arguments, "rtx_python": self.rtx_python(arguments.get("rtx_python"))}
        variables = {variable: arguments.get(name) for name, variable in MODULE_OPTIONS.items()}
        declaration = read_declaration(variables, tell=self.progress, recall=Recipes(self.log_directories).recall)
        return declaration.with_order(run=now(), takes_samples=True)

    def _ask_the_log(self, declaration: Declaration, device: PushedDevice, survey: Survey) -> Permission:
        """Whether what is declared may go live. The rejections that `retry` lifts are entered in the log."""
        order = declaration.order
        logs = LogDirectories(self.log_directories)
        log = logs.read()
        log = log.plus(unknown_entries(log, self.host, device, survey.report), are_learned=True)
        guard = InterfaceGuard(log, Recipes([]), self.host)  # what is live counts here, whatever the host should run
        guard.require_by_the_device(order.models, survey.report)
        host = Host(self.host, compile_release(declaration), retries=order.options.retry)
        run = Run(order.run, Operation.ENGINES, when=order.run)
        permission = permission_for(log, host, HostState(survey.report, survey.plan), run)
        if not self.check_mode:
            logs.add(permission.lifts)
        return permission

    def _follow(self, job: int, device: PushedDevice, order: Order) -> Outcome:
        """If the device cannot download a file, a second job gets it from the controller."""
        outcome = device.follow(job)
        if outcome.failure and outcome.failure.cause == Cause.DOWNLOAD and device.stop_downloading():
            self.warn(f"{outcome.failure.message} {SENT_INSTEAD}")
            receipt = device.survey().report.receipt
            second_job = device.start(numbered_after(order, receipt), None)
            outcome = device.follow(second_job)
        return outcome

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        other_arguments = {name: value for name, value in arguments.items() if name not in MODULE_OPTIONS}
        waits = self.options(other_arguments, {}, wait=boolean).get("wait", True)
        declaration = self._read_declaration(arguments)

        device = PushedDevice(self, Target(Operation.ENGINES, declaration), PushOptions(read_only=self.check_mode))
        survey = device.survey()
        lifts, refusal = self._ask_the_log(declaration, device, survey)
        changes = [] if refusal else _version_changes(declaration, survey)
        if refusal:  # what is live is still repaired
            survey = device.survey_for(Order(declaration.order.options, action=Action.REPAIR))
        report = survey.report
        plan = survey.plan
        if plan.failure:
            raise plan.failure
        for warning in declaration.warnings:
            self.warn(warning)
        if refusal:
            self.warn(refusal)

        work = report.work
        result = {"changed": bool(work), "reasons": work, "diff": {"prepared": "\n".join([*changes, *work])}}
        if self.check_mode or not (work or report.board.is_jetson or declaration.order.models):
            return {**result, "job": None, "built": plan.builds, "engines": encode(report.engines)}
        if not work:
            return {**result, **conclude(self, Outcome(survey=report), changed=False, refusal=refusal)}
        job = device.start(numbered_after(declaration.order, report.receipt), _log_copy(lifts))
        if not waits:
            return {**result, "job": job}
        outcome = self._follow(job, device, declaration.order)
        return {**result, **conclude(self, outcome, changed=True, refusal=refusal)}
