"""systemctl, with reboot, poweroff and shutdown."""

from __future__ import annotations

import os
import sys

from . import arguments, unit_files
from .bus import request
from .unit_files import CONFIG

OPTIONS = "now no-block quiet|q property|p= value no-pager no-ask-password full|l system"
JOBS = ("start", "stop", "restart", "try-restart")


def unit_name(word: str) -> str:
    return word if word.endswith((".service", ".target", ".timer", ".socket")) else f"{word}.service"


def _ask(what: str, verb: str, *args: object) -> int:
    error = request(verb, *args).get("error")
    if not error:
        return 0
    print(error if error.startswith("Job") else f"Failed to {what}: {error}", file=sys.stderr)
    return 5 if error.endswith(("not found.", "not loaded.")) else 1


def _file_state(unit: str) -> str:
    path = unit_files.find(unit)
    if path is None:
        return ""
    if os.path.realpath(path) == os.devnull:
        return "masked"
    if unit_files.links(unit):
        return "enabled"
    return "disabled" if _install_links(unit, path) else "static"


def _install_links(unit: str, path: str) -> list[str]:
    try:
        definition = unit_files.load(unit, path)
    except unit_files.BadUnit as error:
        raise SystemExit(f"Unit {unit} has a bad unit file setting: {error}") from None
    folders = [f"{target}.wants" for target in definition.words("WantedBy")]
    folders += [f"{target}.requires" for target in definition.words("RequiredBy")]
    return [f"{CONFIG}/{folder}/{unit}" for folder in folders]


def _install(verb: str, unit: str, options: dict[str, list[str]]) -> int:
    path = unit_files.find(unit)
    if os.geteuid():
        raise SystemExit(f"Failed to {verb} unit: Interactive authentication required.")
    if path is None:
        raise SystemExit(f"Failed to {verb} unit: Unit file {unit} does not exist.")
    if verb == "enable" and _file_state(unit) == "masked":
        raise SystemExit(f"Failed to enable unit: Unit file {path} is masked.")
    notes = []
    for link in unit_files.links(unit) if verb == "disable" else _install_links(unit, path):
        if verb == "disable":
            os.unlink(link)
            notes.append(f"Removed {link}.")
        elif not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(path, link)
            notes.append(f"Created symlink {link} -> {path}.")
    if notes and "quiet" not in options:
        print("\n".join(notes), file=sys.stderr)
    request("daemon-reload")
    return _act("start" if verb == "enable" else "stop", unit, options) if "now" in options else 0


def _act(verb: str, unit: str, options: dict[str, list[str]]) -> int:
    if verb in JOBS:
        return _ask(f"{verb} {unit}", verb, unit, "no-block" not in options)
    if verb in ("enable", "disable"):
        return _install(verb, unit, options)
    if verb == "reset-failed":
        return min(1, _ask(f"reset failed state of unit {unit}", verb, unit))
    facts = {**request("show", unit), "UnitFileState": _file_state(unit)}
    active = facts["ActiveState"]
    if verb == "show":
        wanted = [name for names in options.get("property", []) for name in names.split(",")] or list(facts)
        lines = [facts[name] if "value" in options else f"{name}={facts[name]}" for name in facts if name in wanted]
        text, status = "\n".join(lines), 0
    elif verb == "status":
        text = f"* {unit} - {facts['Description']}\n     Active: {active} ({facts['SubState']})"
        status = 4 if facts["LoadState"] == "not-found" else 0 if active == "active" else 3
    elif verb == "is-active":
        text, status = active, 0 if active == "active" else 3
    elif verb == "is-failed":
        text, status = active, int(active != "failed")
    elif verb == "is-enabled":
        if not facts["UnitFileState"]:
            raise SystemExit(f"Failed to get unit file state for {unit}: No such file or directory")
        text, status = facts["UnitFileState"], int(facts["UnitFileState"] not in ("enabled", "static"))
    else:
        raise SystemExit(f"Unknown command verb {verb}.")
    if "quiet" not in options:
        print(text)
    return status


def main(args: list[str]) -> int:
    options, operands = arguments.parse("systemctl", args, OPTIONS)
    verb, *units = operands or ["list-units"]
    if verb in ("daemon-reload", "reboot", "poweroff", "reset-failed") and not units:
        return _ask(verb, verb)
    if verb == "is-system-running":
        print(system := request("system-state")["state"])
        return int(system != "running")
    if not units:
        raise SystemExit("Too few arguments.")
    statuses = [_act(verb, unit_name(unit), options) for unit in units]
    return min(statuses) if verb.startswith("is-") else max(statuses)


def reboot(args: list[str]) -> int:
    arguments.parse("reboot", args, "")
    return _ask("reboot", "reboot")


def poweroff(args: list[str]) -> int:
    arguments.parse("poweroff", args, "")
    return _ask("power off", "poweroff")


def shutdown(args: list[str]) -> int:
    options, operands = arguments.parse("shutdown", args, "reboot|r poweroff|h|P")
    if operands[:1] not in (["now"], ["0"], ["+0"]):
        raise SystemExit("shutdown: a virtual device can only shut down now")
    return reboot([]) if "reboot" in options else poweroff([])
