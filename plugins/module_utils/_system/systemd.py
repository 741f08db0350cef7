# GNU General Public License v3.0+ (see COPYING)
"""Unit files and services."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Collection, Sequence

from .._errors import Cause
from .files import read_text, write_file
from .process import run, run_checked

_UNITS = Path("/etc/systemd/system")
_SERVICE_SECONDS = 600


def is_usable() -> bool:
    """Whether systemd runs here, and we may give it orders."""
    return os.geteuid() == 0 and os.path.isdir("/run/systemd/system")


def is_shutting_down() -> bool:
    return run(["systemctl", "is-system-running"]).output.strip() == "stopping"


def command_line(argv: Sequence[str]) -> str:
    """Quote for ExecStart=, where % and $ have a meaning too."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "%": "%%", "$": "$$"})
    return " ".join(f'"{word.translate(escapes)}"' for word in argv)


def unit_text(name: str) -> str | None:
    return read_text(_UNITS / name)


def is_enabled(name: str) -> bool:
    return (_UNITS / "multi-user.target.wants" / name).is_symlink()


def is_installed(name: str, text: str) -> bool:
    return unit_text(name) == text and is_enabled(name)


def ordered_after(names: Collection[str]) -> set[str]:
    """The units that wait for one of these, whichever of the two says so."""
    done = run(["systemctl", "show", "--property=Before", "--value", *sorted(names)])
    return set() if done.status else {word for word in done.output.split() if re.fullmatch(r"\w[\w:.@-]*", word)}


def precedes(name: str, others: Collection[str], *, ignoring: str) -> bool:
    """Whether it is one of the others, or must start before one, through any chain but that of ``ignoring``."""
    seen, reached = {ignoring}, {name}
    while reached and reached.isdisjoint(others):
        seen |= reached
        reached = ordered_after(reached) - seen
    return bool(reached)


def install(name: str, text: str) -> None:
    if not is_installed(name, text):
        write_file(_UNITS / name, [text.encode()])
        run_checked(["systemctl", "daemon-reload"])
        run_checked(["systemctl", "enable", name])
        os.sync()


def uninstall(name: str) -> None:
    if unit_text(name) is not None:
        run_checked(["systemctl", "disable", name])
        (_UNITS / name).unlink()
        run_checked(["systemctl", "daemon-reload"])


def is_active(name: str) -> bool:
    return run(["systemctl", "is-active", "--quiet", name]).status == 0


def control(verb: str, names: Sequence[str], *, wait: bool = True) -> None:
    if names:
        flags = [] if wait else ["--no-block"]
        run_checked(["systemctl", verb, *flags, *names], cause=Cause.SERVICE, timeout=_SERVICE_SECONDS)
