# GNU General Public License v3.0+ (see COPYING)
"""What the actions share."""

from __future__ import annotations

import base64
import datetime
import json
import os
import urllib.parse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._system.files import make_directory, write_file
from .._declaration.values import Mistakes, Reader
from .._declaration.variables import plain, read_options
from .._delivery.progress import EVENTS_FILE, HostStatus, Progress
from .._facts import DIRECTORIES_VARIABLE, DIRECTORY_VARIABLE
from .._fleet.directory import log_directory_beside
from .._fleet.wording import printable
from .internals import AnsibleAction


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="microseconds")


def versions_diff(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str]:
    """The models' versions before and after, in the form that --diff takes."""

    def as_lines(versions: Mapping[str, str]) -> str:
        return "".join(printable(f"{name} {version}") + "\n" for name, version in sorted(versions.items()))

    return {"before": as_lines(before), "after": as_lines(after)}


def _wave_name(wave: int | None) -> str | None:
    if wave is None:
        return None
    return "canary" if wave == 0 else f"wave {wave}"


class DeviceAction(AnsibleAction):
    wave: int | None = None

    def progress(self, model: str | None, phase: str, seconds: float = 0) -> None:
        one_line = " ".join(printable(phase).split())
        event = Progress(self.host, _wave_name(self.wave), model, one_line, int(seconds))
        if EVENTS_FILE in os.environ:
            self.hand_over(event)
        else:
            self.tell(event.line())

    def hand_over(self, event: Progress | HostStatus) -> None:
        """Pass an event to the program that has started this run, if there is one."""
        if EVENTS_FILE in os.environ and not self.hides_output:
            line = json.dumps({type(event).__name__: event}) + "\n"
            with open(os.environ[EVENTS_FILE], "ab", buffering=0) as events:  # one write, beside other forks
                events.write(line.encode())

    def options(self, given: Mapping[str, Any], stand_for: Mapping[str, str], **more_readers: Reader) -> dict[str, Any]:
        mistakes = Mistakes()
        options = read_options(given, stand_for, mistakes, **more_readers)
        mistakes.raise_any()
        return options

    def rtx_python(self, declared: str | None) -> str | None:
        """Where the device is the controller, TensorRT-RTX is likeliest to be in Ansible's own environment."""
        if declared:
            return declared
        return plain(self.task_vars.get("ansible_playbook_python")) if self.is_local else None

    @property
    def facts_directory(self) -> str | None:
        """None if the inventory has no build_facts source."""
        return plain(self.task_vars.get(DIRECTORY_VARIABLE)) or None

    @property
    def log_directories(self) -> list[Path]:
        return [log_directory_beside(directory) for directory in plain(self.task_vars.get(DIRECTORIES_VARIABLE, []))]

    def keep_archive(self, directory: str, suffix: str, fetch: Callable[[], str]) -> str:
        """Save the archive that ``fetch`` gives as base64, and return its path. Check mode writes nothing."""
        quoted_host = urllib.parse.quote(self.host, safe="")
        path = Path(directory).expanduser().absolute() / f"{quoted_host}{suffix}.tar.gz"
        if not self.check_mode:
            write_file(make_directory(path.parent) / path.name, [base64.b64decode(fetch())])
            self.progress(None, f"wrote {path}")
        return str(path)
