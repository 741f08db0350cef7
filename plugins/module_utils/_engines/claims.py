# GNU General Public License v3.0+ (see COPYING)
"""Which file belongs at which published path. A path belongs to the declaration, so it outlasts a rollback."""

from __future__ import annotations

from dataclasses import field
from typing import Mapping, Sequence

from .._contract.codec import Record
from .._contract.engine import EngineRecord
from .._contract.order import Model, Placement


class Claim(Record):
    """It lies dormant while the live release lacks its file. Of two on one path, the later counts."""

    path: str
    model: str
    companion: str | None = None
    placement: Placement = field(default_factory=Placement)

    @property
    def file(self) -> tuple[str, str | None]:
        return self.model, self.companion


def claims_of(model: Model) -> list[Claim]:
    def of(companion: str | None, paths: list[str], placements: Mapping[str, Placement]) -> list[Claim]:
        return [Claim(path, model.name, companion, placements.get(path, Placement())) for path in paths]

    companions = [claim for each in model.companions for claim in of(each.name, each.publish, each.placements)]
    return [*of(None, model.publish, model.placements), *companions]


def as_declared(claims: Sequence[Claim], models: Sequence[Model]) -> list[Claim]:
    """A path is given up only if its file is still declared without it: a rollback may bring back any other file."""
    declared = [claim for model in models for claim in claims_of(model)]
    files = {(model.name, name) for model in models for name in (None, *model.companion_digests)}
    latest = {claim.path: claim for claim in (*claims, *declared)}
    # Where such a file has moved, the application has too. So the files that it took the path from move with it.
    moved = {
        path: [new.path for new in declared if new not in claims and new.file == each.file]
        for path, each in latest.items()
        if each.file in files and each not in declared
    }
    dormant = [each for each in claims if each.file not in files]
    return [each.replace(path=path) for each in dormant for path in moved.get(each.path, [each.path])] + declared


def claims_in_force(claims: Sequence[Claim], live: Mapping[str, EngineRecord]) -> dict[str, Claim]:
    """By path."""
    return {
        each.path: each for each in claims if each.model in live and each.companion in (None, *live[each.model].files)
    }
