"""ansible-runner's events, reduced to the few that tell an operator something."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.progress import AS_JSON, Progress
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Step(NamedTuple):
    """A task has begun."""

    name: str


class HostStatus(NamedTuple):
    """A host was surveyed, or its turn has ended."""

    host: str
    status: str


class Message(NamedTuple):
    """Ansible's own output."""

    level: Literal["log", "warning", "error"]
    text: str


Event = Progress | Step | HostStatus | Message


def clean(output: str) -> str:
    return printable(_COLOUR.sub("", output).replace("\r", "")).strip("\n")


def _level(kind: str, text: str, data: Mapping[str, Any]) -> Literal["log", "warning", "error"]:
    if kind == "error" or text.startswith(("[ERROR]", "ERROR!")):
        return "error"
    if kind in ("runner_on_failed", "runner_on_unreachable") and not data.get("ignore_errors"):
        return "error"
    return "warning" if kind == "warning" or text.startswith("[WARNING]") else "log"


def translate(event: Mapping[str, Any]) -> Iterator[Event]:
    kind, data, text = event.get("event", ""), event.get("event_data", {}), clean(event.get("stdout", ""))
    if text.startswith(f'{{"{AS_JSON}":'):
        yield Progress(*json.loads(text)[AS_JSON])
    elif text.strip():
        yield Message(_level(kind, text, data), text)
    if kind == "playbook_on_task_start":
        yield Step(clean(data["task"]))
    elif kind == "runner_on_ok" and data["task_action"].startswith("edgefleet.jetson._") and "status" in data["res"]:
        yield HostStatus(data["host"], data["res"]["status"])
