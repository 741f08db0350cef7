"""Robots, checkouts and model files, and what an operator does with them."""

import datetime
import itertools

from tests.fleet.board import TENSORRTS
from tests.fleet.checkouts import Checkout, MemoryLog
from tests.fleet.model import ModelBoard
from tests.fleet.oracle import Oracle
from tests.fleet.runs import SimulatedRun
from tests.fleet.wishes import Options, Version, Wish, pin_of

_FIRST_MIDNIGHT = datetime.datetime(2027, 1, 1, tzinfo=datetime.UTC)


class World:
    """With the model of a device, and logs in memory."""

    tensorrts = TENSORRTS
    pulling = ()  # the hosts that do

    def __init__(self):
        self.boards = {}
        self.unbuildable = set()  # contents, each alone or with the only TensorRT that cannot build it
        self.unhealthy = set()
        self.dying_late = set()
        self.flapping = set()
        self.hour = 23  # since the first midnight, in UTC
        self.degrading = set()  # hosts
        self.oracle = Oracle(self)
        self._clock = itertools.count(1)
        self.checkout = Checkout("the operator", self.new_log(), Wish())

    def new_log(self):
        return MemoryLog()

    def new_board(self, name, **hardware):
        return ModelBoard(self, name, **hardware)

    def keep_recipes(self, run):
        for board in self.boards.values():
            for name, version in run.wish.for_host(board.name)[0].items():
                run.log.recipes[name, pin_of(name, version, board.precision).identity] = version.content

    def degrades(self, board):
        return board.name in self.degrading

    def now(self):
        moment = _FIRST_MIDNIGHT + datetime.timedelta(hours=self.hour, microseconds=next(self._clock))
        return moment.isoformat(timespec="microseconds")

    def time(self):
        return _FIRST_MIDNIGHT.timestamp() + self.hour * 3600

    @property
    def is_night(self):
        return not 4 <= self.hour % 24 < 22

    # What happens to robots.

    def add(self, *names, **hardware):
        for name in names:
            self.boards[name] = self.new_board(name, **hardware)

    def reflash(self, name):
        board = self.boards[name]
        board.flash()
        board.is_drained = False
        self.oracle.reflashed(board)

    def switch_off(self, *names):
        for name in names:
            self.boards[name].switch_off()

    def switch_on(self, *names):
        for name in names:
            self.boards[name].is_on = True

    def let_jobs_end(self):
        for board in self.boards.values():
            board.finish_job()

    def let_applications_run(self):
        for board in self.boards.values():
            board.live_on()

    def let_half_a_day_pass(self):
        """A job that was left is still at work."""
        self.hour += 12
        self.let_applications_run()

    def let_minutes_pass(self):
        """More than a robot that pulls is waited for."""
        self.hour += 0.3

    # What the operator does.

    def declare(self, *labels, checkout=None, **variables):
        """A label such as a2 is version 2 of the model a. As a2-fixed, it is a corrected file under that label."""
        checkout = checkout or self.checkout
        models = {label[0]: Version(label.partition("-")[0], label) for label in labels}
        absent = variables.pop("absent", checkout.wish.absent)
        absent = tuple(name for name in absent if name not in models)
        models = {name: version for name, version in {**checkout.wish.models, **models}.items() if name not in absent}
        checkout.declare(models=models, absent=absent, **variables)

    def clone(self, name="a colleague", *, with_log=True):
        checkout = Checkout(name, self.new_log(), self.checkout.wish)
        checkout.seen |= self.checkout.seen
        if with_log:
            self.pull(checkout, self.checkout)
        return checkout

    def pull(self, checkout, other):
        checkout.pull(other)
        self.oracle.pulled(checkout.log, other.log)

    def lose_log(self, checkout=None):
        (checkout or self.checkout).log = self.new_log()

    def start(self, operation="rebuild", *, checkout=None, limit=None, **options):
        limit = tuple(limit.split(",")) if isinstance(limit, str) else limit
        return SimulatedRun(self, checkout or self.checkout, Options(operation, limit, **options))

    def run(self, operation="rebuild", *, at=None, then=None, skip=0, **options):
        """Once it is `at` that place, after `skip` other times, `then` is called. With none, that is Ctrl-C."""
        run = self.start(operation, **options)
        places = 0
        for place in run.steps():
            if place == at:
                places += 1
            if place == at and places == skip + 1:
                if then is None:
                    break
                run.was_disturbed = True
                then()
            assert places < 50, "it waits for ever"
        return run

    def own_play(self, hosts, *labels):
        """The module, which knows nothing of rollouts. Nor did the releases that kept no log."""
        checkout = self.clone(with_log=False)
        self.declare(*labels, checkout=checkout)
        self.start(checkout=checkout, limit=hosts).order_directly()

    def release(self, *labels, checkout=None, **variables):
        self.declare(*labels, checkout=checkout, **variables)
        return self.run(checkout=checkout)

    def begin(self, hosts, *labels, **variables):
        """Robots r1, r2 and so on, all of one class, with their first release."""
        self.add(*(f"r{number + 1}" for number in range(hosts)))
        assert self.release(*labels, **variables).ok

    def live(self):
        """For each host, as a1+b2."""
        return ["+".join(sorted(board.live().values())) for board in self.boards.values()]

    def builds(self):
        return [board.builds for board in self.boards.values()]
