# GNU General Public License v3.0+ (see COPYING)
"""What a rollback undoes, from the histories of its hosts. Pure."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ...module_utils._contract.history import ModelChange, ModelVersion, Reason, Switch
from ...module_utils._errors import Cause, FleetError
from .._declaration.values import nearest
from .records import HostRecord

Targets = dict[str, ModelVersion | None]
_UNDOING = (Reason.ROLLBACK, Reason.HEALTH, Reason.INTERRUPTED)
_NO_CHANGE = (Reason.REPAIR, Reason.RELABEL)


class Arrival(NamedTuple):
    """A change of one model on one host."""

    change: tuple[str, str]  # the model, and what all hosts that got the same have in common
    round: int  # of the times that the host got it, with other changes between
    run: str
    before: ModelVersion | None


class _Past(NamedTuple):
    arrivals: list[Arrival]
    standing: dict[str, Arrival]  # by model, the last one, unless it was undone
    last: frozenset[tuple[str, str]]


def _labels(histories: Iterable[Sequence[Switch]]) -> dict[str | None, str]:
    """By identity. A version that was named later is known by that name from its first arrival."""
    named = []
    for history in histories:
        live: dict[str, ModelVersion | None] = {}
        for switch in history:
            live.update({name: each.after for name, each in switch.changes.items()})
            named += [(switch.run, each.identity, switch.versions.get(name)) for name, each in live.items() if each]
    return {identity: version for _, identity, version in sorted(named, key=lambda each: each[0]) if version}


def _past(history: Sequence[Switch], labels: Mapping[str | None, str]) -> _Past:
    def change(name: str, each: ModelChange) -> tuple[str, str]:
        if not each.after:
            return name, ""
        old, new = (side and labels.get(side.identity) for side in (each.before, each.after))
        is_rebuild = each.before and each.before.identity == each.after.identity
        return name, f"version {new}" if old != new else "rebuilt" if is_rebuild else f"built as {each.after.identity}"

    past, rounds = _Past([], {}, frozenset()), collections.Counter[tuple[str, str]]()
    for switch in history:
        if switch.reason in _UNDOING:
            for name in switch.changes:
                past.standing.pop(name, None)
        elif switch.reason not in _NO_CHANGE and switch.changes:
            changes = {name: change(name, each) for name, each in switch.changes.items()}
            # A second try at the same change belongs to the first.
            rounds.update(each for each in changes.values() if each not in past.last or each[0] in past.standing)
            for name, each in changes.items():
                past.standing[name] = Arrival(each, rounds[each], switch.run, switch.changes[name].before)
                past.arrivals.append(past.standing[name])
            past = past._replace(last=frozenset(changes.values()))
    return past


def newest_change(histories: Mapping[str, Sequence[Switch]]) -> dict[str, Targets]:
    """By host, what undoes it. The newest change is the one that began last, however long it took to spread."""
    labels = _labels(histories.values())
    pasts = {host: _past(history, labels) for host, history in histories.items() if history}
    began: dict[tuple[str, str], str] = {}
    for arrival in sorted(
        (each for past in pasts.values() for each in past.arrivals), key=lambda each: (-each.round, each.run)
    ):
        began.setdefault(arrival.change, arrival.run)
    run = max(began.values(), default="")
    changes = {change for change, since in began.items() if since == run}
    if not run:
        lasts = {
            past.last if histories[host][-1].reason not in _UNDOING else frozenset() for host, past in pasts.items()
        }
        if len(lasts) > 1:
            raise FleetError(
                "These hosts last got different changes, and release 0.1.0 recorded no times, so it cannot be told "
                "which is the newest. Name a target with --to MODEL=VERSION (trt_engines_rollback_to), or limit the "
                "run to the hosts that got it. `edgefleet history` shows the versions.",
                Cause.DECLARATION,
            )
        changes = set(next(iter(lasts), ()))
    return {
        host: {name: each.before for name, each in past.standing.items() if each.change in changes and each.run >= run}
        for host, past in pasts.items()
    }


def named_targets(records: Sequence[HostRecord]) -> dict[str, Targets]:
    """A host that has never had a model is not concerned by its target."""
    standings = {record.name: record.standing for record in records if record.standing}
    known = sorted({name for each in standings.values() for name in each.kept})
    for name in {name for each in standings.values() for name in each.rollback_to} - set(known):
        raise FleetError(
            f"trt_engines_rollback_to: no host has a model {name!r}. {nearest(name, known)}", Cause.DECLARATION
        )
    return {
        host: {name: ModelVersion(version) for name, version in each.rollback_to.items() if name in each.kept}
        for host, each in standings.items()
    }
