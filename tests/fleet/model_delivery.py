"""A small model of the delivery to a `ModelBoard`: its surveys, plans and jobs."""

import functools
from typing import NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.health import Condition, Health
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.history import (
    Rejection,
    RejectionCause,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import (
    Action,
    Options,
    Order,
    PackageUpgrade,
    Receipt,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import PinnedModel, Release
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import (
    BoardFacts,
    EngineState,
    EngineStatus,
    Installation,
    Outcome,
    PowerMode,
    Report,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import HostPlan
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.loop import Survey

from tests.fleet.wishes import pin_of

_MODES = [PowerMode(0, "15W", "0"), PowerMode(1, "25W", "0")]
_EARLIER = (Action.REPAIR, Action.ROLLBACK)
_NO_OPTIONS = Options()


class Engine(NamedTuple):
    pin: PinnedModel
    content: str
    tensorrt: str
    serial: int


class Job(NamedTuple):
    order: Order
    brought: dict  # by name, each model's pin and content
    absent: tuple
    is_partial: bool
    retry: bool = False
    force: bool = False
    power_mode: tuple = ()
    probation: int = 0

    @property
    def identity(self):
        order = self.order
        asked = (order.action, order.release and order.release.digest, order.goes_back, sorted(self.brought), self[2:])
        return repr(asked)


@functools.cache
def _facts(module, power_mode):
    mode = next(each for each in _MODES if each.name == power_mode)
    return BoardFacts(True, module, "8.7", 0, "36.4.3", "6.2", "12.6", "0", mode, _MODES, False, False, {})


@functools.cache
def _installation(version):
    return Installation("trtexec", version, ["trtexec"])


@functools.cache
def _status(version):
    return EngineStatus(EngineState.CURRENT, [], version=version)


@functools.lru_cache(maxsize=4096)
def _release(engines):
    return Release({name: pin for name, pin, _ in engines}, next((built for _, _, built in engines), ""))


def _is_staged(board, sources):
    changing = [name for name in {**board.engines, **sources} if board.engines.get(name) != sources.get(name)]
    return bool(board.staged and changing) and all(board.staged.get(name) == sources.get(name) for name in changing)


def _health(board):
    if board.is_working or not board.kept:
        return None
    condition = Condition.FAILING if board.application_fails() else Condition.RUNNING
    crashes = {"app": 1} if board.application_flaps() else {}
    return Health(condition, "no frames", crashes, board.was_unhealthy)


class ModelDevice:
    """What `PushedDevice` is to the loop."""

    def __init__(self, board, asked, run, is_in_turn):
        self._board = board
        self._asked = asked
        self._run = run
        self._is_in_turn = is_in_turn
        self._job = None

    def _reach(self):
        self._board.require_on(is_in_turn=self._is_in_turn)
        return self._board

    def _declared(self, order):
        wish, models, absent, options = self._asked
        brought = {name: (pin_of(name, each, self._board.precision), each.content) for name, each in models.items()}
        is_partial = options.only is not None or not (models or absent)
        force = options.force and order.action != Action.ACTIVATE
        return Job(order, brought, absent, is_partial, options.retry, force, wish.power_mode, wish.probation)

    def _report(self, job, sources, *, asks_busy):
        board = self._board
        is_complete = all(isinstance(source, Engine) for source in sources.values())
        is_rejected = board.failed_health(job) and not (job.retry or job.order.goes_back)
        return Report(
            _facts(board.module, board.power_mode),
            _installation(board.tensorrt),
            "live" if board.kept else None,
            {},
            [],
            0,
            None,
            {name: _status(engine.pin.version) for name, engine in board.engines.items()},
            {},
            last_failure=board.outcome and board.last_outcome().failure,
            busy=FleetError("It is busy.", Cause.BUSY) if asks_busy and board.is_busy else None,
            rejected=[Rejection(RejectionCause.HEALTH, {})] if is_rejected else [],
            job_runs=board.is_working,
            staged=is_complete and _is_staged(board, sources),
            needs_repair=not board.loads(),
            history=board.history,
            releases=[
                _release(tuple((name, *each[:1], each.tensorrt) for name, each in kept.items())) for kept in board.kept
            ],
            receipt=board.receipt,
            receipt_outcome=board.receipt_outcome(),
            entries=list(board.copy),
            in_turn=board.in_turn,
            health=_health(board),
            probation=board.trial and board.trial.probation,
        )

    def _refusal(self, job, report, sources, *, has_work, builds, upgrades):
        wish, operation = self._asked.wish, self._asked.options.operation
        checks_version = job.order.action not in _EARLIER and not upgrades
        if checks_version and not self._board.tensorrt.startswith(wish.tensorrt):
            return FleetError("It has another TensorRT.", Cause.TENSORRT_VERSION)
        if None in sources.values():
            return FleetError("It is not kept.", Cause.NO_PREVIOUS_RELEASE)
        if report.rejected:
            return report.unresolved_failure
        if operation == "activate" and builds and job.order.action not in _EARLIER:
            return FleetError("Nothing is staged.", Cause.NOT_STAGED)
        return report.busy if has_work else None

    def _survey(self, job, *, asks_busy=False):
        board, wish = self._board, self._asked.wish
        self._job, sources = job, board.sources(job)
        report = self._report(job, sources, asks_busy=asks_busy)
        upgrades = self._asked.options.operation == "upgrade" and not board.tensorrt.startswith(wish.tensorrt)
        upgrades = upgrades and job.order.action not in _EARLIER
        builds = [name for name, source in sources.items() if upgrades or isinstance(source, str)]
        differs = sources != board.engines
        is_off_mode = bool(job.power_mode) and board.power_mode != job.power_mode[0]
        forgives = job.retry and bool(board.failed_health(job))
        waits = report.staged and job.order.action == Action.STAGE
        has_work = (differs and not waits) or is_off_mode or upgrades or forgives or board.is_working
        failure = self._refusal(job, report, sources, has_work=has_work, builds=builds, upgrades=upgrades)
        only_waits = report.staged and board.loads() and not (is_off_mode or board.is_working)
        reasons = [] if only_waits else ["it differs"]
        plan = HostPlan(
            reasons if has_work or not board.loads() else [],
            has_work,
            needs_window=is_off_mode or upgrades,
            builds=builds,
            failure=failure,
            needs_packages=upgrades and not job.order.upgrade,
            upgrades=upgrades,
            upgrade=job.order.upgrade,
        )
        return Survey(report, plan)

    def survey(self):
        self._reach()
        options = self._asked.options
        asks_busy = not self._is_in_turn and options.operation != "audit"
        if options.operation == "rollback":
            job = Job(Order(_NO_OPTIONS, action=Action.REPAIR), {}, (), True)
            return self._survey(job, asks_busy=asks_busy and bool(self._board.kept))
        action = Action.STAGE if options.stage else Action.ACTIVATE if options.operation == "activate" else Action.BUILD
        return self._survey(self._declared(Order(_NO_OPTIONS, action=action)), asks_busy=asks_busy)

    def judge(self, report):
        action = Action.STAGE if self._asked.options.stage else Action.BUILD
        return self._survey(self._declared(Order(_NO_OPTIONS, action=action))._replace(retry=False, force=False))

    def _with_lacking(self, job):
        """From today's declaration, or from the log's recipes."""
        board, today = self._board, self._declared(job.order).brought
        brought, wanted = dict(job.brought), dict(job.order.release.models)
        changes_nothing_live = all(wanted.get(name) == engine.pin for name, engine in board.engines.items())
        is_enough = changes_nothing_live and today.keys() <= wanted.keys()
        may_leave_out = not board.is_working and (job.order.action != Action.REPAIR or is_enough)
        for name, source in board.sources(job).items():
            if name in brought or isinstance(source, Engine):
                continue
            pin = wanted[name]
            content = (
                today[name][1] if name in today and today[name][0] == pin else self._run.recipe(job.order, name, pin)
            )
            is_forgotten = may_leave_out and name not in today and name not in self._asked.absent
            if content:
                brought[name] = (pin, content)
            elif is_forgotten and len(wanted) > 1 and not any(name in release for release in board.kept):
                del wanted[name]
            elif source is None and job.order.rollout in self._run.log.read().learned:
                raise FleetError("This project's log lacks its rollout.", Cause.LOG_BEHIND)
            elif source is None:
                raise FleetError("Its files are nowhere.", Cause.MISSING_FILE)
        order = job.order
        if wanted != order.release.models:
            order = order.replace(release=order.release.replace(models=wanted))
        return job._replace(order=order, brought=brought)

    def survey_for(self, order):
        self._reach()
        if order.action in _EARLIER:
            power_mode = tuple(order.release.power_mode) if order.release else ()
            job = Job(order, {}, (), order.partial, power_mode=power_mode, probation=self._asked.wish.probation)
        else:
            job = self._declared(order)
        return self._survey(self._with_lacking(job) if order.release and order.action != Action.ROLLBACK else job)

    def prefetch_packages(self):
        self._reach()
        version = next(each for each in self._board.world.tensorrts if each.startswith(self._asked.wish.tensorrt))
        return self._survey(self._declared(Order(_NO_OPTIONS, upgrade=PackageUpgrade(version, True, 0))))

    def read_log(self, names):
        return {name: self._reach().copy[name] for name in names}

    def _keep(self, add, drop):
        self._board.copy = {name: entry for name, entry in {**self._board.copy, **add}.items() if name not in drop}

    def keep_log(self, add, drop, revoke):
        board = self._reach()
        if revoke and board.open_job and board.receipt.name == revoke:
            board.is_revoked = True
        self._keep(add, drop)
        return board.receipt

    def open_turn(self, *, owes_tasks):
        self._board.require_on(is_in_turn=not self._asked.options.until_done)
        if self._board.is_busy:
            raise FleetError("It is busy.", Cause.BUSY)
        self._board.in_turn = self._board.in_turn or owes_tasks

    def start(self, order, log):
        board = self._reach()
        job = self._job._replace(
            order=self._job.order.replace(number=order.number, replaces=order.replaces, run=order.run)
        )
        news = board.copy.keys() - {*log["seen"], *log["add"]}
        last = board.receipt
        is_next = last is None or last.name in order.replaces or last.identity == job.identity
        if not is_next or any(kind in name for name in news for kind in log["alarming"]):
            raise FleetError("Another run has come between.", Cause.CHANGED_MEANWHILE)
        self._keep(log["add"], log["drop"])
        is_same = board.open_job is not None and board.open_job.identity == job.identity and not board.is_revoked
        if is_same and board.is_working:
            return last.job
        board.finish_job()
        number = last.job if is_same else last.job + 1 if last else 1
        release = job.order.release.digest if job.order.release else None
        board.receipt = Receipt(
            max(order.number, last.number if last else 0), job.identity, number, release, order.rollout, order.wave
        )
        board.open_job, board.is_revoked, board.is_working = job, False, True
        return number

    def follow(self, job):
        board = self._reach()
        if board.receipt is None or board.receipt.job < job:
            raise FleetError("The device has no such job.", Cause.NO_SUCH_JOB)
        if board.receipt.job > job:
            board.finish_job()
            board.await_verdict(job)
            return Outcome(FleetError("Another job took this one's place.", Cause.REPLACED))
        board.is_working = board.open_job is not None
        board.finish_job()
        board.await_verdict(job)
        return board.last_outcome().replace(survey=self.judge(None).report)

    def close_turn(self):
        self._reach().in_turn = False
