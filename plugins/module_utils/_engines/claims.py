# GNU General Public License v3.0+ (see COPYING)
"""Which file belongs at which published path. A path belongs to the declaration, so it outlasts a rollback."""

from __future__ import annotations

from typing import Mapping, Sequence

from .._contract.codec import Record
from .._contract.engine import EngineRecord
from .._contract.job import Model


class Claim(Record):
    """It lies dormant while the live release lacks its file. Of two on one path, the later counts."""

    path: str
    model: str
    companion: str | None = None


def claims_of(model: Model) -> list[Claim]:
    companions = [Claim(path, model.name, each.name) for each in model.companions for path in each.publish]
    return [*(Claim(path, model.name) for path in model.publish), *companions]


def as_declared(claims: Sequence[Claim], models: Sequence[Model]) -> list[Claim]:
    """A path is given up only if its file is still declared without it: a rollback may bring back any other file."""
    declared = [claim for model in models for claim in claims_of(model)]
    files = {(model.name, name) for model in models for name in (None, *model.companion_digests)}
    latest = {claim.path: claim for claim in (*claims, *declared)}
    # Where such a file has moved, the application has too. So the files that it took the path from move with it.
    moved = {
        path: [new.path for new in declared if new not in claims and new == each.replace(path=new.path)]
        for path, each in latest.items()
        if (each.model, each.companion) in files and each not in declared
    }
    dormant = [each for each in claims if (each.model, each.companion) not in files]
    return [each.replace(path=path) for each in dormant for path in moved.get(each.path, [each.path])] + declared


def standing(claims: Sequence[Claim], live: Mapping[str, EngineRecord]) -> dict[str, Claim]:
    """By path."""
    return {
        each.path: each for each in claims if each.model in live and each.companion in (None, *live[each.model].files)
    }
