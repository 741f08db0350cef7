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


def ask_for_access(options: argparse.Namespace, *, connects: bool) -> Access:
    from ansible.errors import AnsibleError

    try:
        from ansible import constants  # reads ansible.cfg
    except AnsibleError as error:
        raise FleetError(str(error), Cause.ANSIBLE) from None

    connection = become = None
    if connects and (options.ask_pass or constants.DEFAULT_ASK_PASS):
        connection = _ask("SSH password")
    if connects and options.become_password_file == "-":
        become = sys.stdin.read().rstrip("\r\n")
    elif (
        connects and not options.become_password_file and (options.ask_become_pass or constants.DEFAULT_BECOME_ASK_PASS)
    ):
        become = _ask("BECOME password")

    def is_prompt(vault_id: str) -> bool:
        return vault_id.split("@", 1)[-1] == "prompt"

    asked = ["prompt"] if options.ask_vault_pass or constants.DEFAULT_ASK_VAULT_PASS else []
    prompted = filter(is_prompt, [*constants.DEFAULT_VAULT_IDENTITY_LIST, *options.vault_id, *asked])
    labels = dict.fromkeys(each.rpartition("@")[0] or "default" for each in prompted)
    return Access(
        become_password=become,
        connection_password=connection,
        vault_passwords={label: _ask(f"Vault password ({label})") for label in labels},
        vault_ids=[each for each in options.vault_id if not is_prompt(each)],
    )
