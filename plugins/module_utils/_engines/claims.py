# GNU General Public License v3.0+ (see COPYING)
"""Which file belongs at which published path. A path belongs to the declaration, so it outlasts a rollback."""

from __future__ import annotations

from dataclasses import field
from typing import Mapping, Sequence

from .._contract.codec import Record
from .._contract.engine import EngineRecord
from .._contract.order import Model, Placement


class Claim(Record):
    """A claim lies dormant while the live release lacks its file. Of two claims on one path, the later counts."""

    path: str
    model: str
    companion: str | None = None
    placement: Placement = field(default_factory=Placement)

    @property
    def file(self) -> tuple[str, str | None]:
        return self.model, self.companion


def claims_of(model: Model) -> list[Claim]:
    def claims_of_file(companion: str | None, paths: list[str], placements: Mapping[str, Placement]) -> list[Claim]:
        return [Claim(path, model.name, companion, placements.get(path, Placement())) for path in paths]

    claims = claims_of_file(None, model.publish, model.placements)
    for companion in model.companions:
        claims += claims_of_file(companion.name, companion.publish, companion.placements)
    return claims


def as_declared(claims: Sequence[Claim], models: Sequence[Model]) -> list[Claim]:
    """A path is given up only if its file is still declared without it: a rollback may bring back any other file."""
    declared = [claim for model in models for claim in claims_of(model)]
    declared_files = {(model.name, companion) for model in models for companion in (None, *model.companion_digests)}
    added = [claim for claim in declared if claim not in claims]
    latest_by_path = {claim.path: claim for claim in (*claims, *declared)}

    # Where a declared file has moved, the application has too. So the files that it took the path from move with it.
    moved_to = {}
    for path, claim in latest_by_path.items():
        if claim.file in declared_files and claim not in declared:
            moved_to[path] = [new.path for new in added if new.file == claim.file]

    dormant: list[Claim] = []
    for claim in claims:
        if claim.file not in declared_files:
            dormant += [claim.replace(path=path) for path in moved_to.get(claim.path, [claim.path])]
    return dormant + declared


def claims_in_force(claims: Sequence[Claim], live: Mapping[str, EngineRecord]) -> dict[str, Claim]:
    """The claims whose file is live, by path."""
    return {
        claim.path: claim
        for claim in claims
        if claim.model in live and (claim.companion is None or claim.companion in live[claim.model].files)
    }
