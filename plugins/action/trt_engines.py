# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

from typing import Any

from ansible.utils.display import Display

from ..module_utils._contract.codec import encode
from ..module_utils._contract.report import Outcome
from ..plugin_utils._ansible.actions import DeviceAction, now
from ..plugin_utils._ansible.executor import Executor, plan_turn
from ..plugin_utils._declaration.host import read_declaration
from ..plugin_utils._declaration.values import boolean
from ..plugin_utils._declaration.variables import MODULE_OPTIONS
from ..plugin_utils._plan.changes import held_back, standing_of
from ..plugin_utils._plan.records import Operation


class ActionModule(DeviceAction):
    without_async = "Its job is detached already: set wait: false, and follow it with trt_engines_wait."

    def act(self, arguments: dict[str, Any]) -> dict[str, Any]:
        own = self.options(
            {name: each for name, each in arguments.items() if name not in MODULE_OPTIONS}, {}, wait=boolean
        )
        arguments.update(rtx_python=self.rtx_python(arguments.get("rtx_python")))
        declaration = read_declaration({variable: arguments.get(name) for name, variable in MODULE_OPTIONS.items()})
        declaration = declaration.with_job(run=now())
        survey = Executor(self, declaration).survey(Operation.ENGINES, read_only=self.check_mode)
        standing = standing_of(declaration, survey)
        if standing.needs and (held := held_back(standing, self.recall([self.host])[0])):
            declaration = declaration.with_job(held_back=held)
            survey = Executor(self, declaration).survey(Operation.ENGINES, read_only=self.check_mode)
        executor = Executor(self, declaration)
        turn = plan_turn(Operation.ENGINES, declaration, survey).unblocked()
        result = {"changed": bool(survey.work), "reasons": survey.work, "diff": {"prepared": "\n".join(survey.work)}}
        for warning in declaration.warnings:
            Display().warning(warning)
        if self.check_mode or not (survey.work or survey.board.is_jetson or declaration.job.models):
            return {**result, "job": None, "built": turn.plan.builds, "engines": encode(survey.engines)}
        if not survey.work:
            return {**result, **self.conclude(self.new_record(), Outcome(survey=survey), changed=False)}
        job = executor.start_job(turn)
        if not own.get("wait", True):
            return {**result, "job": job}
        return {**result, **self.conclude(self.new_record(), executor.store.follow(job), changed=True)}
