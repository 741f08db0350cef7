"""Ask for the passwords that the options, or ansible.cfg, say will be needed."""

from __future__ import annotations

import argparse
import getpass
import sys

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

from .access import Access


def _ask(prompt: str) -> str:
    try:
        return getpass.getpass(f"{prompt}: ")
    except EOFError:
        raise FleetError(f"No {prompt} was given. With no terminal, use a password file.", Cause.USAGE) from None


def _is_prompt(vault_id: str) -> bool:
    return vault_id.split("@", 1)[-1] == "prompt"


def _become_password(options: argparse.Namespace, *, asks_by_default: bool) -> str | None:
    if options.become_password_file == "-":
        return sys.stdin.read().rstrip("\r\n")
    if not options.become_password_file and (options.ask_become_pass or asks_by_default):
        return _ask("BECOME password")
    return None


def ask_for_access(options: argparse.Namespace, *, connects: bool) -> Access:
    from ansible.errors import AnsibleError

    try:
        from ansible import constants  # reads ansible.cfg
    except AnsibleError as error:
        raise FleetError(str(error), Cause.ANSIBLE) from None

    connection_password = None
    become_password = None
    if connects:
        if options.ask_pass or constants.DEFAULT_ASK_PASS:
            connection_password = _ask("SSH password")
        become_password = _become_password(options, asks_by_default=constants.DEFAULT_BECOME_ASK_PASS)

    vault_ids = [*constants.DEFAULT_VAULT_IDENTITY_LIST, *options.vault_id]
    if options.ask_vault_pass or constants.DEFAULT_ASK_VAULT_PASS:
        vault_ids.append("prompt")
    labels = dict.fromkeys(vault_id.rpartition("@")[0] or "default" for vault_id in vault_ids if _is_prompt(vault_id))
    return Access(
        become_password=become_password,
        connection_password=connection_password,
        vault_passwords={label: _ask(f"Vault password ({label})") for label in labels},
        vault_ids=[vault_id for vault_id in options.vault_id if not _is_prompt(vault_id)],
    )
