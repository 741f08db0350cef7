"""Passwords, and how they reach Ansible without touching a disk or a command line."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

_END_OF_INPUT = "\x04"


@dataclass(frozen=True, kw_only=True)
class Access:
    become_password: str | None = field(default=None, repr=False)
    connection_password: str | None = field(default=None, repr=False)
    vault_passwords: Mapping[str, str] = field(default_factory=dict, repr=False)  # by vault id, such as "default"
    vault_ids: Sequence[str] = ()  # as --vault-id: a file or a script, or LABEL@ either

    def __post_init__(self) -> None:
        passwords = (self.become_password, self.connection_password, *self.vault_passwords.values())
        if any(re.search(r"[\x00-\x1f\x7f]", password or "") for password in passwords):
            raise FleetError("A password has a line break or a control character. Give the bare password.", Cause.USAGE)

    def playbook_arguments(self) -> list[str]:
        arguments = []
        if self.become_password is not None:
            arguments.append("--ask-become-pass")
        if self.connection_password is not None:
            arguments.append("--ask-pass")
        arguments += [f"--vault-id={vault_id}" for vault_id in self.vault_ids]
        arguments += [f"--vault-id={label}@prompt" for label in self.vault_passwords]
        return arguments

    def answers(self) -> dict[str, str]:
        """By the pattern of each prompt. Nobody sees Ansible's terminal, so one with no answer would wait for ever."""
        passwords = {r"BECOME password.*": self.become_password, r"SSH password": self.connection_password}
        for label, password in self.vault_passwords.items():
            passwords[rf"Vault password \({re.escape(label)}\)"] = password
        passwords[r"Vault password"] = self.vault_passwords.get("default")
        return {
            **{rf"^{prompt}: \Z": password for prompt, password in passwords.items() if password is not None},
            r"^(BECOME|SSH|Vault) password.*: \Z": _END_OF_INPUT,
            r"Enter passphrase for .*: \Z": "",
            r"continue connecting \(yes/no.*\? \Z": "no",
        }
