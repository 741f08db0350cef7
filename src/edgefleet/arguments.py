"""The command line's grammar."""

from __future__ import annotations

import argparse
import importlib.metadata
import re
from collections.abc import Mapping
from typing import Any

import shtab

from .report.files import DEFAULT_TITLE

# Each command's purpose, under the job that it belongs to.
_JOBS = {
    "Set up": {
        "init": "Write a starter project.",
        "doctor": "Test a first board, and write an archive to post.",
        "provision": "Take devices from freshly flashed to live engines.",
        "enroll": "Let devices pull their orders from a store, with no SSH.",
        "completion": "Print the script that completes these commands in a shell.",
    },
    "Prepare a release": {
        "validate": "Check the declarations, with no device.",
        "compare": "Build one model in several ways: score, latency, size, energy.",
        "plan": "Say what a rebuild would do.",
    },
    "Release": {
        "rebuild": "Build what is stale and switch to it: canaries, then waves.",
        "activate": "Switch to the engines that are staged, with no build.",
        "rollback": "Reject the newest rollout, and go back with no build.",
        "upgrade": "Move to tensorrt_version and rebuild; go back where that fails.",
    },
    "Look at the fleet": {
        "status": "Show what each host runs and should run, with no device.",
        "audit": "Ask the devices, refresh the facts and report drift.",
        "log": "List the rollouts, the newest first.",
        "history": "Show which device ran what, and when.",
        "report": "Write the facts as a page, as CSV and as JSON.",
        "explain": "Say why a trtexec run failed, and what to do.",
    },
    "Tidy up": {
        "merge": "Take in the facts and log entries of jobs that ran elsewhere.",
        "uninstall": "Take the devices that -l names out of service.",
        "prune": "Drop the facts of departed hosts, and unused files of the store.",
    },
}
PLAYBOOK_COMMANDS = (
    "validate",
    "plan",
    "rebuild",
    "activate",
    "provision",
    "upgrade",
    "rollback",
    "audit",
    "compare",
    "doctor",
    "enroll",
    "uninstall",
)
PROJECT_COMMANDS = (*PLAYBOOK_COMMANDS, "status", "log", "history", "report", "merge", "prune")
# Handed to ansible-playbook as they are.
HANDED_ON = {
    "--user": (["-u"], "connect as this user"),
    "--private-key": (["--key-file"], "connect with this key"),
    "--forks": (["-f"], "how many hosts Ansible serves at once"),
}
_NAME_WIDTH = 12


class _MainParser(argparse.ArgumentParser):
    """argparse can list commands only in one block."""

    def format_help(self) -> str:
        lines = [self.format_usage(), "Build TensorRT engines on a fleet of Jetsons, and roll them out."]
        for job, purposes in _JOBS.items():
            lines += ["", f"{job}:"]
            lines += [f"  {name:<{_NAME_WIDTH}}{purpose}" for name, purpose in purposes.items()]
        lines += ["", "`edgefleet COMMAND --help` lists a command's options.", ""]
        return "\n".join(lines)


def _model_and_version(text: str) -> tuple[str, str]:
    model, _, version = map(str.strip, text.partition("="))
    if not (model and version) or re.search("[{}]", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not MODEL=VERSION. `edgefleet history` shows the versions.")
    return model, version


def _add_path(parser: argparse.ArgumentParser, *names: str, **settings: Any) -> None:
    """An argument for which the shell offers the names of files."""
    parser.add_argument(*names, **settings).complete = shtab.FILE  # type: ignore[attr-defined]


def _add_inventory_options(parser: argparse.ArgumentParser) -> None:
    _add_path(
        parser,
        "-i",
        "--inventory",
        action="append",
        default=[],
        help="an inventory source; by default, that of ansible.cfg",
    )
    parser.add_argument(
        "-J", "--ask-vault-pass", "--ask-vault-password", action="store_true", help="ask for the vault password"
    )
    _add_path(
        parser, "--vault-id", action="append", default=[], metavar="[LABEL@]SOURCE", help="a file, a script or 'prompt'"
    )
    _add_path(
        parser,
        "--vault-password-file",
        "--vault-pass-file",
        action="append",
        dest="vault_id",
        metavar="FILE",
        help="read the vault password from this file or script",
    )


def _add_playbook_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-e", "--extra-vars", action="append", default=[], metavar="VARS", help="KEY=VALUE, YAML, JSON or @FILE")
    add("-K", "--ask-become-pass", action="store_true", help="ask for the sudo password")
    add("-k", "--ask-pass", action="store_true", help="ask for the SSH password")
    _add_path(
        parser,
        "--become-password-file",
        "--become-pass-file",
        metavar="FILE",
        help="read the sudo password from this file",
    )
    for name, (aliases, purpose) in HANDED_ON.items():
        action = add(*aliases, name, dest=name, metavar=name[2:].upper(), help=purpose)
        if name == "--private-key":
            action.complete = shtab.FILE  # type: ignore[attr-defined]
    add("-C", "--check", action="store_true", help="change nothing; say what would be done")
    add("-v", "--verbose", action="count", default=0, help="show Ansible's output; each further -v goes to Ansible")


def _add_shared_options(commands: Mapping[str, argparse.ArgumentParser]) -> None:
    for name, parser in commands.items():
        if name != "completion":
            parser.add_argument("--json", action="store_true", help="print the result as JSON")
        if name in PROJECT_COMMANDS:
            _add_inventory_options(parser)
        if name in PROJECT_COMMANDS and name != "prune":
            parser.add_argument("-l", "--limit", metavar="PATTERN", help="only these hosts or groups")
        if name in PLAYBOOK_COMMANDS:
            _add_playbook_options(parser)


def _add_release_options(commands: Mapping[str, argparse.ArgumentParser]) -> None:
    for name in ("plan", "rebuild"):
        commands[name].add_argument("--stage", action="store_true", help="build and prove, and switch nothing")
    for name in ("rebuild", "activate", "upgrade", "rollback"):
        add = commands[name].add_argument
        add("--until-done", action="store_true", help="keep going until no host is offline, busy or pending")
        add("--for", dest="time_limit", metavar="TIME", help="with --until-done, give up after this long, such as 12h")
    commands["upgrade"].add_argument(
        "--jetpack", action="store_true", help="upgrade JetPack instead, by rollout_jetpack_tasks; there is no way back"
    )
    commands["rollback"].add_argument(
        "--to",
        action="append",
        type=_model_and_version,
        default=[],
        metavar="MODEL=VERSION",
        help="go to this kept version instead",
    )
    commands["compare"].add_argument("--model", metavar="NAME", help="needed if the host has several")
    commands["compare"].add_argument(
        "--variant",
        dest="variants",
        action="append",
        default=[],
        metavar="'OPTION=VALUE ...'",
        help="also build with these changes, such as optimization_level=5",
    )


def _add_other_options(commands: Mapping[str, argparse.ArgumentParser]) -> None:
    _add_path(commands["init"], "directory", nargs="?", default=".", help="default: the current directory")
    commands["completion"].add_argument("shell", type=str.lower, choices=["bash", "zsh", "fish"])
    commands["status"].add_argument(
        "--format", type=str.lower, choices=["table", "json", "prometheus"], help="default: table"
    )
    commands["history"].add_argument("--at", metavar="DATE", help="a day or a moment, in UTC unless it has an offset")
    _add_path(commands["report"], "-o", "--output", metavar="DIRECTORY", help="default: report, in the project")
    commands["report"].add_argument("--title", default=DEFAULT_TITLE, help="the page's heading")
    _add_path(commands["explain"], "log", metavar="LOG", help="a file, or - for standard input")
    commands["explain"].add_argument("--rc", type=int, help="the exit status of trtexec, if known")
    _add_path(
        commands["merge"],
        "sources",
        nargs="+",
        metavar="ARTIFACTS",
        help="a directory of ansible-runner's, or a job as JSON",
    )
    commands["prune"].add_argument("-C", "--check", action="store_true", help="change nothing; name the hosts")


def build_parser() -> argparse.ArgumentParser:
    parser = _MainParser(prog="edgefleet")
    parser.add_argument("--version", action="version", version=f"%(prog)s {importlib.metadata.version('edgefleet')}")
    subparsers = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=argparse.ArgumentParser
    )
    commands = {}
    for purposes in _JOBS.values():
        for name, purpose in purposes.items():
            commands[name] = subparsers.add_parser(name, help=purpose, description=purpose)
    _add_shared_options(commands)
    _add_release_options(commands)
    _add_other_options(commands)
    return parser
