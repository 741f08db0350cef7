"""A directory with an inventory, and all that can be done with it."""

from __future__ import annotations

import datetime
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import Operation, require_limit

from .access import Access
from .artifacts import read_jobs
from .events import Event
from .history import Period, read_history, span_of
from .inventory import Inventory, read_inventory
from .merging import Merged, merge_jobs
from .playbook import run_playbook
from .releases.rollouts import Rollout, read_rollouts
from .report.files import DEFAULT_TITLE, write_report
from .report.prometheus import as_metrics
from .report.rows import HostRow, read_rows
from .results import RunResult
from .rounds import in_rounds, seconds_of
from .tether import tethered

StrPath = str | os.PathLike[str]
DEFAULT_REPORT = "report"


class RunOptions(TypedDict, total=False):
    limit: str | None
    extra_vars: Mapping[str, Any] | Sequence[str]  # variables, or what would follow each -e
    check: bool
    arguments: Sequence[str]  # any others, for ansible-playbook
    on_event: Callable[[Event], object] | None  # called in the caller's thread; if it raises, the run stops


class RolloutOptions(RunOptions, total=False):
    until_done: bool
    time_limit: str | datetime.timedelta | None


def _extra_vars(given: Mapping[str, Any] | Sequence[str]) -> list[str]:
    if isinstance(given, Mapping):
        return [json.dumps(dict(given), default=os.fspath)]
    return [given] if isinstance(given, str) else list(given)


class Project:
    """Ansible runs in ``directory``: its ansible.cfg applies, and inventory and model paths start there."""

    def __init__(
        self, directory: StrPath = ".", *, inventory: StrPath | Sequence[StrPath] = (), access: Access | None = None
    ) -> None:
        self.directory = Path(directory).absolute()
        if not self.directory.is_dir():
            raise FleetError(f"{self.directory} is not a directory. Make a project with: edgefleet init", Cause.USAGE)
        sources = [inventory] if isinstance(inventory, str | os.PathLike) else inventory
        self._inventory = [os.fspath(source) for source in sources]
        self._access = access or Access()

    def plan(self, *, stage: bool = False, **options: Unpack[RunOptions]) -> RunResult:
        """Say what a rebuild would do."""
        return self._run("rebuild_engines", {**options, "check": True}, trt_engines_stage=stage)

    def validate(self, **options: Unpack[RunOptions]) -> RunResult:
        """Check every declaration against its ONNX and tensorrt_version, with no connection."""
        return self._run("validate", options)

    def rebuild(self, *, stage: bool = False, **options: Unpack[RolloutOptions]) -> RunResult:
        """Set power and clocks, and build the engines that are stale."""
        return self._roll_out("rebuild_engines", options, trt_engines_stage=stage)

    def activate(self, **options: Unpack[RolloutOptions]) -> RunResult:
        """Switch to the engines that are staged, with no build."""
        return self._roll_out("activate", options)

    def provision(self, **options: Unpack[RunOptions]) -> RunResult:
        """Take devices from freshly flashed to live engines."""
        return self._run("provision", options)

    def enroll(self, **options: Unpack[RunOptions]) -> RunResult:
        """Let the hosts that have edgefleet_pull take their orders from the store, with no SSH from then on."""
        return self._run("enroll", options)

    def upgrade(self, *, jetpack: bool = False, **options: Unpack[RolloutOptions]) -> RunResult:
        """Move to tensorrt_version and rebuild; go back where that fails."""
        return self._roll_out("upgrade_jetpack" if jetpack else "upgrade_tensorrt", options)

    def rollback(self, *, to: Mapping[str, str] | None = None, **options: Unpack[RolloutOptions]) -> RunResult:
        """Undo the newest change, on the hosts that got it."""
        return self._roll_out("rollback", options, trt_engines_rollback_to=dict(to or {}))

    def audit(self, **options: Unpack[RunOptions]) -> RunResult:
        """Refresh the facts and report drift, changing nothing on a device."""
        return self._run("audit", options)

    def doctor(self, **options: Unpack[RunOptions]) -> RunResult:
        """Try what the collection believes of a board, and write an archive to post."""
        return self._run("doctor", options)

    def compare(
        self,
        *,
        model: str | None = None,
        variants: Sequence[str | Mapping[str, Any]] = (),
        **options: Unpack[RunOptions],
    ) -> RunResult:
        """Build one model in FP16, in INT8, on the DLA and in other ways; show score, latency, size and energy."""
        require_limit(Operation.COMPARE, options.get("limit"))
        return self._run("compare", options, compare_model=model, compare_variants=list(variants))

    def uninstall(self, **options: Unpack[RunOptions]) -> RunResult:
        """Take the devices that the limit names out of service."""
        require_limit(Operation.UNINSTALL, options.get("limit"))
        return self._run("uninstall", options)

    def metrics(self, *, limit: str | None = None) -> str:
        """The status, in Prometheus' text format."""
        return as_metrics(self.status(limit=limit), datetime.datetime.now(datetime.UTC))

    def prune(self, *, check: bool = False) -> list[str]:
        """Drop the facts of the hosts that have left the inventory."""
        departed = read_inventory(self.directory, self._selection(None), self._access, whole=True).departed()
        for store, host in departed:
            store.previous(host)  # a newer format is refused
        if not check:
            for store, host in departed:
                store.path(host).unlink()
        return [host for _, host in departed]

    def prune_store(self, *, check: bool = False) -> RunResult | None:
        """Drop from edgefleet_store what no host keeps or should run. None if no host has ever pulled."""
        if self._read_inventory(None).logs().read().keys is None:
            return None
        return self._run("prune_store", {"check": check})

    def status(self, *, limit: str | None = None) -> list[HostRow]:
        """Show what each host runs and should run, with no connection; what needs attention first."""
        inventory = self._read_inventory(limit)
        return read_rows(inventory.fleet(), inventory.logs().read())

    def log(self, *, limit: str | None = None) -> list[Rollout]:
        """List the rollouts of the release log, the newest first."""
        inventory = self._read_inventory(limit)
        hosts = None if limit is None else inventory.stores.keys()
        return list(read_rollouts(inventory.logs().read(), hosts))

    def history(self, *, at: str | datetime.date | None = None, limit: str | None = None) -> list[Period]:
        """Show which device ran what, and when."""
        span = None if at is None else span_of(at)
        inventory = self._read_inventory(limit)
        return read_history(span, inventory.fleet(), inventory.logs().read())

    def report(
        self, output: StrPath = DEFAULT_REPORT, *, limit: str | None = None, title: str = DEFAULT_TITLE
    ) -> list[Path]:
        """Write the facts as a page, as CSV and as JSON."""
        return write_report(self.status(limit=limit), self.directory / output, title)

    def merge(self, *sources: StrPath, limit: str | None = None) -> Merged:
        """Take in the facts and the log entries of jobs that ran elsewhere."""
        jobs = [job for source in sources for job in read_jobs(self.directory / source)]
        return merge_jobs(jobs, self._read_inventory(limit))

    def _selection(self, limit: str | None) -> list[str]:
        if limit is not None and not limit.strip():  # to Ansible, that is every host
            raise FleetError("The limit is empty. Name hosts or groups, or leave it out to take all.", Cause.USAGE)
        arguments = [f"--inventory={source}" for source in self._inventory]
        if limit:
            arguments.append(f"--limit={limit}")
        return arguments

    def _read_inventory(self, limit: str | None) -> Inventory:
        return read_inventory(self.directory, self._selection(limit), self._access)

    def _arguments(self, playbook: str, options: RunOptions, **variables: Any) -> list[str]:
        # A misspelt limit or check must not become a run on the whole fleet.
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword arguments: {', '.join(sorted(unknown))}")
        arguments = [f"edgefleet.jetson.{playbook}", *self._selection(options.get("limit"))]
        arguments += [f"--extra-vars={text}" for text in _extra_vars(options.get("extra_vars", ()))]
        arguments += [f"--extra-vars={json.dumps({name: value})}" for name, value in variables.items() if value]
        if options.get("check"):
            arguments.append("--check")
        return [*arguments, *options.get("arguments", ())]

    def _run(self, playbook: str, options: RunOptions, **variables: Any) -> RunResult:
        arguments = self._arguments(playbook, options, **variables)
        with tethered() as tether:
            return run_playbook(self.directory, arguments, self._access, options.get("on_event"), {}, tether)

    def _roll_out(self, playbook: str, given: RolloutOptions, **variables: Any) -> RunResult:
        options = given.copy()
        until_done = options.pop("until_done", False)
        time_limit = options.pop("time_limit", None)
        if options.get("check") and until_done:
            raise FleetError("--check changes nothing, so it cannot go on --until-done. Leave one out.", Cause.USAGE)
        if time_limit is not None and not until_done:
            raise FleetError("--for limits --until-done. Give both.", Cause.USAGE)
        if not until_done:
            return self._run(playbook, options, **variables)
        seconds = seconds_of(time_limit)
        on_event = options.get("on_event")

        def play(environment: Mapping[str, str], is_first: bool) -> RunResult:
            # The run knows its hosts by then, and a limit such as trt_stale may no longer match them.
            in_round: RolloutOptions = options if is_first else {**options, "limit": None}
            arguments = self._arguments(playbook, in_round, **variables)
            return run_playbook(self.directory, arguments, self._access, on_event, environment, tether)

        with tethered() as tether:
            return in_rounds(play, tether.directory / "ledger", seconds, on_event or (lambda event: None))
