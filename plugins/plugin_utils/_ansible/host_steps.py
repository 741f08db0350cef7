# GNU General Public License v3.0+ (see COPYING)
"""The steps of a rollout that run for one host."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from ...module_utils._contract.order import Order
from ...module_utils._errors import Cause, FleetError, explain
from .._delivery.pulling.stores import NOT_ENROLLED
from .._delivery.push import PushedDevice
from .._fleet.errands import Errand
from .._fleet.hosts import THROUGH_THE_STORE, HostState
from .._fleet.verdicts import OWES_TASKS, Status, Verdict, by_itself, with_its_application
from .actions import versions_diff
from .steps import Steps

_NO_SOURCE = (
    "The inventory has no build_facts source, so no facts and no release log were kept. "
    "Add one: plugin: edgefleet.jetson.build_facts"
)


def _verdict_so_far(state: HostState) -> Verdict:
    """The host's verdict until `assign` has compared it with the log."""
    verdict = with_its_application(by_itself(state), state.report)
    last_failure = state.turns[-1].failure if state.turns else state.plan.failure
    failure = state.silence or last_failure
    if failure and not state.is_skipped:
        return verdict.failing(failure)
    return verdict


def _for_the_facts(verdict: Verdict, state: HostState) -> Verdict | None:
    """None leaves the status in the facts as it is: only `assign` calls a host current that has had no turn."""
    if verdict.status != Status.CURRENT:
        return verdict
    if state.report is not None and state.report.in_turn:
        return verdict.because(Status.STALE, OWES_TASKS)
    return verdict if state.turns else None


class HostSteps(Steps):
    @property
    def _state(self) -> HostState:
        return self._ledger.state(self._host)

    def _keep_facts(self) -> Verdict:
        state = self._state
        verdict = _verdict_so_far(state)
        if self._run.check_mode or state.is_skipped or verdict.cause == Cause.NEWER_FORMAT:
            return verdict
        self._ledger.facts(self._host).report(self._host, _for_the_facts(verdict, state), state.report)
        return verdict

    def survey(self) -> dict[str, Any]:
        if self._host in self._ledger.pulling():  # it is here only since a play needs a host
            return {}
        try:
            if not self._ledger.has_read(self._host):
                self._ledger.save_reading(self._read(self._host), self._action.facts_directory)
        except (FleetError, OSError) as error:
            return self._note_mistake(explain(error).message)
        try:
            self._ledger.facts(self._host).previous(self._host)  # a newer format stops it before it is changed
            if self._ledger.declaration(self._host).edgefleet_pull and self._run.operation in THROUGH_THE_STORE:
                raise NOT_ENROLLED
            self._rollout.survey(self._host, self._device())
            self._guard_the_interface(self._host)
            failure = self._state.plan.failure
            if failure and failure.cause == Cause.DECLARATION and not self._run.has_decided:
                return self._note_mistake(failure.message)  # one that only the board shows, such as a missing DLA
            if not (self._action.facts_directory or self._run.check_mode):
                self._ledger.save_state(self._host, self._state.replace(warnings=[_NO_SOURCE]))
            return {"status": self._keep_facts().status.value}
        except (FleetError, OSError) as error:  # such as when the facts cannot be kept
            self._rollout.lose(self._host, explain(error))
            return {"status": Status.FAILED.value}

    def show_plan(self) -> dict[str, Any]:
        verdict = self._ledger.run_state().verdicts[self._host]
        planned = [*verdict.changes, *verdict.reasons, *(f"build {name}" for name in verdict.builds)]
        return {"changed": True, "diff": self._diff_of(planned)}

    def run_errand(self) -> dict[str, Any]:
        errand = Errand.from_json(self._ledger.note("errands")[self._host])
        is_patient = errand.prefetches_packages or errand.awaits is not None
        self._rollout.run_errand(self._host, errand, self._device(is_in_turn=is_patient))
        return {"changed": errand.prefetches_packages and not self._state.plan.failure}

    # A turn.

    def _in_turn(self) -> PushedDevice:
        self._action.wave = self._rollout.turn(self._host).wave
        return self._device(is_in_turn=True)

    def open_turn(self) -> dict[str, Any]:
        self._rollout.open_turn(self._host, self._in_turn())
        return {}

    def lift_apt_hold(self) -> dict[str, Any]:
        self._in_turn().lift_apt_hold()
        return {"changed": True}

    def set_apt_hold(self) -> dict[str, Any]:
        self._in_turn().set_apt_hold()
        return {"changed": True}

    def deliver(self) -> dict[str, Any]:
        if self._host in self._ledger.note("wave")["hosts"]:
            self._rollout.deliver(self._host, self._in_turn())
        return {}

    def send_ahead(self) -> dict[str, Any]:
        """Send a later host its files while the wave builds.

        What does not arrive is sent in the host's own turn, which reports any failure.
        """
        wave = self._ledger.note("wave")
        starts = [turn.began for turn in map(self._rollout.turn, wave["hosts"]) if turn.job]

        def is_wanted() -> bool:
            return bool(starts) and time.monotonic() < max(starts) + wave["seconds"]

        device = self._device(is_wanted=is_wanted)
        with contextlib.suppress(FleetError, OSError):
            if is_wanted():
                survey = device.survey_for(Order.from_json(wave["ahead"][self._host]))
                if not survey.plan.failure:
                    device.send_ahead()
        return {}

    def follow(self) -> dict[str, Any]:
        if self._host not in self._ledger.note("wave")["hosts"]:
            return {}
        before = by_itself(self._state).versions
        self._rollout.follow(self._host, self._in_turn())
        verdict = self._keep_facts()
        changed = self._rollout.turn(self._host).changed
        # The summary tells the rest, for all hosts together.
        return {"status": verdict.status.value, "changed": changed, "diff": versions_diff(before, verdict.versions)}

    def note_failure(self, task: str, message: str, cause: str) -> dict[str, Any]:
        """``cause`` is empty for a task that is not this collection's."""
        failure = FleetError(str(message), cause) if cause else FleetError(f"{task}: {message}", Cause.TASK)
        self._rollout.fail(self._host, failure)
        return {"status": self._keep_facts().status.value}

    def close_turn(self) -> dict[str, Any]:
        self._rollout.close_turn(self._host, self._in_turn())
        return {}
