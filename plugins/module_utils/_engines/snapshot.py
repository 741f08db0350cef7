# GNU General Public License v3.0+ (see COPYING)
"""What a device that pulls reports, and how the controller compares that with an order as the device would."""

from __future__ import annotations

from dataclasses import field

from .._contract.codec import Record, digest_value
from .._contract.engine import EngineRecord
from .._contract.history import Rejection
from .._contract.order import Action, Model, Options, Order
from .._contract.pull import TaskProgress
from .._contract.report import Report
from .._errors import failures_of
from .attempt import BuildAttempt
from .claims import Claim
from .judgement import StoreJudgement, platform_of
from .kept_engines import require_kept


class ReportedRelease(Record):
    name: str | None = None
    engines: dict[str, EngineRecord] = field(default_factory=dict)
    damage: dict[str, str] = field(default_factory=dict)  # by engine
    models: dict[str, Model] = field(default_factory=dict)  # as they were declared, without their secrets

    def recipes(self) -> dict[str, Model]:
        return self.models


class Snapshot(Record):
    survey: Report  # against an order that asks for no change
    options: str  # the digest of the options that it was surveyed with
    kept: list[ReportedRelease]  # the live release first
    staged: ReportedRelease
    claims: list[Claim]
    rejections: list[Rejection]
    attempts: list[BuildAttempt]
    plugins: dict[str, str]  # the digests of device_plugins, by path


class PullReport(Record):
    fleet: str
    device: str
    number: int  # it rises with each report
    order: int  # the number of the newest order that it has accepted
    task: str | None  # the name of that order's task
    progress: TaskProgress
    is_at_work: bool
    snapshot: Snapshot
    time: float | None  # None if the device does not know it
    not_before: float  # when its order was given, or it was enrolled


def options_digest(options: Options) -> str:
    return digest_value(options.without_one_run_options().to_json())


class _SnapshotJudgement(StoreJudgement[ReportedRelease]):
    def __init__(self, snapshot: Snapshot, order: Order) -> None:
        self._plugins = snapshot.plugins
        has_live_release = snapshot.survey.release is not None
        super().__init__(
            order,
            platform_of(snapshot.survey.board, snapshot.survey.tensorrt),
            live=snapshot.kept[0] if has_live_release else ReportedRelease(),
            kept=snapshot.kept,
            staged=snapshot.staged,
            claims=snapshot.claims,
            rejections=snapshot.rejections,
        )

    def _damage(self, release: ReportedRelease, name: str) -> str | None:
        return release.damage.get(name)

    def _plugin_digest(self, model: Model, path: str) -> str:
        return self._plugins.get(path, "")


def _maintenance(snapshot: Snapshot, device: _SnapshotJudgement) -> list[str]:
    survey = snapshot.survey
    order = device.order
    if survey.job_runs:
        return survey.maintenance
    if order.action == Action.ROLLBACK:
        return ["an interrupted switch must be finished"] if survey.is_switching else []
    work = [*survey.maintenance, *device.publishing_work()]
    if options_digest(order.options) != snapshot.options:  # the device knows no others until an order brings them
        work.append("its settings have changed")
    if order.options.retry and (survey.resets or device.failed_health):
        work.append("trt_engines_retry is set")
    return work


def survey_against(snapshot: Snapshot, order: Order, root: str) -> Report:
    """What only the device can see, such as a path that it cannot publish to, shows once it has the order."""
    device = _SnapshotJudgement(snapshot, order)
    return snapshot.survey.replace(
        engines=device.engine_statuses(snapshot.attempts, f"{root}/current"),
        actions=device.actions(),
        maintenance=_maintenance(snapshot, device),
        blockers=failures_of(lambda: require_kept(device)),
        rejected=device.rejections,
        quarantine=None if order.options.retry else snapshot.survey.quarantine,
        staged=device.is_staged(),
        lacking=device.lacking(),
        interfaces=device.broken_interfaces(),
    )
