# GNU General Public License v3.0+ (see COPYING)
"""Build facts: one JSON file for each host, a dated report that decides nothing."""

from __future__ import annotations

import datetime
import json
import os
import shutil
import time
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils._contract.codec import OpenEnum, encode
from ..module_utils._contract.history import HISTORY_KEPT, Reason, Switch
from ..module_utils._contract.report import Report
from ..module_utils._errors import Cause, FleetError, tolerating
from ..module_utils._system.files import make_directory, write_file
from ._fleet.verdicts import Status, Verdict

FORMAT = 1
DIRECTORY_NAME = ".build_facts"
DIRECTORY_VARIABLE = "trt_build_facts_directory"
DIRECTORIES_VARIABLE = "_trt_build_facts_directories"
DETAIL = "_EDGEFLEET_INVENTORY_DETAIL"  # in the environment, a Detail
VERDICT = ("status", "reasons", "failure", "warnings")
_DEVICE = ("module", "jetpack", "l4t", "cuda", "compute_capability", "gpu_mask", "clocks_locked")
_MAPPINGS = ("device", "tensorrt", "engines")
_HISTORY_KEY = b', "history": ['  # no JSON string contains a bare quote
_FIRST_READ_BYTES = 16384


class Detail(OpenEnum):
    """How much the inventory plugin gives. The command reads the facts itself, and to list them takes long."""

    DIRECTORIES = "directories"
    GROUPS = "groups"
    FACTS = "facts"


def blank_facts() -> dict[str, Any]:
    """The facts of a host that has never answered."""
    return {
        "format": FORMAT,
        "last_seen": None,
        "status": "offline",
        "reasons": [],
        "failure": None,
        "warnings": [],
        "device": {},
        "tensorrt": {},
        "release": None,
        "resets": 0,
        "engines": {},
    }


def _now() -> str:
    return _as_text(time.time())


def _as_text(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment, datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def facts_from_survey(survey: Report) -> dict[str, Any]:
    board = survey.board
    return {
        "last_seen": _now(),
        "device": {
            **{name: getattr(board, name) for name in _DEVICE},
            "power_mode": board.power_mode.name if board.power_mode else None,
            "memory_mib": board.memory.get("total_mib"),
        },
        "tensorrt": {name: getattr(survey.tensorrt, name, None) for name in ("builder", "version")},
        **{name: encode(getattr(survey, name)) for name in ("release", "resets", "engines", "kept")},
        "rejected": encode(survey.rolled_back),
    }


def _list_or_empty(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def joined_history(facts: Mapping[str, Any], newer: Any) -> list[Any]:
    """A device that was flashed again has forgotten what the facts still know."""
    in_facts = _list_or_empty(facts.get("history"))
    on_device = _list_or_empty(newer)
    only_in_facts = [switch for switch in in_facts if switch not in on_device]
    return [*only_in_facts, *on_device][-HISTORY_KEPT:]


def require_known_format(facts: Any, where: str) -> None:
    number = facts.get("format") if isinstance(facts, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise FleetError(
            f"{where} has format {number}, and this version of the collection knows only up to {FORMAT}. "
            "It was left untouched. Upgrade edgefleet.jetson.",
            Cause.NEWER_FORMAT,
        )
    if number != FORMAT or not all(isinstance(facts.get(name), dict) for name in _MAPPINGS):
        raise FleetError(f"{where} is damaged. The next run against that host writes it anew.", Cause.DAMAGED_FILE)


def _before_history(path: Path) -> dict[str, Any] | None:
    """The facts without their history, which is most of a file and comes last.

    None if the file is laid out otherwise, or was cut short.
    """
    with path.open("rb", buffering=0) as file:
        start = file.read(_FIRST_READ_BYTES)
        while (end := start.find(_HISTORY_KEY)) < 0:
            more = file.read(len(start))
            if not more:
                return None
            start += more
        file.seek(-2, os.SEEK_END)
        if file.read(2) != b"}\n":
            return None
    try:
        facts: dict[str, Any] = json.loads(start[:end] + b"}")
    except ValueError:  # such as where that key was a model's name
        return None
    return facts if facts.keys() >= blank_facts().keys() else None


class FactsStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def path(self, host: str) -> Path:
        return self.directory / f"{urllib.parse.quote(host, safe='')}.json"

    def hosts(self) -> list[str]:
        return sorted(urllib.parse.unquote(path.stem) for path in self.directory.glob("*.json"))

    def has(self, host: str) -> bool:
        return self.path(host).exists()

    def read(self, host: str, *, needs_history: bool = True) -> dict[str, Any] | None:
        """None if the host has no facts. Raises FleetError for a file that is damaged, or from a newer version."""
        path = self.path(host)
        try:
            facts = None if needs_history else _before_history(path)
            if facts is None:
                facts = json.loads(path.read_bytes())
        except FileNotFoundError:
            return None
        except (ValueError, RecursionError):
            facts = None
        require_known_format(facts, str(path))
        return facts

    def previous(self, host: str) -> dict[str, Any]:
        """What a new report replaces. Only a newer format stands in its way."""
        with tolerating(Cause.DAMAGED_FILE):
            return self.read(host) or blank_facts()
        return blank_facts()

    def write(self, host: str, facts: Mapping[str, Any]) -> None:
        self.previous(host)  # raises for a newer format
        make_directory(self.directory)
        history_last = dict(facts)
        if "history" in history_last:
            history_last["history"] = history_last.pop("history")
        write_file(self.path(host), [json.dumps(history_last).encode(), b"\n"])

    def report(
        self, host: str, verdict: Verdict | None, report: Report | None = None, seen: float | None = None
    ) -> None:
        """Without a report, the old facts stay, with their date. Without a verdict, so does their status.

        ``seen`` is when the report was made, if that was not just now.
        """
        before = self.previous(host)
        facts = dict(before)
        if report:
            facts.update(facts_from_survey(report))
            facts["history"] = joined_history(facts, encode(report.history))
            if seen is not None:
                facts["last_seen"] = _as_text(seen)
            if facts["release"] != before.get("release"):
                facts.pop("rollout", None)  # an earlier version of the collection noted here what had reached it
        if verdict:
            facts.update({name: encode(getattr(verdict, name)) for name in VERDICT})
        if facts != before or not self.has(host):
            self.write(host, facts)

    def move_to(self, other: FactsStore, host: str) -> None:
        """Move a host's facts to the other store, unless that has some already."""
        if self.has(host) and not other.has(host):
            shutil.move(self.path(host), make_directory(other.directory) / self.path(host).name)

    def report_uninstalled(self, host: str) -> None:
        """The host's history stays."""
        facts = self.previous(host)
        if facts["last_seen"]:
            ended = [Switch(_now(), Reason.UNINSTALL, None, {}, {}).to_json()] if facts["release"] else []
            facts.pop("rollout", None)
            facts.update({name: blank_facts()[name] for name in (*VERDICT, "release", "resets", "engines")})
            facts.update(status=Status.UNINSTALLED, last_seen=_now(), kept={}, history=joined_history(facts, ended))
            self.write(host, facts)
