# GNU General Public License v3.0+ (see COPYING)
"""The entries of the release log, format 1. An entry never changes, and is named by its content."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar

from ...module_utils._contract.accuracy import Score
from ...module_utils._contract.codec import OpenEnum, Record, digest_value
from ...module_utils._contract.pull import KeyList
from ...module_utils._contract.release import Release
from ...module_utils._errors import Cause, FleetError

FORMAT = 1
ID_LENGTH = 12


class Stamp(Record):
    height: int  # one more than that of its highest parent
    parents: list[str]
    run: str
    when: str  # for people to read: nothing is ordered by it


class Author(Record):
    who: str = ""
    commit: str | None = None
    dirty: bool = False


class Entry(Record):
    kind: ClassVar[str]
    stamp: Stamp

    @functools.cached_property
    def content(self) -> dict[str, Any]:
        return {"format": FORMAT, "kind": self.kind, **self.to_json()}

    @functools.cached_property
    def id(self) -> str:
        return digest_value(self.content)[:ID_LENGTH]

    @property
    def name(self) -> str:
        """Its path in the log. Names sort as the entries are ordered."""
        return f"{self.stamp.height:06d}-{self.kind}-{self.id}"


class Purpose(OpenEnum):
    CHANGE = "change"
    ROLLBACK = "rollback --to"
    OWN_PLAY = "own play"


class Share(Record):
    release: Release
    hosts: list[str]


class Began(Entry):
    """A rollout. A host that it does not list keeps its release of the rollouts before."""

    kind = "began"
    purpose: Purpose
    author: Author
    shares: list[Share]
    is_declared: bool = True  # False if it contains something that the inventory has never declared
    unheard: list[str] = field(default_factory=list)  # hosts that may have it from before there was a log

    @functools.cached_property
    def releases(self) -> dict[str, Release]:
        releases: dict[str, Release] = {}
        for share in self.shares:
            releases.update(dict.fromkeys(share.hosts, share.release))
        return releases


class Forced(Entry):
    """trt_engines_force: new engines of the same release. Only a rollback reads this entry."""

    kind = "forced"
    author: Author
    hosts: list[str]


class PastRelease(Record):
    rollout: str  # the same on all hosts that got this change
    since: str  # the run that brought it; empty where no time was recorded
    release: Release | None  # None if it is no longer kept
    is_undone: bool = False


class Past(Record):
    hosts: list[str]
    releases: list[PastRelease]  # the oldest first
    is_declared: bool  # whether the live release was declared. If so, it may be resting at a ring


class TookOver(Entry):
    """What hosts ran before the log knew them."""

    kind = "took-over"
    pasts: list[Past]


class Joined(Entry):
    """Newcomers. Of the rollouts before, each takes the release of a host that is declared like it."""

    kind = "joined"
    peers: dict[str, str]


class Stable(Entry):
    kind = "stable"
    rollout: str
    but: list[str] = field(default_factory=list)  # hosts on which a newer rollout had superseded it


class Rejected(Entry):
    kind = "rejected"
    author: Author
    rollout: str | None  # None where only model versions are rejected
    parts: dict[str, str]  # as `changes.parts` names them, each with what people call it
    hosts: list[str]  # those to which the parts were new


class Failed(Entry):
    """A build, a proof or a health check has failed."""

    kind = "failed"
    rollout: str
    release: str
    wave: str
    host: str
    device_class: str
    cause: str
    is_canary: bool
    halts: bool  # it was one more than rollout_max_failures


class Lifted(Entry):
    """A rejection or a failure no longer counts."""

    kind = "lifted"
    entry: str
    why: str
    hosts: list[str] | None = None  # None for all
    parts: list[str] | None = None  # of a rejection; None for all


class Keys(Entry):
    """The keys that may sign orders, from now on."""

    kind = "keys"
    key_list: KeyList
    document: str  # as it is signed for the store


class Enrolled(Entry):
    kind = "enrolled"
    devices: dict[str, str | None]  # the public key of each host. None for one that was uninstalled


# These kinds say whom to trust, so they are never learned from a device.
OF_TRUST = (Keys.kind, Enrolled.kind)


class WaveEntry(Entry):
    rollout: str

    @property
    def name(self) -> str:
        return f"waves/{self.rollout}/{super().name}"


class WaveBegan(WaveEntry):
    kind = "wave-began"
    classes: dict[str, list[str]]  # the hosts of each device class
    stages: bool = False
    upgrades: bool = False
    # Only on the last wave of a run that no ring has limited: the hosts that were absent.
    missed: list[str] | None = None


class Result(OpenEnum):
    PASSED = "passed"
    DEGRADED = "degraded"
    FOUND = "found"  # it runs the release already, so it proves nothing
    PROBATION = "probation"  # it has switched. A later entry has the verdict
    INCONCLUSIVE = "inconclusive"  # it runs the release, and is unhealthy for another reason
    UNHEALTHY = "unhealthy"  # it had passed. This is in force until a later entry says otherwise
    FAILED = "failed"
    LOST = "lost"  # nobody knows whether it has obeyed
    WITHDRAWN = "withdrawn"  # it did not obey, through no fault of the release


class WaveEnded(WaveEntry):
    kind = "wave-ended"
    results: dict[str, list[str]]  # the hosts with each Result
    owing: list[str] = field(default_factory=list)  # the operator's tasks after their turn did not finish
    scores: list[Score] = field(default_factory=list)  # of the engines that have gone live


_KINDS: dict[str, type[Entry]] = {
    kind.kind: kind
    for kind in (
        Began,
        Forced,
        TookOver,
        Joined,
        Stable,
        Rejected,
        Failed,
        Lifted,
        Keys,
        Enrolled,
        WaveBegan,
        WaveEnded,
    )
}
_NAME = re.compile(rf"(waves/[0-9a-f]{{{ID_LENGTH}}}/)?\d{{6,}}-[a-z-]+-[0-9a-f]{{{ID_LENGTH}}}")


def is_entry_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def id_of(name: str) -> str:
    return name[-ID_LENGTH:]


def kind_of(name: str) -> str:
    kind_and_id = name.rpartition("/")[2].partition("-")[2]
    return kind_and_id[: -ID_LENGTH - 1]


def height_of(name: str) -> int:
    return int(name.rpartition("/")[2].partition("-")[0])


def is_known_kind(name: str) -> bool:
    return kind_of(name) in _KINDS


def require_known_format(content: Any, where: str) -> None:
    number = content.get("format") if isinstance(content, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise FleetError(
            f"{where} has format {number}, and this version of the collection knows only up to {FORMAT}. "
            "It was left untouched. Upgrade edgefleet.jetson.",
            Cause.NEWER_FORMAT,
        )


def damaged_error(where: str) -> FleetError:
    return FleetError(
        f"{where} is damaged or was edited, and the release log is never changed by hand. Restore it from git.",
        Cause.DAMAGED_FILE,
    )


def decode_entry(name: str, content: Mapping[str, Any], where: str) -> Entry:
    require_known_format(content, where)
    try:
        fields = {key: value for key, value in content.items() if key not in ("format", "kind")}
        entry = _KINDS[content["kind"]].from_json(fields)
        is_whole = is_entry_name(name) and entry.name == name
    except (TypeError, LookupError, AttributeError, ValueError):
        is_whole = False
    if not is_whole:
        raise damaged_error(where)
    return entry
