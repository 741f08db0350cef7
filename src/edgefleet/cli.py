"""The `edgefleet` command."""

from __future__ import annotations

import argparse
import dataclasses
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import shtab
from ansible_collections.edgefleet.jetson.plugins.module_utils import _errors
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import printable

from . import printing
from .arguments import HANDED_ON, PLAYBOOK_COMMANDS, PROJECT_COMMANDS, build_parser
from .finding import enter_project
from .logs import explain
from .project import DEFAULT_REPORT, Project
from .prompts import ask_for_access
from .report.exports import as_document
from .results import AnsibleFailed
from .scaffold import init
from .watching import watching

_BAD_USAGE = 2  # as argparse
_INTERRUPTED = 99  # as Ansible
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # at Python's 700, a large fleet's rows are searched for cycles over and over
_AFTER_INTERRUPTION = "Interrupted. A build that has started goes on by itself, and the next run picks it up."
_AFTER_INIT = (
    "Next: add your devices to inventory/00-hosts.yml and your models to inventory/group_vars/orin_fleet.yml,",
    "check them with `edgefleet validate`, and set the devices up with `edgefleet provision`.",
    "Each later change goes out with `edgefleet rebuild`, or: ansible-playbook rebuild_engines.yml -l orin_fleet",
)
# These options are keywords of the Project's method that has the command's name.
_KEYWORDS = ("stage", "to", "jetpack", "until_done", "time_limit", "model", "variants")


def _tell(options: argparse.Namespace, result: Any, lines: Sequence[str]) -> None:
    if options.json:
        printing.print_json(result)
    else:
        printing.print_lines(lines)


def _project(options: argparse.Namespace) -> Project:
    access = ask_for_access(options, connects=options.command in PLAYBOOK_COMMANDS)
    return Project(inventory=options.inventory, access=access)


def _ansible_arguments(options: argparse.Namespace) -> list[str]:
    arguments = [f"{name}={value}" for name in HANDED_ON if (value := getattr(options, name)) is not None]
    arguments += ["-v"] * (options.verbose - 1)
    if options.become_password_file not in (None, "-"):
        arguments.append(f"--become-password-file={options.become_password_file}")
    return arguments


def _playbook(options: argparse.Namespace) -> int:
    if "to" in options and len(dict(options.to)) < len(set(options.to)):
        raise FleetError("--to gives two versions of one model. Keep one.", Cause.USAGE)
    keywords = {name: getattr(options, name) for name in _KEYWORDS if name in options}
    run = getattr(_project(options), options.command)
    with watching(sys.stderr if options.json else sys.stdout, verbose=options.verbose > 0) as show:
        result = run(
            limit=options.limit,
            extra_vars=options.extra_vars,
            check=options.check,
            arguments=_ansible_arguments(options),
            on_event=show,
            **keywords,
        )
    _tell(options, dataclasses.asdict(result), result.summary)
    return int(result.exit_status)


def _status(options: argparse.Namespace) -> int:
    if options.json and options.format not in (None, "json"):
        raise FleetError(f"--json and --format {options.format} ask for two formats. Keep one.", Cause.USAGE)
    if options.format == "prometheus":
        sys.stdout.buffer.write(_project(options).metrics(limit=options.limit).encode(errors="replace"))
    elif options.json or options.format == "json":
        printing.print_json(as_document(_project(options).status(limit=options.limit)))
    else:
        printing.print_status(_project(options).status(limit=options.limit))
    return 0


def _prune(options: argparse.Namespace) -> int:
    project = _project(options)
    hosts = project.prune(check=options.check)
    store = project.prune_store(check=options.check)
    done = "Would drop" if options.check else "Dropped"
    lines = [f"{done} the facts of {host}" for host in hosts]
    lines = lines or ["Every host that has facts is in the inventory."]
    if store is None:
        _tell(options, {"hosts": hosts}, lines)
        return 0
    _tell(options, {"hosts": hosts, "store": store.summary}, [*lines, *store.summary])
    return store.exit_status


def _log(options: argparse.Namespace) -> int:
    rollouts = _project(options).log(limit=options.limit)
    if options.json:
        printing.print_json(list(map(dataclasses.asdict, rollouts)))
    else:
        printing.print_rollouts(rollouts)
    return 0


def _history(options: argparse.Namespace) -> int:
    periods = _project(options).history(at=options.at, limit=options.limit)
    if options.json:
        printing.print_json(list(map(dataclasses.asdict, periods)))
    else:
        printing.print_history(periods)
    return 0


def _report(options: argparse.Namespace) -> int:
    written = _project(options).report(options.output or DEFAULT_REPORT, limit=options.limit, title=options.title)
    files = [str(path) for path in written]
    _tell(options, {"files": files}, files)
    return 0


def _merge(options: argparse.Namespace) -> int:
    merged = _project(options).merge(*options.sources, limit=options.limit)
    _tell(options, dataclasses.asdict(merged), printing.merge_lines(merged))
    return 1 if merged.refused or merged.log_refused else 0


def _explain(options: argparse.Namespace) -> int:
    report = explain(sys.stdin.buffer if options.log == "-" else options.log, exit_status=options.rc)
    _tell(options, dataclasses.asdict(report), printing.log_lines(report))
    return 0


def _init(options: argparse.Namespace) -> int:
    files = [str(path) for path in init(options.directory)]
    _tell(options, {"files": files}, [*files, "", *_AFTER_INIT])
    return 0


def _completion(options: argparse.Namespace) -> int:
    print(shtab.complete(build_parser(), options.shell))
    return 0


_COMMANDS: dict[str, Callable[[argparse.Namespace], int]] = {
    **dict.fromkeys(PLAYBOOK_COMMANDS, _playbook),
    "status": _status,
    "log": _log,
    "history": _history,
    "report": _report,
    "merge": _merge,
    "prune": _prune,
    "explain": _explain,
    "init": _init,
    "completion": _completion,
}


def _fail(options: argparse.Namespace, error: FleetError, status: int) -> int:
    print(printable(f"edgefleet: {error.message}"), file=sys.stderr)
    if "json" in options and options.json:
        printing.print_json({"ok": False, "exit_status": status, "error": error.to_json()})
    return status


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    arguments = sys.argv[1:] if argv is None else argv
    if not arguments:
        parser.print_help(sys.stderr)
        return _BAD_USAGE
    options = parser.parse_args(arguments)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Ansible has a terminal of its own, so it would outlive this process. Under nohup, SIGHUP stays ignored.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        if options.command in PROJECT_COMMANDS:
            enter_project(options)
        status = _COMMANDS[options.command](options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        message = _AFTER_INTERRUPTION if options.command in PLAYBOOK_COMMANDS else "Interrupted."
        return _fail(options, FleetError(message, Cause.INTERRUPTED), _INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains as it exits
        return 128 + signal.SIGPIPE
    except (FleetError, OSError) as error:
        status = error.exit_status if isinstance(error, AnsibleFailed) else 1
        return _fail(options, _errors.explain(error), status)
    return status
