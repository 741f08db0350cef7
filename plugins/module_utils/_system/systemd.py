# GNU General Public License v3.0+ (see COPYING)
"""Unit files and services."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Collection, Mapping, NamedTuple, Sequence

from .._errors import Cause
from .files import read_text, write_file
from .process import run, run_checked
from .search_paths import works_in_a_unit

_UNITS = Path("/etc/systemd/system")
_SERVICE_SECONDS = 600
# A unit is activating while it loads, and while it waits to be restarted.
_RUNNING = ("active", "activating", "reloading")
# A shell or a container exits with this status when it is stopped, which leaves its unit failed.
_ENDED_BY_SIGTERM = "143"
# To start these would also start every enabled unit that was stopped on purpose.
_BOOT_TARGETS = {"multi-user.target", "graphical.target"}
_RESULTS_OF_A_STOP = ("exit-code", "signal", "core-dump", "timeout")
_PROPERTIES = (
    "ActiveState",
    "Result",
    "NRestarts",
    "Type",
    "RemainAfterExit",
    "ExecMainStatus",
    "ExecMainStartTimestampMonotonic",
    "ExecMainExitTimestampMonotonic",
    "ActiveExitTimestampMonotonic",
)


class Unit(NamedTuple):
    is_down: bool = False  # after a crash: for good, or until systemd restarts it
    is_stopped: bool = False
    crashes: int = 0  # since somebody last started it, or the boot
    ending: str = ""


def is_usable() -> bool:
    return works_in_a_unit()


def _system_state() -> str:
    return run(["systemctl", "is-system-running"]).output.strip()


def is_shutting_down() -> bool:
    return _system_state() == "stopping"


def is_starting() -> bool:
    return _system_state() in ("initializing", "starting")


def command_line(argv: Sequence[str]) -> str:
    """Quote for ExecStart=, where % and $ have a meaning too."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%", "$": "$$"})
    return " ".join(f'"{word.translate(escapes)}"' for word in argv)


def unit_text(name: str) -> str | None:
    return read_text(_UNITS / name)


def is_enabled(name: str) -> bool:
    target = "timers" if name.endswith(".timer") else "multi-user"
    return (_UNITS / f"{target}.target.wants" / name).is_symlink()


def is_installed(name: str, text: str) -> bool:
    return unit_text(name) == text and is_enabled(name)


def _units_in(properties: str, names: Collection[str]) -> set[str]:
    done = run(["systemctl", "show", f"--property={properties}", "--value", *sorted(names)])
    if done.status:
        return set()
    return {word for word in done.output.split() if re.fullmatch(r"\w[\w:.@-]*", word)}


def ordered_after(names: Collection[str]) -> set[str]:
    """The units that wait for one of these, whichever of the two says so."""
    return _units_in("Before", names)


def running_dependents(names: Collection[str]) -> set[str]:
    """The units that stop when one of these does. Starting it again does not bring them back."""
    dependents: set[str] = set()
    reached = set(names)
    while reached:
        reached = _units_in("RequiredBy,BoundBy,ConsistsOf", reached) - dependents
        dependents |= reached
    return set(filter(is_running, dependents - _BOOT_TARGETS))


def precedes(name: str, others: Collection[str], *, ignoring: str) -> bool:
    """Whether the unit is one of ``others``, or must start before one, through any chain but that of ``ignoring``."""
    seen = {ignoring}
    reached = {name}
    while reached and reached.isdisjoint(others):
        seen |= reached
        reached = ordered_after(reached) - seen
    return bool(reached)


def write_unit(name: str, text: str) -> None:
    write_file(_UNITS / name, [text.encode()])
    run_checked(["systemctl", "daemon-reload"])


def install(name: str, text: str) -> None:
    if not is_installed(name, text):
        write_unit(name, text)
        run_checked(["systemctl", "enable", name])
        os.sync()


def uninstall(name: str) -> None:
    if unit_text(name) is not None:
        run_checked(["systemctl", "disable", name])
        (_UNITS / name).unlink()
        run_checked(["systemctl", "daemon-reload"])


def _state(name: str) -> dict[str, str]:
    shown = run(["systemctl", "show", f"--property={','.join(_PROPERTIES)}", name]).output
    return dict(re.findall(r"^(\w+)=(.*)$", shown, re.MULTILINE))


def is_running(name: str) -> bool:
    return _state(name).get("ActiveState") in _RUNNING


def _number(state: Mapping[str, str], name: str) -> int:
    return int(state[name]) if state.get(name, "").isdecimal() else 0


def _failed_by_a_stop(state: Mapping[str, str]) -> bool:
    """A program may end badly when it is stopped. Its unit then leaves `active` before it has ended, not after."""
    if state.get("Result") not in _RESULTS_OF_A_STOP:
        return False
    started = _number(state, "ExecMainStartTimestampMonotonic")
    left_active = _number(state, "ActiveExitTimestampMonotonic")
    ended = _number(state, "ExecMainExitTimestampMonotonic")
    has_ended_well = state.get("ExecMainStatus") in ("0", _ENDED_BY_SIGTERM)
    return 0 < started <= left_active and (left_active < ended or has_ended_well)


def unit(name: str) -> Unit:
    state = _state(name)
    active = state.get("ActiveState")
    result = state.get("Result", "success")
    awaits_restart = active == "activating" and result != "success"
    is_down = awaits_restart or (active == "failed" and not _failed_by_a_stop(state))
    ends_by_itself = state.get("Type") == "oneshot" and state.get("RemainAfterExit") != "yes"
    restarts = _number(state, "NRestarts")
    return Unit(
        is_down=is_down,
        is_stopped=not (is_down or active in _RUNNING or ends_by_itself),
        crashes=restarts + 1 if is_down else restarts,
        ending=f"{result}, status {state.get('ExecMainStatus')}",
    )


def control(verb: str, names: Sequence[str], *, wait: bool = True) -> None:
    if not names:
        return
    if verb != "stop":  # at its start limit, a unit refuses a manual start too
        run(["systemctl", "reset-failed", *names])
    flags = [] if wait else ["--no-block"]
    run_checked(["systemctl", verb, *flags, *names], cause=Cause.SERVICE, timeout=_SERVICE_SECONDS)
