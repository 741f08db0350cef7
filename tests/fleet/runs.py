"""One run of a command: the real loop, driven as the playbook drives it. It pauses between any two tasks."""

import contextlib
import functools

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Options as OrderOptions
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Order
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import Author
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import (
    Declared,
    Host,
    HostState,
    Operation,
    Policy,
    Run,
    numbered_after,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.loop import Rollout
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.pull_loop import PullLoop, learn
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.summary import RunState, awaited, run_result
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.windows import Window

from tests.fleet.wishes import Asked, pin_of

_MOST_WAVES = 400
_NIGHT = Window("22:00", "04:00", "UTC")
_NOT_ASKED = HostState()


@functools.lru_cache(maxsize=4096)
def _declared(models, absent, precision, tensorrt, power_mode):
    pins = {name: pin_of(name, version, precision) for name, version in models}
    return Declared(Release(pins, tensorrt, list(power_mode)), list(absent))


class MemoryLedger:
    def __init__(self, run, hosts):
        self._run = run
        self._hosts = hosts
        self._states = {}

    def run(self):
        return self._run

    def save_run(self, run):
        self._run = run

    def inventory(self):
        return self._hosts

    def read_the_rest(self):
        return False

    def host(self, name):
        return self._hosts[name]

    def state(self, name):
        return self._states.get(name, _NOT_ASKED)

    def save_state(self, name, state):
        self._states[name] = state


class _Watched:
    """Tells the oracle of each order that a device takes."""

    def __init__(self, run, board, device):
        self._run = run
        self._board = board
        self._device = device

    def __getattr__(self, name):
        return getattr(self._device, name)

    def start(self, order, log):
        job = self._device.start(order, log)
        self._run.world.oracle.ordered(self._run, self._board, order)
        return job


class SimulatedRun:
    def __init__(self, world, checkout, options):
        self.world = world
        self.checkout = checkout
        self.options = options
        self.wish = checkout.wish
        self.hosts = [name for name in world.boards if options.limit is None or name in options.limit]
        self.changes_hosts = not options.check and options.operation != "audit"
        self.log = checkout.log if self.changes_hosts else checkout.log.scratch()
        self.answered = {}  # what was live on each, when it was last asked
        self.was_disturbed = False
        self.waves = []
        self.posted = []  # the hosts that pull and were given an order
        self.run_state = None
        policy = Policy(**{"waves": ["10%", "30%", "100%"], **self.wish.policy}, take_over=options.take_over)
        run = Run(
            world.now(),
            Operation(options.operation),
            options.check,
            policy,
            Author(checkout.name),
            self.hosts,
            self.log.read().height,
            until_done=options.until_done,
        )
        self.ledger = MemoryLedger(run, {name: self._host(board) for name, board in world.boards.items()})
        self._rollout = Rollout(self.ledger, self.log)
        self.pulling = [name for name in self.hosts if name in world.pulling]

    def _host(self, board):
        wish, options = self.wish, self.options

        def declared(only):
            models, absent = wish.for_host(board.name, only)
            return _declared(tuple(models.items()), absent, board.precision, wish.tensorrt, wish.power_mode)

        return Host(
            board.name,
            declared(None),
            declared(options.only) if options.only else None,
            options.to or {},
            options.stage,
            options.retry,
            options.force,
            wish.ring,
            board.site,
            wish.site_limit,
            board.name in wish.canaries,
            wish.has_tasks,
            window=_NIGHT if board.site in wish.night_sites else None,
        )

    def asked(self, name):
        return Asked(self.wish, *self.wish.for_host(name, self.options.only), self.options)

    def recipe(self, order, name, pin):
        """For the model of a device."""
        return None if order.rollout in self.log.read().learned else self.log.recipes.get((name, pin.identity))

    def recipes(self, order):
        return None if order.rollout in self.log.read().learned else self.log.recipes

    def _device(self, name, *, is_in_turn=False):
        board = self.world.boards[name]
        return _Watched(self, board, board.device(self.asked(name), self, is_in_turn=is_in_turn))

    def _heard(self, name):
        if self.ledger.state(name).report:
            self.answered[name] = self.world.oracle.heard(self, self.world.boards[name])

    def survey_those_that_pull(self):
        """And decide once, with no oracle."""
        PullLoop(self.ledger, self.log, self.world.stores(self)).gather(self.pulling)
        self.run_state = RunState(dict(self._rollout.decide(self.pulling, self.world.now()).verdicts))

    def _gather(self):
        stores, oracle = self.world.stores(self), self.world.oracle
        if self.changes_hosts and learn(self.log, stores).keys:
            self.world.enter_keys(self)
        PullLoop(self.ledger, self.log, stores).gather(self.pulling)
        for name in self.pulling:
            state, board = self.ledger.state(name), self.world.boards[name]
            if state.report is None:
                continue
            told = stores.of(name).report(self.log.read(), name).document
            if board.is_as_in(told) and not state.pulled.open_turn:
                self._heard(name)
            else:
                self.answered.pop(name, None)
                oracle.heard_of_old(self, board, state.report, is_of_its_order=not state.pulled.open_turn)
            oracle.waits_for(self, board, is_overdue=self.world.time() - state.pulled.reported > state.pulled.patience)

    def _decide_for_all(self, present):
        """The hosts that pull get their orders here."""
        while self.pulling:
            assignment = self._decide([*present, *self.pulling])
            left = PullLoop(self.ledger, self.log, self.world.stores(self)).carry_out(assignment)
            for name in filter(self.pulling.__contains__, [*assignment.errands, *assignment.turns]):
                self._note_what_was_written(name, assignment)
            if left:
                return left
        return self._decide(present)

    def _note_what_was_written(self, name, assignment):
        board, oracle, pulled = self.world.boards[name], self.world.oracle, self.ledger.state(name).pulled
        if name in assignment.turns and pulled and pulled.open_turn and not self.ledger.state(name).turns:
            self.answered.pop(name, None)
            self.posted.append(name)
            oracle.turn_began(self, board)
            oracle.ordered(self, board, assignment.turns[name].order)
        elif pulled and pulled.is_withdrawn:
            oracle.withdrawn(board)

    def _decide(self, present):
        assignment = self._rollout.decide(present, self.world.now())
        if assignment.entries:
            self.world.keep_recipes(self)
        self.world.oracle.decided(self, assignment)
        self.run_state = RunState(
            dict(assignment.verdicts), [*assignment.canaries], [*assignment.waves], assignment.refusal
        )
        return assignment

    def _each(self, hosts, step):
        """As one task. Returns the hosts on which it did not fail."""
        passed = []
        for name in hosts:
            with contextlib.suppress(FleetError):
                step(name, self._device(name, is_in_turn=True))
                passed.append(name)
        return passed

    def _wave(self, hosts, present):
        boards, has_tasks = self.world.boards, self.wish.has_tasks
        self.waves.append(hosts)
        opened = self._each(hosts, self._rollout.open_turn)
        yield "before the tasks that drain"
        for name in opened:
            self.world.oracle.turn_began(self, boards[name])
            boards[name].is_drained = boards[name].is_drained or (
                has_tasks and boards[name].is_on and boards[name].is_marked()
            )
        delivered = self._each(opened, self._rollout.deliver)
        yield "during the builds"
        self._each(delivered, self._rollout.follow)
        for name in delivered:
            self._heard(name)
        yield "before the tasks that put robots back to work"
        for name in opened if has_tasks else ():
            if boards[name].is_on:
                boards[name].is_drained = False
                self._each([name], self._rollout.close_turn)
            else:  # Ansible drops a host that is unreachable in the operator's tasks
                present.remove(name)
        for name in opened:
            self.world.oracle.turn_ended(self, boards[name])

    def _round(self, hosts):
        present = [name for name in hosts if name not in self.pulling]
        if self.pulling:
            self._gather()
        for name in present:
            self._rollout.survey(name, self._device(name))
            self._heard(name)
        yield "after the survey"
        for _ in range(_MOST_WAVES):
            assignment = self._decide_for_all(present)
            if not (assignment.errands or assignment.turns):
                return
            present = [name for name in present if name in assignment.remaining]
            only_sends = not assignment.turns and all(errand.receives for errand in assignment.errands.values())
            if not only_sends:  # the model of a device has no files
                yield "after it has decided"
            for name, errand in assignment.errands.items():
                self._rollout.run_errand(name, errand, self._device(name))
                if errand.awaits:
                    self._heard(name)
            if assignment.turns:
                yield from self._wave(list(assignment.turns), present)
        raise AssertionError("the run never ends")

    def steps(self):
        """Yields where it is. With --until-done it goes on for as long as it is asked to."""
        self.world.oracle.run_began(self)
        yield from self._round(list(self.hosts))
        while hosts := awaited(self.run_state, self.ledger.run()):
            yield "between two rounds"
            self.ledger.save_run(self.ledger.run().replace(round=self.ledger.run().round + 1))
            yield from self._round(hosts)
        self.world.oracle.run_ended(self)

    def order_directly(self):
        self.world.oracle.run_began(self)
        for name in self.hosts:
            device = self._device(name)
            report, plan, *_ = device.survey()
            if plan.failure:
                raise plan.failure
            order = numbered_after(Order(OrderOptions(), run=self.ledger.run().id), report.receipt)
            device.follow(device.start(order, {"add": {}, "drop": [], "seen": report.entries, "alarming": []}))

    @property
    def statuses(self):
        return {name: str(verdict.status) for name, verdict in self.run_state.verdicts.items()}

    @property
    def causes(self):
        return {name: str(verdict.cause) for name, verdict in self.run_state.verdicts.items() if verdict.cause}

    @property
    def changed(self):
        return [name for name, verdict in self.run_state.verdicts.items() if verdict.changed]

    def hosts_with(self, status):
        return [name for name, found in self.statuses.items() if found == status]

    @property
    def ok(self):
        return not any(verdict.is_bad(self.ledger.run()) for verdict in self.run_state.verdicts.values())

    @property
    def summary(self):
        return "\n".join(run_result(self.run_state, self.ledger.run())["summary"])
