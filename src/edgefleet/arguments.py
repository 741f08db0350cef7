"""The command line's grammar."""

from __future__ import annotations

import argparse
import importlib.metadata
import re

from .project import Project
from .report.files import DEFAULT_TITLE

PLAYBOOK_COMMANDS = (
    *("validate", "plan", "rebuild", "activate", "provision", "upgrade", "rollback", "audit"),
    *("compare", "doctor", "enroll", "uninstall"),
)
_PURPOSES = {"prune": "Drop the facts of the hosts that have left, and the files in the store that no host needs."}
# Handed to ansible-playbook as they are.
HANDED_ON = {
    "--user": (["-u"], "connect as this user"),
    "--private-key": (["--key-file"], "connect with this key"),
    "--forks": (["-f"], "how many hosts Ansible serves at once"),
}


def _target(text: str) -> tuple[str, str]:
    model, _, version = map(str.strip, text.partition("="))
    if not (model and version) or re.search("[{}]", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not MODEL=VERSION. `edgefleet history` shows the versions.")
    return model, version


def _inventory_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-i", "--inventory", action="append", default=[], help="an inventory source; by default, that of ansible.cfg")
    add("-J", "--ask-vault-pass", "--ask-vault-password", action="store_true", help="ask for the vault password")
    add("--vault-id", action="append", default=[], metavar="[LABEL@]SOURCE", help="a file, a script or 'prompt'")
    add(
        "--vault-password-file",
        "--vault-pass-file",
        action="append",
        dest="vault_id",
        metavar="FILE",
        help="read the vault password from this file or script",
    )


def _playbook_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-e", "--extra-vars", action="append", default=[], metavar="VARS", help="KEY=VALUE, YAML, JSON or @FILE")
    add("-K", "--ask-become-pass", action="store_true", help="ask for the sudo password")
    add("-k", "--ask-pass", action="store_true", help="ask for the SSH password")
    add("--become-password-file", "--become-pass-file", metavar="FILE", help="read the sudo password from this file")
    for name, (aliases, purpose) in HANDED_ON.items():
        add(*aliases, name, dest=name, metavar=name[2:].upper(), help=purpose)
    add("-C", "--check", action="store_true", help="change nothing; say what would be done")
    add("-v", "--verbose", action="count", default=0, help="show Ansible's output; each further -v goes to Ansible")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="edgefleet", description="Build and roll out TensorRT engines on Jetsons.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {importlib.metadata.version('edgefleet')}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=purpose, description=purpose)
        subparser.add_argument("--json", action="store_true", help="print the result as JSON")
        return subparser

    command("init", "Write a starter project.").add_argument("directory", nargs="?", default=".")
    of_project = {}
    for name in (*PLAYBOOK_COMMANDS, "status", "log", "history", "report", "merge", "prune"):
        of_project[name] = command(name, _PURPOSES.get(name) or getattr(Project, name).__doc__)
        _inventory_options(of_project[name])
        if name != "prune":
            of_project[name].add_argument("-l", "--limit", metavar="PATTERN", help="only these hosts or groups")
        if name in PLAYBOOK_COMMANDS:
            _playbook_options(of_project[name])
    for name in ("plan", "rebuild"):
        of_project[name].add_argument("--stage", action="store_true", help="build and prove, and switch nothing")
    for name in ("rebuild", "activate", "upgrade", "rollback"):
        add = of_project[name].add_argument
        add("--until-done", action="store_true", help="keep going until no host is offline, busy or pending")
        add("--for", dest="time_limit", metavar="TIME", help="with --until-done, give up after this long, such as 12h")
    add = of_project["compare"].add_argument
    add("--model", metavar="NAME", help="needed if the host has several")
    add(
        "--variant",
        dest="variants",
        action="append",
        default=[],
        metavar="'OPTION=VALUE ...'",
        help="also build with these changes, such as optimization_level=5",
    )
    of_project["status"].add_argument(
        "--format", type=str.lower, choices=["table", "json", "prometheus"], help="default: table"
    )
    of_project["prune"].add_argument("-C", "--check", action="store_true", help="change nothing; name the hosts")
    of_project["upgrade"].add_argument(
        "--jetpack", action="store_true", help="upgrade JetPack instead, by rollout_jetpack_tasks; there is no way back"
    )
    of_project["rollback"].add_argument(
        "--to",
        action="append",
        type=_target,
        default=[],
        metavar="MODEL=VERSION",
        help="go to this kept version instead",
    )
    of_project["history"].add_argument("--at", metavar="DATE", help="a day or a moment, in UTC unless it has an offset")
    of_project["report"].add_argument("-o", "--output", default="report", metavar="DIRECTORY", help="default: report")
    of_project["report"].add_argument("--title", default=DEFAULT_TITLE, help="the page's heading")
    of_project["merge"].add_argument(
        "sources", nargs="+", metavar="ARTIFACTS", help="a directory of ansible-runner's, or a job as JSON"
    )
    explain = command("explain", "Say why a trtexec run failed, and what to do.")
    explain.add_argument("log", metavar="LOG", help="a file, or - for standard input")
    explain.add_argument("--rc", type=int, help="the exit status of trtexec, if known")
    return parser
