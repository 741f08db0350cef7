"""A small model of a device. test_simulation.py holds it and its delivery to the real ones."""

from typing import NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.health import Probation
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.history import (
    ModelChange,
    ModelVersion,
    Reason,
    Switch,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import (
    Action,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import (
    Outcome,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError

from tests.fleet.board import Board
from tests.fleet.model_delivery import Engine, ModelDevice

KEPT = 2


class Trial(NamedTuple):
    probation: Probation
    before: str
    way_back: dict | None


def _version(engine):
    return ModelVersion(engine.pin.version, engine.pin.identity, f"{engine.serial}.") if engine else None


class ModelBoard(Board):
    def flash(self):
        self.kept = []  # each a dictionary of engines, the live one first
        self.staged = None
        self.unhealthy = []  # what set each release apart that failed its health check
        self.history = []
        self.copy = {}
        self.receipt = None
        self.outcome = None
        self.outcome_job = None
        self.open_job = None
        self.is_revoked = False
        self.in_turn = False
        self.trial = None
        self.was_unhealthy = False  # before its last switch
        self.is_working = False

    @property
    def engines(self):
        return self.kept[0] if self.kept else {}

    def live(self):
        return {name: engine.content for name, engine in self.engines.items()}

    def loads(self):
        return all(engine.tensorrt == self.tensorrt for engine in self.engines.values())

    def entries(self):
        return set(self.copy)

    def is_marked(self):
        return self.in_turn

    def job(self):
        return self.open_job.order if self.open_job else None

    def device(self, asked, run, *, is_in_turn):
        return ModelDevice(self, asked, run, is_in_turn)

    def probation(self):
        return self.trial.probation if self.trial and self.trial.probation.is_open else None

    def last_outcome(self):
        """With the verdict of its probation."""
        if self.trial and self.trial.probation.job == self.outcome_job and not self.outcome.failure:
            return self.outcome.replace(failure=self.trial.probation.failure)
        return self.outcome

    def receipt_outcome(self):
        if self.open_job is None:
            return self.last_outcome()
        is_over = self.is_revoked and not self.is_working
        return Outcome(FleetError("It was rolled back.", Cause.REPLACED)) if is_over else None

    def wanted(self, job):
        """By name, each model's pin."""
        if job.order.release:
            return job.order.release.models
        carried = {name: engine.pin for name, engine in self.engines.items() if name not in job.absent}
        return {**carried, **{name: pin for name, (pin, _) in job.brought.items()}}

    def stored(self, name, pin, job):
        """Every engine of that model, whether or not it loads."""
        found = [release[name] for release in (*self.kept, self.staged or {}) if name in release]
        serial = job.order.engines.get(name, "")
        return [engine for engine in found if engine.pin == pin and f"{engine.serial}.".startswith(serial)]

    def sources(self, job):
        """By name: an engine that will do, or the content to build one from, or None."""
        found = {}
        for name, pin in self.wanted(job).items():
            stored = self.stored(name, pin, job)
            usable = [engine for engine in stored if engine.tensorrt == self.tensorrt]
            is_live = self.engines.get(name) in stored
            if name in job.brought:
                found[name] = usable[0] if usable and not job.force else job.brought[name][1]
            elif usable:
                found[name] = usable[0]
            elif is_live and (job.is_partial or job.order.action == Action.ROLLBACK):
                found[name] = self.engines[name]
            else:
                found[name] = stored[0].content if stored and job.order.action != Action.ROLLBACK else None
        return found

    def failed_health(self, job):
        wanted = {name: pin.identity for name, pin in self.wanted(job).items()}
        return [
            marks for marks in self.unhealthy if marks and all(wanted.get(name) == mark for name, mark in marks.items())
        ]

    def _build(self, job, sources):
        engines = {}
        for name, source in sources.items():
            if isinstance(source, str):
                if self.is_busy:
                    raise FleetError("It is busy.", Cause.BUSY)
                if self.is_full:
                    raise FleetError("The disk is full.", Cause.DISK_FULL)
                self.builds += 1
                if self.cannot_build(source):
                    raise FleetError("The build failed.", Cause.UNSUPPORTED_OP)
                source = Engine(self.wanted(job)[name], source, self.tensorrt, self.builds)
            engines[name] = source
        return engines

    def _note(self, before, after, reason, run):
        changes = {
            name: ModelChange(_version(before.get(name)), _version(after.get(name)))
            for name in {**before, **after}
            if before.get(name) != after.get(name)
        }
        versions = {name: engine.pin.version for name, engine in after.items()}
        self.history = [*self.history, Switch(None, reason, None, versions, changes, run)]

    def _health_before(self):
        if not self.is_unhealthy():
            return "well"
        has_way_back = self.probation() and self.trial.way_back
        return "down" if self.application_fails() and not has_way_back else "ailing"

    def _reject(self, left, earlier, before, run):
        if before == "well":
            old, new = ({name: each.pin.identity for name, each in side.items()} for side in (earlier, left))
            self.unhealthy.append({name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)})
        if self.staged == left:
            self.staged = None
        self._note(left, earlier, Reason.HEALTH, run)
        return FleetError("The health check failed.", Cause.HEALTH if before == "well" else Cause.UNHEALTHY)

    def _begin_trial(self, job, before, way_back):
        order = job.order
        probation = Probation(self.receipt.job, order.rollout, order.wave, job.probation)
        self.trial = Trial(probation, before, None if way_back == self.engines else way_back or None)

    def _require_window(self, order):
        if order.window_closes is not None and not order.goes_back and self.world.time() >= order.window_closes:
            raise FleetError("Its window has closed.", Cause.WINDOW)

    def _switch(self, job, engines):
        order, earlier, kept, before = job.order, self.engines, self.kept, self._health_before()
        try:
            self._require_window(order)
        except FleetError:
            self.staged = engines
            raise
        if self.is_busy:
            raise FleetError("It is busy.", Cause.BUSY)
        is_same = {name: each.pin for name, each in earlier.items()} == {
            name: each.pin for name, each in engines.items()
        }
        is_repair = is_same and not (job.force or job.retry or order.goes_back or order.action == Action.ACTIVATE)
        reason = Reason.ROLLBACK if order.goes_back else Reason.REPAIR if is_repair else Reason.REBUILD
        way_back = (self.probation() and self.trial.way_back) or (None if is_repair else earlier)
        self._note(earlier, engines, reason, order.run)
        self.kept = [engines, *(release for release in (kept[1:] if is_repair else kept) if release != engines)]
        self.is_aged = False

        fails = self.application_fails()
        if fails and before != "down" and not order.goes_back:
            self.kept = kept
            raise self._reject(engines, earlier, before, order.run)
        self.trial = None
        if order.goes_back:
            if fails:
                raise FleetError("The health check failed.", Cause.HEALTH)
            return
        self.was_unhealthy = before != "well" and (fails or bool(job.probation))
        if job.probation and not fails:
            self._begin_trial(job, before, way_back)

    def watch(self):
        probation, before, way_back = self.trial
        if not (self.is_unhealthy() or (probation.failure and way_back)):
            self.trial, self.was_unhealthy = None, False
            return
        if before == "down":
            self.trial = None
            return
        if probation.failure is None:
            if way_back and any(engine.tensorrt != self.tensorrt for engine in way_back.values()):
                way_back = None
            failure = FleetError("It failed in its probation.", Cause.HEALTH if before == "well" else Cause.UNHEALTHY)
            probation = probation.replace(failure=failure)
        if way_back and not self.is_busy:
            probation = probation.replace(failure=self._reject(self.engines, way_back, before, ""), is_open=False)
            self.kept = [way_back, *(release for release in self.kept[1:] if release != way_back)]
            self.is_aged = False
        self.trial = Trial(probation, before, way_back)

    def _reconcile(self, job):
        order = job.order
        if self.is_revoked:
            raise FleetError("It was rolled back.", Cause.REPLACED)
        if job.order.upgrade or (job.power_mode and job.power_mode[0] != self.power_mode):
            self._require_window(order)
        if job.power_mode:
            self.power_mode = job.power_mode[0]
        if self.failed_health(job) and not (job.retry or order.goes_back):
            raise FleetError("It stays rejected.", Cause.REJECTED)
        is_declared = order.action in (Action.BUILD, Action.ACTIVATE) and not job.is_partial
        if is_declared or job.retry:
            self.unhealthy = (
                [] if is_declared else [each for each in self.unhealthy if each not in self.failed_health(job)]
            )
        sources = self.sources(job)
        if None in sources.values():
            raise FleetError("It is not kept.", Cause.NO_PREVIOUS_RELEASE)
        engines = self._build(job, sources)
        if order.action == Action.STAGE:
            self.staged = engines if engines != self.engines else self.staged
            return
        if engines != self.engines:
            self._switch(job, engines)
        if is_declared or self.staged == engines:
            self.staged = None

    def work(self):
        job, tensorrt, failure = self.open_job, self.tensorrt, None
        if job.order.upgrade:
            self.tensorrt = job.order.upgrade.version
        builds = [name for name, source in self.sources(job).items() if isinstance(source, str)]
        try:
            self._reconcile(job)
        except FleetError as error:
            failure, builds, self.tensorrt = error, [], tensorrt
        way_back = self.trial.way_back if self.probation() else None
        self.kept = [release for rank, release in enumerate(self.kept) if rank < KEPT or release == way_back]
        self.open_job, self.outcome_job = None, self.receipt.job
        self.outcome = Outcome(failure, built=builds, degraded=[name for name in builds if self.world.degrades(self)])
        return self.outcome
