"""ansible-runner's events, reduced to the few that tell an operator something."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.progress import HostStatus, Progress
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Step(NamedTuple):
    """A task has begun."""

    name: str


class Message(NamedTuple):
    """Ansible's own output."""

    level: Literal["log", "warning", "error"]
    text: str


Event = Progress | Step | HostStatus | Message
_HANDED_OVER: dict[str, Callable[..., Event]] = {"Progress": Progress, "HostStatus": HostStatus}


def clean(output: str) -> str:
    return printable(_COLOUR.sub("", output).replace("\r", "")).strip("\n")


def _level(kind: str, text: str, data: Mapping[str, Any]) -> Literal["log", "warning", "error"]:
    if kind == "error" or text.startswith(("[ERROR]", "ERROR!")):
        return "error"
    if kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
        return "error"
    return "warning" if kind == "warning" or text.startswith("[WARNING]") else "log"


def translate(event: Mapping[str, Any]) -> Iterator[Event]:
    kind = event.get("event", "")
    data = event.get("event_data", {})
    text = clean(event.get("stdout", ""))
    if text.strip():
        yield Message(_level(kind, text, data), text)
    if kind == "playbook_on_task_start":
        yield Step(clean(data["task"]))


class EventsFile:
    """What the collection's actions hand over, past Ansible's output."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0
        path.touch(0o600)

    def read_new(self) -> Iterator[Event]:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        for line in lines:
            [(kind, fields)] = json.loads(line).items()
            yield _HANDED_OVER[kind](*fields)
