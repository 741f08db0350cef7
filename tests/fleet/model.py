"""A small model of a device. test_simulation.py holds it and its delivery to the real ones."""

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
        self.open_job = None
        self.is_revoked = False
        self.in_turn = False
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

    def receipt_outcome(self):
        if self.open_job is None:
            return self.outcome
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

    def _switch(self, job, engines):
        order, before = job.order, self.engines
        if self.is_busy:
            raise FleetError("It is busy.", Cause.BUSY)
        is_same = {name: each.pin for name, each in before.items()} == {
            name: each.pin for name, each in engines.items()
        }
        is_repair = is_same and not (job.force or job.retry or order.goes_back or order.action == Action.ACTIVATE)
        reason = Reason.ROLLBACK if order.goes_back else Reason.REPAIR if is_repair else Reason.REBUILD
        self._note(before, engines, reason, order.run)
        is_unhealthy = self.is_unhealthy(engine.content for engine in engines.values())
        if is_unhealthy and not order.goes_back:
            old, new = ({name: each.pin.identity for name, each in side.items()} for side in (before, engines))
            self.unhealthy.append({name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)})
            self.staged = None
            self._note(engines, before, Reason.HEALTH, order.run)
        else:
            earlier = self.kept[1:] if is_repair else self.kept
            self.kept = [engines, *(release for release in earlier if release != engines)][:KEPT]
        if is_unhealthy:
            raise FleetError("The health check failed.", Cause.HEALTH)

    def _reconcile(self, job):
        order = job.order
        if self.is_revoked:
            raise FleetError("It was rolled back.", Cause.REPLACED)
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
        self.open_job = None
        self.outcome = Outcome(failure, built=builds, degraded=[name for name in builds if self.world.degrades(self)])
        return self.outcome
