# GNU General Public License v3.0+ (see COPYING)
"""The steps that run once for all hosts: open the run, decide, and sum up."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._errors import Cause, FleetError, explain
from .._compile.recipes import Recipes
from .._declaration.sources import Sources
from .._declaration.values import Mistakes
from .._declaration.variables import plain
from .._fleet.assign import Assignment
from .._fleet.directory import LogDirectories, read_document
from .._fleet.hosts import Operation, Run, require_limit
from .._fleet.pull_loop import PullLoop
from .._fleet.summary import RunState, awaited, run_result
from .._fleet.verdicts import Status, Verdict
from .actions import now
from .author import author_in
from .internals import matching_hosts, setting
from .reading import Reader
from .steps import Steps

_WITHOUT_FACTS = (Operation.DOCTOR, Operation.COMPARE, Operation.VALIDATE, Operation.PRUNE)
_WITHOUT_ASSIGN = (*_WITHOUT_FACTS, Operation.ENROLL, Operation.UNINSTALL)
_WAVES_AT_ONE_DEPTH = 50
_LEAST_SECONDS_AHEAD = 10
_NO_TASKS = {"has_turn": False, "before": None, "after": None, "jetpack": None}


def _wants_artifacts() -> bool:
    """ansible-runner, and so AWX, sets this variable. Nobody else need pay for carrying every host's facts."""
    return "AWX_ISOLATED_DATA_DIR" in os.environ or bool(setting("SHOW_CUSTOM_STATS"))


class RunSteps(Steps):
    def _gather_mistakes(self, reader: Reader, hosts: list[str], of_first_host: Mistakes) -> None:
        for host in hosts:
            mistakes = of_first_host if host == self._host else Mistakes()
            with mistakes.at():
                reader.read(host)
            if mistakes.found:
                failure = FleetError("\n".join(dict.fromkeys(mistakes.found)), Cause.DECLARATION)
                self._ledger.save_verdict(host, Verdict().failing(failure))

    def _with_log(self, run: Run) -> Run:
        logs = LogDirectories(self._log_directories)
        run = run.replace(log_height=logs.read().height)
        if not run.changes_hosts:
            return run
        if _wants_artifacts():
            self._ledger.save_note("log", {"before": list(logs.documents())})
        project = self._action.log_directories[0].parent if self._action.log_directories else Path.cwd()
        return run.replace(author=author_in(project, plain(self._action.task_vars.get("awx_user_name"))))

    def _open_next_round(self) -> None:
        self._ledger.save_run(self._run.replace(round=self._run.round + 1))
        run_state = self._ledger.run_state()
        hosts = awaited(run_state, self._run) if run_state.is_final else self._run.hosts
        self._ledger.save_note("round", {"hosts": hosts})
        self._ledger.save_note("run_state", run_state.replace(is_final=False).to_json())

    def open(self, operation: str, fleet: Sequence[str] = ()) -> dict[str, Any]:
        """Check the first host's variables, which most hosts share. Only if they are wrong, check every host's."""
        if self._ledger.was_begun():
            self._open_next_round()
            return {"mistakes": False}
        hosts = self._hosts("ansible_play_hosts_all")
        run = Run(now(), Operation(operation), self._action.check_mode, hosts=hosts)
        require_limit(run.operation, self._action.task_vars.get("ansible_limit") or None)

        reader = Reader(self._action, run.operation)
        mistakes = Mistakes()
        with mistakes.at():
            run = run.replace(policy=reader.policy(hosts, mistakes))
            reader.read(self._host)
        has_mistakes = bool(mistakes.found)

        self._ledger.begin()
        self._ledger.share_declarations(reader.declarations)
        if has_mistakes:
            self._gather_mistakes(reader, hosts, mistakes)
        elif run.operation not in _WITHOUT_ASSIGN:
            run = self._with_log(run)
            self._action.worker()  # or each of the first forks would pack it
        self._ledger.save_note("fleet", {"patterns": fleet})
        self._ledger.save_run(run.replace(has_mistakes=has_mistakes, until_done=self._ledger.outlasts_the_playbook))
        return {"mistakes": has_mistakes}

    def _hold_where_files_changed(self, present: Collection[str]) -> None:
        """What the canary proved is what ships."""
        reasons = {}
        for declaration_id, declaration in self._ledger.declarations().items():
            try:
                Sources(declaration.pins).require_unchanged()
            except FleetError as error:
                reasons[declaration_id] = error.message
        if not reasons:
            return
        for host in present:
            if why := reasons.get(self._ledger.declaration_id(host)):
                self._ledger.save_state(host, self._ledger.state(host).replace(hold=why))

    def _keep_facts(self, verdicts: Mapping[str, Verdict]) -> dict[str, Verdict]:
        """Returns the verdicts. A host whose facts cannot be kept has failed."""
        before = self._ledger.run_state().verdicts
        kept = dict(verdicts)
        for host, verdict in verdicts.items():
            has_same_verdict = host in before and before[host].to_json() == verdict.to_json()
            if has_same_verdict and not self._ledger.state(host).turns:
                continue
            if verdict.status == Status.SKIPPED or verdict.cause == Cause.NEWER_FORMAT:
                continue
            try:
                self._ledger.facts(host).report(host, verdict)
            except (FleetError, OSError) as error:
                kept[host] = verdict.failing(explain(error))
        return kept

    def _assign(self, present: Collection[str]) -> Assignment:
        """The hosts that pull get their orders here. What is returned is for the others."""
        pulling = PullLoop(self._ledger, self._logs, self._stores(self._ledger.pulling()))
        while True:
            assignment = self._rollout.decide(present, now())
            if assignment.entries:
                declarations = self._ledger.declarations().values()
                Recipes(self._log_directories).keep(self._logs.read(), declarations, self._ledger.inventory())
            if for_the_others := pulling.carry_out(assignment):
                return for_the_others

    def _decide(self, present: Collection[str]) -> Assignment:
        if self._run.has_decided:
            self._hold_where_files_changed(present)
        assignment = self._assign(present)
        verdicts = dict(assignment.verdicts)
        is_refused_at_once = assignment.refusal and not self._run.has_decided
        if not (self._run.check_mode or is_refused_at_once):
            verdicts = self._keep_facts(verdicts)
        is_final = not (assignment.errands or assignment.turns)
        run_state = RunState(verdicts, list(assignment.canaries), list(assignment.waves), assignment.refusal, is_final)
        self._ledger.save_note("run_state", run_state.to_json())
        return assignment

    def _tasks_of(self, host: str, assignment: Assignment) -> dict[str, Any]:
        declared = self._ledger.declaration(host)
        upgrades_jetpack = assignment.turns[host].is_forward and self._ledger.state(host).plan.needs_jetpack
        return {
            "has_turn": True,
            "before": declared.rollout_before_tasks,
            "after": declared.rollout_after_tasks,
            "jetpack": declared.rollout_jetpack_tasks if upgrades_jetpack else None,
            "asks": bool(declared.order.options.busy_command or self._run.until_done),
        }

    def _seconds_ahead(self) -> float:
        """How long to send files ahead: for the quickest build so far, so that no slow link prolongs the wave."""
        turns = (turn for host in self._run.hosts for turn in self._ledger.state(host).turns)
        quickest_build = min((turn.seconds for turn in turns if turn.built), default=0)
        return max(_LEAST_SECONDS_AHEAD, quickest_build)

    def _wave(self, assignment: Assignment) -> dict[str, Any]:
        turns = {host: self._tasks_of(host, assignment) for host in assignment.turns}
        ahead = {host: order.to_json() for host, order in assignment.ahead.items()}
        seconds = self._seconds_ahead() if ahead else 0
        self._ledger.save_note("wave", {"hosts": list(turns), "ahead": ahead, "seconds": seconds})
        is_plain = not any(tasks[name] for tasks in turns.values() for name in ("before", "after", "jetpack", "asks"))
        tasks_by_host = {**dict.fromkeys(ahead, _NO_TASKS), **turns}
        return {"tasks": "plain.yml" if is_plain else "main.yml", "hosts": tasks_by_host}

    def decide(self) -> dict[str, Any]:
        """Gives the hosts that have something to do next, the role's file of tasks for that, and who may follow."""
        if self._run.has_mistakes:
            return {"hosts": {}}
        pulling = set(self._ledger.pulling())
        assignment = self._decide(pulling.union(self._hosts("ansible_play_hosts")))
        if self._run.check_mode:
            planned = [
                host for host, verdict in assignment.verdicts.items() if verdict.has_work and host not in pulling
            ]
            return {"hosts": dict.fromkeys(planned), "remaining": planned}
        if assignment.errands:
            self._ledger.save_note("errands", {host: errand.to_json() for host, errand in assignment.errands.items()})
            result = {"tasks": "errand.yml", "hosts": dict.fromkeys(assignment.errands)}
        else:
            result = self._wave(assignment)
        waves = min(max(1, assignment.batches), _WAVES_AT_ONE_DEPTH)
        remaining = [host for host in assignment.remaining if host not in pulling]
        return {**result, "remaining": remaining, "waves": waves}

    def _lose_those_that_left(self) -> bool:
        """The inventory is read anew for each round. Returns whether a host that is awaited is no longer in it."""
        fleet = matching_hosts(self._ledger.note("fleet")["patterns"], self._action.task_vars)
        gone = set(awaited(self._ledger.run_state(), self._run)) - set(fleet)
        for host in gone:
            message = "It has left the inventory, and has not had its turn. Add it again, or run again without it."
            self._rollout.lose(host, FleetError(message, Cause.INVENTORY))
        return bool(gone)

    def _artifacts(self, run_state: RunState) -> dict[str, Any]:
        known = [
            host
            for host, verdict in run_state.verdicts.items()
            if verdict.status != Status.SKIPPED and verdict.cause != Cause.NEWER_FORMAT
        ]
        artifacts = {"edgefleet_facts": {host: self._ledger.facts(host).previous(host) for host in known}}
        if log_note := self._ledger.note("log"):
            documents = self._logs.documents()
            added = sorted(documents.keys() - set(log_note["before"]))
            artifacts["edgefleet_log"] = {name: read_document(documents[name]) for name in added}
        return artifacts

    def sum_up(self) -> dict[str, Any]:
        run = self._run
        if not (run.has_mistakes or run.operation in _WITHOUT_ASSIGN):
            has_lost_hosts = run.until_done and self._lose_those_that_left()
            if has_lost_hosts or not self._ledger.run_state().is_final:  # Ansible has dropped the hosts that were left
                self._decide([])
        run_state = self._ledger.run_state()
        result = run_result(run_state, run)
        colour = setting("COLOR_OK" if result["ok"] else "COLOR_ERROR")
        self._action.tell("\n".join(result["summary"]), colour=colour)
        artifacts: dict[str, Any] = {"edgefleet_result": result}
        if _wants_artifacts() and not (run.check_mode or run.has_mistakes or run.operation in _WITHOUT_FACTS):
            artifacts.update(self._artifacts(run_state))
        return {"ansible_stats": {"data": artifacts, "per_host": False, "aggregate": False}}
