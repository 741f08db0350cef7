# GNU General Public License v3.0+ (see COPYING)
"""A rollout: gather reports, `assign`, deliver the orders, and again until `assign` has nothing more.

    for each host:  survey
    while decide() has errands or turns:
        for each host with an errand:  run_errand
        for each host with a turn:     open_turn, [operator's tasks], deliver, follow, [operator's tasks], close_turn

A step may run in a process of its own, so all that it leaves for the next is in the ledger or the log.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ...module_utils._contract.order import Order, Receipt
from ...module_utils._contract.report import Outcome, Report
from ...module_utils._errors import Cause, FleetError, explain, tolerating
from .assign import Assignment, assign
from .copies import Copies
from .entries import OF_TRUST, Began, Entry, Rejected, decode_entry, is_entry_name, kind_of
from .errands import Errand
from .hosts import Host, HostPlan, HostState, PullStatus, Run, Turn, numbered_after
from .log import Log
from .verdicts import AT_REST, OWES_TASKS

SENT_INSTEAD = "So the controller has sent the file itself"
UNDECLARED_TASKS = f"{OWES_TASKS}, and none are declared now. See that it is back in service"


class Survey(NamedTuple):
    report: Report
    plan: HostPlan
    is_ours: bool = True  # False if it is no Jetson and has no models
    pulled: PullStatus | None = None


class Device(Protocol):
    """One host, as a delivery reaches it. Each call raises FleetError if it fails."""

    def survey(self) -> Survey:
        """Compare the device with what is declared."""

    def survey_for(self, order: Order) -> Survey:
        """Compare the device with an order of `assign`'s, which `start` then completes and sends."""

    def judge(self, report: Report) -> Survey:
        """Make a survey of the report that a job for what is declared has left."""

    def read_log(self, names: Sequence[str]) -> Mapping[str, Any]: ...
    def keep_log(self, add: Mapping[str, Any], drop: Sequence[str], revoke: str | None) -> Receipt | None: ...
    def prefetch_packages(self) -> Survey: ...
    def send_ahead(self) -> None:
        """Send the files of what was last surveyed."""

    def open_turn(self, *, owes_tasks: bool) -> None: ...
    def start(self, order: Order, log: Mapping[str, Any]) -> int: ...
    def follow(self, job: int) -> Outcome: ...

    def stop_downloading(self) -> bool:
        """Send it what it would download. Returns whether there is any such file."""

    def close_turn(self) -> None: ...


class Ledger(Protocol):
    """What one run knows."""

    def run(self) -> Run: ...
    def save_run(self, run: Run) -> None: ...
    def inventory(self) -> Mapping[str, Host]:
        """The hosts whose declarations have been read."""

    def read_the_rest(self) -> bool:
        """Read the declarations of the hosts outside the run's limit. Returns whether that has added any."""

    def host(self, name: str) -> Host: ...
    def state(self, name: str) -> HostState: ...
    def save_state(self, name: str, state: HostState) -> None: ...


class Logs(Protocol):
    def read(self) -> Log: ...
    def add(self, entries: Collection[Entry], *, are_learned: bool = False) -> None: ...
    def locked(self) -> contextlib.AbstractContextManager[None]: ...


def _is_idle(assignment: Assignment) -> bool:
    return not assignment.entries and all(verdict.status in AT_REST for verdict in assignment.verdicts.values())


def changed_meanwhile(what: str) -> FleetError:
    message = f"Another run has {what} meanwhile, so it was left alone. Look at `edgefleet log`, then run again."
    return FleetError(message, Cause.CHANGED_MEANWHILE)


def require_still_wanted(log: Log, host: str, turn: Turn) -> None:
    target = log.target(host)
    release = turn.order.release
    if release and log.rejects_order(host, turn.order):
        raise changed_meanwhile("rolled its release back")
    if target and target.rollout != turn.newest and target.release != release:
        raise changed_meanwhile("given it another release")
    progress = log.progress(turn.order.rollout)
    if turn.order.wave and host not in progress.reached and host not in progress.staged:
        raise changed_meanwhile("ended its turn")  # and may have given its place in the ring to another


def unknown_entries(log: Log, host: str, device: Device, report: Report) -> list[Entry]:
    """The entries that the device keeps and the log lacks. Only for them is the device asked a second time."""
    learnable = (name for name in report.entries if is_entry_name(name) and kind_of(name) not in OF_TRUST)
    unknown = [name for name in learnable if not log.has(name)]
    if not unknown:
        return []
    entries = []
    for name, content in sorted(device.read_log(unknown).items()):
        with tolerating(Cause.DAMAGED_FILE):  # the other devices have it too
            entries.append(decode_entry(name, content, f"The copy of the release log on {host}"))
    return [entry for entry in entries if entry.name in unknown]


def _update_of_its_copy(log: Log, host: str, report: Report) -> dict[str, Any]:
    """What travels with an order to bring the device's copy of the log up to date."""
    add, drop = Copies(log).update(host, report.entries)
    return {
        "add": {name: log.entry(name).content for name in add},
        "drop": drop,
        "seen": report.entries,
        "alarming": [Began.kind, Rejected.kind],
    }


class Rollout:
    def __init__(self, ledger: Ledger, logs: Logs) -> None:
        self._ledger = ledger
        self._logs = logs

    def _update(self, host: str, **changes: Any) -> None:
        self._ledger.save_state(host, self._ledger.state(host).replace(**changes))

    def _update_turn(self, host: str, **changes: Any) -> None:
        *earlier, turn = self._ledger.state(host).turns
        self._update(host, turns=[*earlier, turn.replace(**changes)])

    def _warn(self, host: str, *warnings: str) -> None:
        self._update(host, warnings=[*self._ledger.state(host).warnings, *warnings])

    def turn(self, host: str) -> Turn:
        return self._ledger.state(host).turns[-1]

    # Gathering reports.

    def _learn(self, host: str, device: Device, report: Report) -> Log:
        log = self._logs.read()
        entries = unknown_entries(log, host, device, report)
        if not entries:
            return log
        self._logs.add(entries, are_learned=True)
        return self._logs.read()

    def _note_survey(self, host: str, survey: Survey) -> None:
        self._update(host, report=survey.report, plan=survey.plan, is_skipped=not survey.is_ours, silence=None)

    def survey(self, host: str, device: Device) -> None:
        try:
            survey = device.survey()
            self._learn(host, device, survey.report)
        except (FleetError, OSError) as error:
            self.lose(host, explain(error))
            return
        self._note_survey(host, survey)

    def lose(self, host: str, why: FleetError) -> None:
        self._update(host, report=None, plan=HostPlan(), silence=why)

    # Deciding.

    def _states(self, run: Run, present: Collection[str]) -> dict[str, HostState]:
        states = {}
        for name in run.hosts:
            state = self._ledger.state(name)
            last_turn = state.turns[-1] if state.turns else None
            if last_turn and not last_turn.is_over and not last_turn.failure:
                self._update_turn(name, failure=FleetError(f"{OWES_TASKS}. Run again.", Cause.UNFINISHED))
                state = self._ledger.state(name)
            states[name] = state.replace(has_left_the_play=name not in present)
        return states

    def decide(self, present: Collection[str], when: str) -> Assignment:
        """``present`` are the hosts that can still be given a step. With none, it only enters how the run has ended."""
        run = self._ledger.run().replace(when=when, is_over=not present)
        states = self._states(run, present)
        with self._logs.locked():
            log = self._logs.read()
            assignment = assign(log, self._ledger.inventory(), states, run)
            # A run with nothing to do need not read the declarations of a thousand other hosts.
            if not _is_idle(assignment) and self._ledger.read_the_rest():
                assignment = assign(log, self._ledger.inventory(), states, run)
            self._logs.add(assignment.entries)
        for name, turn in assignment.turns.items():
            self._update(name, turns=[*states[name].turns, turn])
        self._ledger.save_run(run.replace(has_decided=True))
        return assignment

    # Errands.

    def _share_the_log(self, host: str, device: Device, report: Report, revoke: str | None) -> None:
        log = self._logs.read()
        add, drop = Copies(log).update(host, report.entries)
        # Whatever comes of it, it is not tried again in this run.
        self._update(host, report=report.replace(entries=[*report.entries, *add]))
        if revoke:
            self._update(host, was_revoked=True)
        receipt = device.keep_log({name: log.entry(name).content for name in add}, drop, revoke)
        if revoke or receipt != report.receipt:
            survey = device.survey()
            self._learn(host, device, survey.report)
            entries = sorted({*survey.report.entries, *add})
            self._update(host, report=survey.report.replace(entries=entries), plan=survey.plan)

    def _bring_files(self, host: str, device: Device, order: Order) -> None:
        self._update(host, has_had_errand=True)
        if failure := device.survey_for(order).plan.failure:
            raise failure
        device.send_ahead()

    def _await_verdict(self, host: str, device: Device, job: int) -> None:
        self._update(host, has_had_errand=True)
        device.follow(job)
        self.survey(host, device)

    def run_errand(self, host: str, errand: Errand, device: Device) -> None:
        """A host that fails here was never out of service, so it holds nobody."""
        state = self._ledger.state(host)
        try:
            if errand.prefetches_packages:
                survey = device.prefetch_packages()
                self._note_survey(host, survey)
                self._update(host, warnings=[*state.warnings, *survey.plan.warnings])
            elif errand.receives:
                self._bring_files(host, device, errand.receives)
            elif errand.awaits:
                self._await_verdict(host, device, errand.awaits)
            elif state.report:
                self._share_the_log(host, device, state.report, errand.revokes)
        except (FleetError, OSError) as error:
            if errand.prefetches_packages:
                self._update(host, plan=state.plan.replace(failure=explain(error), needs_packages=False))
            elif errand.receives:
                warning = f"its files will travel in its window: {explain(error).message}"
                self._update(host, warnings=[*state.warnings, warning])
            elif errand.revokes:
                self.lose(host, explain(error))

    # A turn. A step that fails notes that, and raises.

    def fail(self, host: str, failure: FleetError) -> None:
        """A turn keeps its first failure. A later one becomes a warning."""
        earlier = self.turn(host).failure
        if earlier is None or earlier.cause == Cause.UNFINISHED:
            self._update_turn(host, failure=failure)
        elif earlier.message != failure.message:
            self._warn(host, failure.message)
        if not self._ledger.host(host).has_tasks_after:
            self._update_turn(host, is_over=True)
        if failure.cause in (Cause.UNREACHABLE, Cause.OFFLINE):
            self.lose(host, failure)

    @contextlib.contextmanager
    def _noting_failure(self, host: str) -> Iterator[None]:
        try:
            yield
        except (FleetError, OSError) as error:
            self.fail(host, explain(error))
            raise

    def open_turn(self, host: str, device: Device) -> None:
        """Before the operator's tasks: is the order still wanted, and is the device free?"""
        try:
            with self._noting_failure(host):
                require_still_wanted(self._logs.read(), host, self.turn(host))
                device.open_turn(owes_tasks=self._ledger.host(host).has_tasks_after)
        except (FleetError, OSError):
            self._update_turn(host, is_over=True)  # it never began
            raise

    def _in_place_of_the_last(self, host: str, device: Device, log: Log, report: Report) -> Order:
        """Another run's order is replaced only if it asks for the same, or is rejected."""
        order = self.turn(host).order
        receipt = report.receipt
        if receipt is None:
            return order
        is_rejected = receipt.rollout in log.rejected_rollouts
        is_same = order.release is not None and receipt.release == order.release.digest
        is_expected = receipt.name in order.replaces
        if not (is_expected or is_rejected or is_same):
            raise changed_meanwhile("given it an order")
        if is_rejected and report.job_runs:
            device.keep_log({}, [], receipt.name)
        return numbered_after(order, receipt)

    def deliver(self, host: str, device: Device) -> None:
        with self._noting_failure(host):
            survey = device.survey_for(self.turn(host).order)
            log = self._learn(host, device, survey.report)
            require_still_wanted(log, host, self.turn(host))
            order = self._in_place_of_the_last(host, device, log, survey.report)
            if survey.plan.failure:
                raise survey.plan.failure
            if not survey.plan.has_work:
                return
            job = device.start(order, _update_of_its_copy(log, host, survey.report))
            self._update_turn(host, job=job, began=time.monotonic())

    def _outcome(self, host: str, device: Device) -> Outcome:
        """After a failed download the controller sends the file: its address may have expired since it was pinned."""
        job = self.turn(host).job
        outcome = device.follow(job) if job else Outcome()
        if outcome.failure is None or outcome.failure.cause != Cause.DOWNLOAD:
            return outcome
        has_files_to_send = device.stop_downloading()
        if not has_files_to_send:
            return outcome
        self.deliver(host, device)
        again = self._outcome(host, device)
        return again.replace(warnings=[f"{outcome.failure.message} {SENT_INSTEAD}", *again.warnings])

    def follow(self, host: str, device: Device) -> None:
        turn = self.turn(host)
        has_tasks_after = self._ledger.host(host).has_tasks_after
        with self._noting_failure(host):
            outcome = self._outcome(host, device)
            self._update_turn(
                host,
                failure=outcome.failure,
                changed=turn.job is not None and not outcome.failure,
                built=outcome.built,
                degraded=outcome.degraded,
                seconds=time.monotonic() - turn.began if turn.job else 0,
            )
            if outcome.survey and turn.is_forward:
                survey = device.judge(outcome.survey.replace(receipt_outcome=Outcome(outcome.failure)))
            else:
                survey = device.survey()
            self._note_survey(host, survey)
            self._warn(host, *outcome.warnings)
            if survey.report.in_turn and not has_tasks_after:
                self.close_turn(host, device)
                self._warn(host, UNDECLARED_TASKS)
            self._update_turn(host, is_over=not has_tasks_after)
            if outcome.failure and outcome.failure.cause != Cause.WINDOW:
                raise outcome.failure

    def close_turn(self, host: str, device: Device) -> None:
        """This comes after the operator's tasks. Until then the device remembers that they are owed."""
        with self._noting_failure(host):
            if report := self._ledger.state(host).report:
                device.close_turn()
                self._update(host, report=report.replace(in_turn=False))
                self._update_turn(host, is_over=True)
