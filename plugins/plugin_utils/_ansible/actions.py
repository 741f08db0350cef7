# GNU General Public License v3.0+ (see COPYING)
"""What the actions share."""

from __future__ import annotations

import base64
import datetime
import functools
import json
import os
import urllib.parse
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ...module_utils._contract.codec import encode
from ...module_utils._contract.history import Rejection
from ...module_utils._contract.order import Action
from ...module_utils._contract.report import Outcome
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.files import make_directory, write_file
from .._declaration.host import Declaration, read_declaration
from .._declaration.values import Mistakes, Reader, mapping_or_text
from .._declaration.variables import VARIABLES, misspellings, named_overrides, plain, read_options
from .._facts.recalling import recall
from .._facts.store import DIRECTORIES_VARIABLE, DIRECTORY_VARIABLE, FORMER_VARIABLE
from .._plan.records import INSTALLING, HostRecord, Operation, Reach
from .._delivery.progress import AS_JSON, Progress, printable
from .executor import Executor, Turn
from .internals import AnsibleAction
from .ledger import Ledger

_ACTIONS = {Operation.ROLLBACK: Action.ROLLBACK, Operation.ACTIVATE: Action.ACTIVATE}
# The playbook, and the variables that it needs.
_UPGRADES = {
    Operation.UPGRADE: ("upgrade_tensorrt", ("tensorrt_version",)),
    Operation.JETPACK: ("upgrade_jetpack", ("rollout_jetpack_tasks", "rollout_jetpack_l4t")),
}


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds")


class DeviceAction(AnsibleAction):
    wave: int | None = None

    def progress(self, model: str | None, phase: str, seconds: float = 0) -> None:
        wave = None if self.wave is None else f"wave {self.wave}" if self.wave else "canary"
        event = Progress(self.host, wave, model, " ".join(printable(phase).split()), int(seconds))
        Display().display(json.dumps({AS_JSON: event}) if AS_JSON in os.environ else event.line())

    def options(self, given: Mapping[str, Any], stand_for: Mapping[str, str], **own: Reader) -> dict[str, Any]:
        mistakes = Mistakes()
        options = read_options(given, stand_for, mistakes, **own)
        mistakes.raise_any()
        return options

    def rtx_python(self, declared: str | None) -> str | None:
        """Where the device is the controller, TensorRT-RTX is likeliest to be in Ansible's own environment."""
        return declared or (plain(self.task_vars.get("ansible_playbook_python")) if self.is_local else None)

    def new_record(self) -> HostRecord:
        own, former = (plain(self.task_vars.get(name)) for name in (DIRECTORY_VARIABLE, FORMER_VARIABLE))
        return HostRecord(
            self.host, self.play_hosts().index(self.host), facts_directory=own, former_facts_directory=former
        )

    def recall(self, surveyed: Collection[str]) -> tuple[dict[str, list[Rejection]], dict[str, Reach]]:
        """Of the inventory's other hosts."""
        others = sorted(set(plain(self.task_vars["groups"]["all"])) - set(surveyed))
        return recall(plain(self.task_vars.get(DIRECTORIES_VARIABLE, [])), others)

    def keep_archive(self, directory: str, suffix: str, fetch: Callable[[], str]) -> str:
        """``fetch`` gives base64. Returns the path, at which check mode writes nothing."""
        path = Path(directory).expanduser().absolute() / f"{urllib.parse.quote(self.host, safe='')}{suffix}.tar.gz"
        if not self.check_mode:
            write_file(make_directory(path.parent) / path.name, [base64.b64decode(fetch())])
            self.progress(None, f"wrote {path}")
        return str(path)

    def play_hosts(self) -> list[str]:
        return list(plain(self.task_vars["ansible_play_hosts_all"]))

    def conclude(self, record: HostRecord, outcome: Outcome, *, changed: bool) -> dict[str, Any]:
        """Write the facts, and give the task's result."""
        record.take_outcome(outcome)
        record.changed = changed and not outcome.failure
        Ledger().facts(record).report(record, outcome.survey)
        failure = {"failed": True, "msg": str(record.failure), "cause": str(record.cause)} if record.failure else {}
        told = {name: getattr(record, name) for name in ("changed", "built", "degraded", "warnings")}
        return {**failure, **told, "job": None, "engines": encode(outcome.survey.engines) if outcome.survey else {}}


class RolloutAction(DeviceAction):
    """One step of the collection's playbooks."""

    lost_as = "failed"  # a lost host must be recorded, and Ansible runs no rescue for one that is unreachable
    ledger = Ledger()

    def variables(self, host: str, names: Iterable[str] = VARIABLES) -> dict[str, Any]:
        source = self._source(host)
        try:
            return {
                name: plain(self.render(source[name]) if host == self.host else source[name])
                for name in names
                if name in source
            }
        except AnsibleError as error:
            raise FleetError(" ".join(str(error).split()), Cause.DECLARATION) from None

    def _source(self, host: str) -> Mapping[str, Any]:
        return self.task_vars if host == self.host else self.task_vars["hostvars"][host]

    def group(self, host: str, variable: str | None) -> str | None:
        value = self.variables(host, [variable]).get(variable) if variable else None
        if variable and (value in (None, "") or isinstance(value, list | dict)):
            told = f"rollout_group_by names {variable}, and this host has no single value for that. Give it one."
            raise FleetError(told, Cause.DECLARATION)
        return str(value).strip().lower() if variable else None

    def declaration(self, operation: Operation, host: str) -> Declaration:
        mistakes = Mistakes()
        mistakes.found += misspellings(self._source(host))
        with mistakes.at():
            given = self.variables(host)
            playbook, needed = _UPGRADES.get(operation, ("", ()))
            if playbook and (not all(map(given.get, needed)) or given.get("trt_engines_only")):
                mistakes.add("", f"{playbook} needs {' and '.join(needed)}, and all models: unset trt_engines_only.")
            if operation != Operation.JETPACK:
                given.pop("rollout_jetpack_tasks", None)
            given["trt_engines_rtx_python"] = self.rtx_python(given.get("trt_engines_rtx_python"))
            named = mapping_or_text(given.get("trt_engines_named_overrides") or {})
            given["trt_engines_named_overrides"] = named | self.variables(host, named_overrides(self._source(host)))
            if operation == Operation.AUDIT:
                given["trt_engines_deep_check"] = True
            # A rollback must work even when the models are what is broken.
            declaration = read_declaration(
                given,
                with_models=operation not in (Operation.ROLLBACK, Operation.DOCTOR, Operation.UNINSTALL),
                with_source=operation in INSTALLING,
                downloads=operation != Operation.VALIDATE,
            )
            if playbook and declaration.job.action == Action.STAGE:
                mistakes.add(
                    "", "an upgrade cannot be staged: the live engines would not load. Unset trt_engines_stage."
                )
            self.group(host, declaration.rollout_group_by)
        mistakes.raise_any()
        return declaration.with_job(action=_ACTIONS.get(operation, declaration.job.action))

    def tell(self, line: str) -> None:
        self.progress(None, line)

    def resume(self) -> tuple[HostRecord, Turn, Executor]:
        """This host, where the last step left it."""
        record, turn = self.ledger.record(self.host), self.ledger.turn(self.host)
        self.wave = record.wave
        slot = functools.partial(self.ledger.transfers.slot, self.ledger.run().policy.max_transfers, self.tell)
        return record, turn, Executor(self, turn.declaration, slot)
