# GNU General Public License v3.0+ (see COPYING)
"""A device's report: enough of its state for the controller to compare it with any order."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

from ..._contract.codec import digest_value
from ..._contract.enrolment import Enrolment
from ..._contract.order import Action, Order
from ..._contract.pull import MAX_REPORT_BYTES, Document
from ..._contract.report import BoardFacts
from ..._engines.attempt import strikes
from ..._engines.snapshot import PullReport, ReportedRelease, Snapshot, options_digest
from ..._store.contents import StoreContents
from ..._store.layout import Store
from ..._store.releases import StoredRelease
from ..._system.digests import DigestCache
from ..._system.signatures import seal
from ..inspection import Inspection
from ..survey import busy_failure, look_after, survey
from .records import PullState

_SWITCHES_TOLD = 30  # the facts keep the earlier ones
_ATTEMPTS_TOLD = 20


def _reported(release: StoredRelease, digests: DigestCache) -> ReportedRelease:
    damage = {name: reason for name in release.engines if (reason := release.damage(name, digests))}
    models = {
        name: model.as_declared().without_credentials().replace(environment={}, metadata={})
        for name, model in release.recipes().items()
    }
    return ReportedRelease(release.name, release.engines, damage, models)


def _plugin_digests(device: Inspection) -> dict[str, str]:
    paths: set[str] = set()
    for release in (*device.kept, device.staged):
        for model in release.recipes().values():
            paths.update(model.device_plugins)
    return {path: device.digests.digest(Path(path)) for path in sorted(paths) if os.path.isfile(path)}


def _snapshot(store: Store, state: PullState) -> Snapshot:
    no_change = Order(state.options, action=Action.REPAIR, partial=True)
    device = Inspection(store, no_change, DigestCache(store.digests), StoreContents(store))
    surveyed = survey(device)
    look_after(device, surveyed)
    busy = busy_failure(state.options)

    last_built = max((record.job for record in device.live.engines.values()), default=0)
    attempts = [attempt for attempt in device.journal.attempts if attempt.job > last_built or strikes([attempt])]
    snapshot = Snapshot(
        survey=surveyed.replace(engines={}, entries=[], history=surveyed.history[-_SWITCHES_TOLD:], busy=busy),
        options=options_digest(state.options),
        kept=[_reported(release, device.digests) for release in device.kept],
        staged=_reported(device.staged, device.digests),
        claims=device.state.claims,
        rejections=device.state.rejections,
        attempts=attempts[-_ATTEMPTS_TOLD:],
        plugins=_plugin_digests(device),
    )
    device.digests.save()
    return snapshot


def not_before(enrolment: Enrolment, state: PullState) -> float:
    """The latest time that the controller has told this device, which the present cannot precede."""
    task = state.order.task if state.order else None
    return max(enrolment.time, task.issued if task else 0)


def report_of(store: Store, enrolment: Enrolment, state: PullState, now: float | None) -> PullReport:
    order = state.order
    return PullReport(
        fleet=state.keys.fleet,
        device=enrolment.device,
        number=state.reports + 1,
        order=order.number if order else 0,
        task=order.task.name if order and order.task else None,
        progress=state.progress,
        is_at_work=state.open_task is not None and state.progress.obstacle is None,
        snapshot=_snapshot(store, state),
        time=now,
        not_before=not_before(enrolment, state),
    )


def _steady(board: BoardFacts) -> BoardFacts:
    """The facts without those that change all the time, such as the memory, the temperatures and the free disk."""
    deciding = {field.name for field in dataclasses.fields(board) if field.compare}
    facts = {name: value for name, value in board.to_json().items() if name in deciding}
    return BoardFacts.from_json({**facts, "memory": {}})


def news_in(report: PullReport) -> str:
    """A digest that changes only with what the controller would act on."""
    surveyed = report.snapshot.survey
    health = surveyed.health.replace(reason="") if surveyed.health else None  # a command's output may contain the time
    steady_survey = surveyed.replace(board=_steady(surveyed.board), health=health, busy=None)
    steady_report = report.replace(number=0, time=None, snapshot=report.snapshot.replace(survey=steady_survey))
    return digest_value([steady_report.to_json(), surveyed.busy is not None])


def sealed(report: PullReport, store: Store) -> bytes:
    """A report that would be too large goes without its attempts and its history."""
    document = seal(report, Document.REPORT, store.device_key)
    if len(document) <= MAX_REPORT_BYTES:
        return document
    brief = report.snapshot.replace(attempts=[], survey=report.snapshot.survey.replace(history=[]))
    return seal(report.replace(snapshot=brief), Document.REPORT, store.device_key)
