"""Ask Ansible which hosts there are, and where their facts are kept."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import (
    DETAIL,
    DIRECTORIES_VARIABLE,
    DIRECTORY_VARIABLE,
    Detail,
    FactsStore,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import (
    LogDirectories,
    log_directory_beside,
)

from .access import Access
from .events import clean
from .programs import ansible_environment, ansible_program
from .results import AnsibleFailed


class Inventory(NamedTuple):
    stores: dict[str, FactsStore]  # by host
    with_models: set[str]
    directories: set[Path]  # of the facts

    def fleet(self) -> dict[str, FactsStore]:
        """Only the hosts that have models or facts. An inventory may have others, such as a database server."""
        return {host: store for host, store in self.stores.items() if host in self.with_models or store.has(host)}

    def logs(self) -> LogDirectories:
        return LogDirectories(map(log_directory_beside, self.directories))

    def departed(self) -> list[tuple[FactsStore, str]]:
        stores = map(FactsStore, sorted(self.directories))
        return [(store, host) for store in stores for host in store.hosts() if host not in self.stores]


def _list(
    directory: Path, selection: Sequence[str], access: Access, settings: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    # What it displays instead has every vaulted value masked from ansible-core 2.22 on, in names and numbers too.
    command = [ansible_program("ansible-inventory"), "--list", "--output=/dev/stdout", *selection]
    command += [f"--vault-id={vault_id}" for vault_id in access.vault_ids]
    with contextlib.ExitStack() as opened:
        pipes = []
        for label, password in access.vault_passwords.items():
            reading, writing = os.pipe()
            opened.callback(os.close, reading)
            with open(writing, "w") as pipe:
                pipe.write(password)
            pipes.append(reading)
            command.append(f"--vault-id={label}@/dev/fd/{reading}")
        return subprocess.run(
            command,
            cwd=directory,
            env={
                **os.environ,
                "ANSIBLE_ASK_VAULT_PASS": "false",
                "ANSIBLE_INVENTORY_EXPORT": "false",
                **ansible_environment(),
                **settings,
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            pass_fds=pipes,
        )


def _list_quickly(
    directory: Path, selection: Sequence[str], access: Access, settings: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """Without the facts, unless a later source may have needed them: it has failed, or a group of -l is missing."""
    is_limited = any(argument.startswith("--limit") for argument in selection)
    quick = {DETAIL: Detail.GROUPS if is_limited else Detail.DIRECTORIES, "ANSIBLE_HOST_PATTERN_MISMATCH": "error"}
    listed = _list(directory, selection, access, {**settings, **quick})
    return _list(directory, selection, access, settings) if listed.returncode else listed


def _untagged(mapping: dict[str, Any]) -> Any:
    return mapping.get("__ansible_unsafe", mapping)


def read_inventory(directory: Path, selection: Sequence[str], access: Access, *, whole: bool = False) -> Inventory:
    """With ``whole``, a source that cannot be read is an error, whatever ansible.cfg says."""
    settings = {"ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true"} if whole else {}
    listed = _list_quickly(directory, selection, access, settings)
    complaints = clean(listed.stderr)
    if listed.returncode:
        raise AnsibleFailed(complaints, listed.returncode)
    # With verbosity in ansible.cfg, other lines come first.
    groups = json.loads(listed.stdout[listed.stdout.find("\n{\n") + 1 :], object_hook=_untagged)
    variables = groups.pop("_meta")["hostvars"]
    hosts = sorted({host for group in groups.values() for host in group.get("hosts", [])})
    if not hosts:
        advice = "No host matched. Add your devices to the inventory, or name it with -i, and check -l."
        raise FleetError(f"{advice}\n{complaints}".strip(), Cause.INVENTORY)
    try:
        places = {host: variables[host][DIRECTORY_VARIABLE] for host in hosts}
    except KeyError:
        raise FleetError(
            "The inventory has no build_facts source, so it keeps no facts. Add a file zz-build_facts.yml to the "
            "inventory's directory, with the line: plugin: edgefleet.jetson.build_facts",
            Cause.INVENTORY,
        ) from None
    stores = {place: FactsStore(directory / place) for place in set(places.values())}
    with_models = {host for host in hosts if variables[host].get("trt_engines_models")}
    directories = {place for host in hosts for place in variables[host].get(DIRECTORIES_VARIABLE, [])}
    return Inventory(
        {host: stores[place] for host, place in places.items()},
        with_models,
        {directory / place for place in directories},
    )
