"""Ask Ansible which hosts there are, and where their facts are kept."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts.store import (
    DIRECTORY_VARIABLE,
    FORMER_VARIABLE,
    FactsStore,
)

from .access import Access
from .events import clean
from .programs import ansible_program
from .results import AnsibleFailed


def _list(directory: Path, selection: Sequence[str], access: Access) -> subprocess.CompletedProcess[str]:
    command = [ansible_program("ansible-inventory"), "--list", *selection]
    command += [f"--vault-id={each}" for each in access.vault_ids]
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
            env={**os.environ, "ANSIBLE_ASK_VAULT_PASS": "false", "ANSIBLE_INVENTORY_EXPORT": "false"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            pass_fds=pipes,
        )


def _untagged(mapping: dict[str, Any]) -> Any:
    return mapping.get("__ansible_unsafe", mapping)


def facts_stores(directory: Path, selection: Sequence[str], access: Access) -> dict[str, FactsStore]:
    """By host."""
    listed = _list(directory, selection, access)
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
        return {
            host: FactsStore(directory / variables[host][DIRECTORY_VARIABLE], variables[host].get(FORMER_VARIABLE))
            for host in hosts
        }
    except KeyError:
        raise FleetError(
            "The inventory has no build_facts source, so it keeps no facts. Add a file zz-build_facts.yml to the "
            "inventory's directory, with the line: plugin: edgefleet.jetson.build_facts",
            Cause.INVENTORY,
        ) from None
