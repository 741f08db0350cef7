# GNU General Public License v3.0+ (see COPYING)
"""What runs once for all the hosts that pull: gathering their reports, registering them, and pruning their store."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ...module_utils._agent.pulling.enrolling import EnrolmentAnswer
from ...module_utils._errors import Cause, FleetError, explain
from .._compile.recipes import Recipes
from .._delivery.link import as_first_call_failure
from .._delivery.pulling.order_store import key_list_of
from .._delivery.pulling.pruning import unwanted_files
from .._delivery.pulling.registry import Registry
from .._delivery.pulling.stores import RunStores
from .._delivery.store import RemoteStore
from .._delivery.zipapp import worker_file
from .._facts import DIRECTORY_VARIABLE
from .._fleet.hosts import THROUGH_THE_STORE
from .._fleet.pull_loop import PullLoop, learn
from .._fleet.verdicts import Status, Verdict
from .actions import now
from .steps import Steps

_NO_LOG = FleetError(
    "The inventory has no build_facts source, so there is no release log to keep the devices' keys. "
    "Add one: plugin: edgefleet.jetson.build_facts",
    Cause.INVENTORY,
)


class PullSteps(Steps):
    def _read_those_that_pull(self, hosts: Collection[str]) -> list[str]:
        pulling = []
        for host in filter(self._reader.pulls, hosts):
            try:
                self._ledger.save_reading(self._read(host), self._reader.text(host, DIRECTORY_VARIABLE))
                pulling.append(host)
            except (FleetError, OSError) as error:
                self._note_mistake(explain(error).message, host)
        self._ledger.save_note("pulling", {"hosts": pulling})
        return pulling

    def _refuse(self, hosts: Collection[str], error: FleetError | OSError) -> None:
        for host in hosts:
            self._note_mistake(explain(error).message, host)

    def _registry(self, stores: RunStores) -> Registry:
        return Registry(self._logs, stores, self._run.id, now())

    def _enter_keys(self, stores: RunStores) -> None:
        self._ledger.add_notes(self._registry(stores).enter_keys())
        if self._run.changes_hosts:
            self._registry(stores).publish_keys()

    # A rollout.

    def _may_pull(self) -> list[str]:
        """Reading every host of a large fleet takes long. So only the enrolled are read, unless the first pulls."""
        enrolled = self._log_at_first.device_keys
        if self._reader.pulls(self._host):
            return self._run.hosts
        return [host for host in self._run.hosts if host in enrolled]

    def _keep_reports(self, hosts: Collection[str]) -> None:
        for host in hosts:
            self._guard_the_interface(host)
            state = self._ledger.state(host)
            failure = state.plan.failure
            if failure and failure.cause == Cause.DECLARATION and not self._run.has_decided:
                self._note_mistake(failure.message, host)
            elif state.pulled and not (self._run.check_mode or state.is_skipped):
                try:
                    self._ledger.facts(host).report(host, None, state.report, seen=state.pulled.reported)
                except (FleetError, OSError) as error:
                    self._rollout.lose(host, explain(error))

    def gather(self) -> dict[str, Any]:
        if self._run.has_mistakes or self._run.operation not in THROUGH_THE_STORE:
            return {}
        # A later round reads them all again, since one that was done may have become unhealthy.
        hosts = self._ledger.pulling() if self._run.round else self._read_those_that_pull(self._may_pull())
        if not hosts or self._ledger.run().has_mistakes:
            return {}
        stores = self._stores(hosts)
        try:
            if self._run.changes_hosts and not self._run.round and learn(self._logs, stores).keys:
                self._enter_keys(stores)
        except (FleetError, OSError) as error:
            if explain(error).cause != Cause.STORE:  # a store that fails keeps only its own hosts from their orders
                self._refuse(hosts, error)
                return {}
        PullLoop(self._ledger, self._logs, stores).gather(hosts)
        self._keep_reports(hosts)
        return {}

    # Enrolment.

    def begin_enrolment(self) -> dict[str, Any]:
        hosts = [] if self._run.has_mistakes else self._read_those_that_pull(self._run.hosts)
        try:
            if not (hosts or self._ledger.run().has_mistakes):
                raise FleetError("No host has edgefleet_pull. Set it, with edgefleet_store and edgefleet_signing_key.")
            if not self._action.log_directories:
                raise _NO_LOG
            if not self._ledger.run().has_mistakes:
                self._enter_keys(self._stores(hosts))
        except (FleetError, OSError) as error:
            self._refuse(hosts or [self._host], error)
        return {"mistakes": self._ledger.run().has_mistakes}

    def _remote(self) -> RemoteStore:
        return RemoteStore(self._action, self._ledger.declaration(self._host).trt_engines_root, 0)

    def _ask_to_enroll(self, *, check_mode: bool) -> EnrolmentAnswer:
        declared = self._ledger.declaration(self._host)
        remote = self._remote()
        agent = worker_file(self._action.worker())
        request: dict[str, Any] = {
            "device": self._host,
            "access": declared.edgefleet_pull.to_json() if declared.edgefleet_pull else None,
            "keys": key_list_of(self._logs.read()).to_json(),
            "options": declared.order.options.without_one_run_options().to_json(),
            "agent": agent.name,
        }
        if not check_mode:
            remote.send({agent.name: agent}, remote.ask_once("wait", seconds=0))
        return EnrolmentAnswer.from_json(remote.ask_once("enroll", check_mode=check_mode, **request))

    def enroll(self) -> dict[str, Any]:
        if self._host not in self._ledger.pulling():
            return self._conclude(Verdict(Status.SKIPPED))
        try:
            answer = self._ask_to_enroll(check_mode=self._action.check_mode)
        except (FleetError, OSError) as error:
            return self._conclude(Verdict().failing(as_first_call_failure(explain(error))))
        self._ledger.save_note(f"enrolled {self._host}", answer.to_json())
        steps = list(answer.steps)
        if answer.key is not None and answer.key != self._log_at_first.device_keys.get(self._host):
            steps.append("enter its key in the release log")
        verdict = Verdict(Status.ENROLLED, steps, changed=bool(steps and answer.key))
        diff = self._diff_of(steps) if steps else {}
        return {**self._conclude(verdict), "changed": bool(steps), "diff": diff}

    def _fail(self, hosts: Collection[str], error: FleetError | OSError) -> None:
        for host in hosts:
            self._ledger.save_verdict(host, self._ledger.verdict(host).failing(explain(error)))

    def register(self) -> dict[str, Any]:
        notes = {host: self._ledger.note(f"enrolled {host}") for host in self._ledger.pulling()}
        answers = {host: EnrolmentAnswer.from_json(note) for host, note in notes.items() if note.get("key")}
        try:
            if answers:
                self._registry(self._stores(answers)).register(answers)
        except (FleetError, OSError) as error:
            self._fail(answers, error)
        return {}

    def try_the_store(self) -> dict[str, Any]:
        verdict = self._ledger.verdict(self._host)
        try:
            if verdict.status == Status.ENROLLED and not self._action.check_mode:
                self._remote().ask_once("poll")
        except (FleetError, OSError) as error:
            warning = f"It cannot use the store yet. {explain(error).message}"
            self._ledger.save_verdict(self._host, verdict.replace(warnings=[warning]))
        return {}

    def unregister(self) -> dict[str, Any]:
        if self._run.has_mistakes or self._run.check_mode:
            return {}
        verdicts = self._ledger.run_state().verdicts
        log = self._logs.read()
        hosts = [host for host in verdicts if verdicts[host].status == Status.UNINSTALLED and host in log.device_keys]
        in_a_store = [host for host in hosts if self._ledger.declaration(host).edgefleet_pull]
        try:
            if hosts:
                self._registry(self._stores(in_a_store)).unregister(hosts)
        except (FleetError, OSError) as error:
            self._fail(hosts, error)
        return {}

    # Pruning.

    def prune(self) -> dict[str, Any]:
        hosts = [] if self._run.has_mistakes else self._read_those_that_pull(self._run.hosts)
        stores = self._stores(hosts)
        lines = []
        try:
            log = learn(self._logs, stores)
            needed = Recipes(self._log_directories).digests_needed(log, log.device_keys)
            for store in stores.by_address.values():
                store.require_no_other_fleet(log)
                files = unwanted_files(store, log, needed)
                if not self._run.check_mode:
                    store.bucket.remove(files)
                verb = "Would drop" if self._run.check_mode else "Dropped"
                size = sum(files.values())
                lines.append(f"{verb} {len(files)} files ({size:,} bytes) from {store.bucket.address}")
        except (FleetError, OSError) as error:
            self._refuse(hosts, error)
        self._ledger.add_notes(lines)
        return {}
