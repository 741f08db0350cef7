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
from ..plugin_utils._compile.interfaces import Guard
from ..plugin_utils._compile.recipes import Recipes
from ..plugin_utils._compile.releases import Target, compile_release
from ..plugin_utils._declaration.host import Declaration, read_declaration
from ..plugin_utils._declaration.values import boolean
from ..plugin_utils._declaration.variables import MODULE_OPTIONS
from ..plugin_utils._delivery.push import PushedDevice, PushOptions
from ..plugin_utils._fleet.changes import describe
from ..plugin_utils._fleet.directory import LogDirectories
from ..plugin_utils._fleet.hosts import Host, HostState, Operation, Run, in_place_of
from ..plugin_utils._fleet.loop import SENT_INSTEAD, Survey, unknown_entries
from ..plugin_utils._fleet.own_play import Permission, permission_for


def _version_changes(declaration: Declaration, survey: Survey) -> list[str]:
    live = Release(HostState(survey.report).live.models)
    return describe(live, Release(compile_release(declaration).over(live).models))


class ActionModule(DeviceAction):
    without_async = "Its job is detached already: set wait: false, and follow it with trt_engines_wait."

    def _leave(self, declaration: Declaration, device: PushedDevice, survey: Survey) -> Permission:
        logs, order = LogDirectories(self.log_directories), declaration.order
        log = logs.read()
        log = log.plus(unknown_entries(log, self.host, device, survey.report), are_learned=True)
        guard = Guard(log, Recipes([]), self.host)  # what is live counts here, whatever the host should run
        guard.require_by_the_device(order.models, survey.report)
        host = Host(self.host, compile_release(declaration), retries=order.options.retry)
        run = Run(order.run, Operation.ENGINES, when=order.run)
        leave = permission_for(log, host, HostState(survey.report, survey.plan), run)
        if not self.check_mode:
            logs.add(leave.lifts)
        return leave

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        others = {name: value for name, value in arguments.items() if name not in MODULE_OPTIONS}
        waits = self.options(others, {}, wait=boolean).get("wait", True)
        arguments.update(rtx_python=self.rtx_python(arguments.get("rtx_python")))
        variables = {variable: arguments.get(name) for name, variable in MODULE_OPTIONS.items()}
        declaration = read_declaration(variables, tell=self.progress, recall=Recipes(self.log_directories).recall)
        declaration = declaration.with_order(run=now(), takes_samples=True)
        device = PushedDevice(self, Target(Operation.ENGINES, declaration), PushOptions(read_only=self.check_mode))
        survey = device.survey()
        lifts, refusal = self._leave(declaration, device, survey)
        changes = [] if refusal else _version_changes(declaration, survey)
        if refusal:  # what is live is still repaired
            survey = device.survey_for(Order(declaration.order.options, action=Action.REPAIR))
        report, plan, *_ = survey
        if plan.failure:
            raise plan.failure
        for warning in [*declaration.warnings, *([refusal] if refusal else [])]:
            self.warn(warning)

        work = report.work
        result = {"changed": bool(work), "reasons": work, "diff": {"prepared": "\n".join([*changes, *work])}}
        if self.check_mode or not (work or report.board.is_jetson or declaration.order.models):
            return {**result, "job": None, "built": plan.builds, "engines": encode(report.engines)}
        if not work:
            return {**result, **conclude(self, Outcome(survey=report), changed=False, refusal=refusal)}
        copy = {"add": {entry.name: entry.content for entry in lifts}, "drop": [], "seen": [], "alarming": []}
        job = device.start(in_place_of(declaration.order, report.receipt), copy if lifts else None)
        if not waits:
            return {**result, "job": job}
        outcome = device.follow(job)
        if outcome.failure and outcome.failure.cause == Cause.DOWNLOAD and device.stop_downloading():
            self.warn(f"{outcome.failure.message} {SENT_INSTEAD}")
            outcome = device.follow(device.start(in_place_of(declaration.order, device.survey().report.receipt), None))
        return {**result, **conclude(self, outcome, changed=True, refusal=refusal)}
