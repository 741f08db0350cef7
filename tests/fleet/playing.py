"""Play a history on a world, and shrink one that goes wrong."""

import contextlib

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError

from tests.fleet.board import LONG_PROBATION, TENSORRTS
from tests.fleet.history import HAPPENINGS, SPOILS, history_of
from tests.fleet.knowledge import Broken
from tests.fleet.wishes import Options
from tests.fleet.world import World

_RUNS_TO_SETTLE = 4
_ROUNDS_WAITED = 2


class Player:
    def __init__(self, world):
        self.world = world
        self.last_run = None
        self._colleague = world.clone()

    def _happen(self, kind, board):
        if kind == "off":
            board.switch_off()
        elif kind == "on":
            board.is_on = True
        elif kind == "reflash":
            self.world.reflash(board.name)
        elif kind in ("poll", "begin"):
            board.poll(to_the_end=kind == "poll")
        elif kind == "mute":
            board.loses_reports = not board.loses_reports
        elif kind in ("late", "replay"):
            board.deliver_again(0 if kind == "late" else 2)
        elif kind == "apt":
            board.finish_job()
            board.tensorrt = next(each for each in TENSORRTS if each != board.tensorrt)
        else:
            setattr(board, f"is_{kind}", not getattr(board, f"is_{kind}"))

    def _run(self, step, checkout):
        options = step.what
        if options.limit and self.world.boards.keys().isdisjoint(options.limit):
            return
        run = self.world.start(checkout=checkout, **options._asdict())
        for tasks, _ in enumerate(run.steps(), 1):
            has_waited_enough = run.ledger.run().round > _ROUNDS_WAITED
            if has_waited_enough or (tasks == step.pause and step.meanwhile is None):
                return
            if tasks == step.pause:
                run.was_disturbed = True
                self.play(step.meanwhile)
        self.last_run = run

    def play(self, step):
        world = self.world
        own, other = (self._colleague, world.checkout) if step.by_colleague else (world.checkout, self._colleague)
        self.last_run = None
        if step.kind in HAPPENINGS and step.what in world.boards:
            self._happen(step.kind, world.boards[step.what])
        elif step.kind == "add":
            name, module, site, tensorrt = step.what
            world.add(name, module=module, site=site, tensorrt=tensorrt)
        elif step.kind == "declare":
            absent = [word[-1] for word in step.what if word.startswith("no ")]
            labels = [word for word in step.what if not word.startswith("no ")]
            world.declare(*labels, checkout=own, absent=tuple(dict.fromkeys([*own.wish.absent, *absent])))
        elif step.kind == "spoil":
            content, how = step.what
            getattr(world, SPOILS[how]).add((content, TENSORRTS[1]) if "10.7" in how else content)
        elif step.kind == "set":
            own.declare(**step.what)
        elif step.kind == "terms":  # in both checkouts, since the model's probation cannot change its length
            own.declare(**step.what)
            other.declare(**step.what)
        elif step.kind == "pin":
            pinned = dict(own.wish.own_models)
            if not pinned.pop(step.what, None) and own.wish.models:
                pinned[step.what] = own.wish.models
            own.declare(own_models=pinned)
        elif step.kind == "own play":
            with contextlib.suppress(FleetError):
                world.own_play(*step.what)
        elif step.kind == "lose":
            world.lose_log(own)
        elif step.kind == "pull" and other.wish.models:
            world.pull(own, other)
        elif step.kind == "hours":
            world.let_half_a_day_pass()
        elif step.kind == "minutes":
            world.let_minutes_pass()
        elif step.kind == "enroll" and own.wish.models:
            world.enroll(*filter(world.boards.__contains__, step.what.split(",")), checkout=own)
        elif step.kind == "wait":
            world.let_jobs_end()
        elif step.kind == "run" and own.wish.models and world.boards:
            self._run(step, own)

    def _devices(self):
        boards = self.world.boards.values()
        return self.world.live(), [(board.builds, board.is_working, board.probation()) for board in boards]

    def _rebuild(self, **options):
        return self.world.run("upgrade" if self.world.checkout.wish.tensorrt else "rebuild", **options)

    def _repeat(self):
        log = self.world.checkout.log
        runs = _RUNS_TO_SETTLE
        if self.world.checkout.wish.probation == LONG_PROBATION:  # each wave takes a run
            runs += 2 * len(self.world.boards)
        runs += 4 * len(self.world.pulling)  # each report takes one too
        for _ in range(runs):
            if self.world.pulling:  # an order that has failed is not repeated at once
                self.world.hour += 48
                self.world.poll()
            devices, entries = self._devices(), set(log.documents())
            run = self._rebuild()
            self.world.let_jobs_end()
            self.world.let_applications_run()
            added = log.documents().keys() - entries
            if not run.ok:  # each try of a host that fails is a wave
                added = [name for name in added if not name.startswith("waves/")]
            if self._devices() == devices and not (added or run.hosts_with("probation") or run.posted):
                return run
        raise Broken(11, f"`rebuild` still changes something after {runs} runs:\n{run.summary}")

    def _mend_the_links(self):
        world = self.world
        for board in world.boards.values():
            board.loses_reports = False
        world.let_jobs_end()
        world.enroll(*world.pulling)

    def settle(self):
        """The faults stop. What is then left must be something that only the operator can put right."""
        world = self.world
        if not (world.boards and world.checkout.wish.models):
            return
        for spoiled in SPOILS.values():
            getattr(world, spoiled).clear()
        world.hour += 0 if world.is_night else 12
        for board in world.boards.values():
            board.is_on = True
            board.is_busy = board.is_full = board.is_flaky = board.is_dead = False
        wish = world.checkout.wish
        world.pull(world.checkout, self._colleague)
        world.checkout.wish = wish
        if world.pulling:
            self._mend_the_links()
        run = self._repeat()
        if "probation" in run.summary and run.ok:
            raise Broken(11, f"with no fault left, hosts still wait for a probation:\n{run.summary}")
        if run.hosts_with("pending"):
            raise Broken(11, f"with no fault left, hosts stay pending:\n{run.summary}")
        if run.ok:
            return
        causes = {verdict.cause for verdict in run.run_state.verdicts.values()} - {None}
        says_what_to_do = "trt_engines_retry" in run.summary or "which it lacks. Run" in run.summary
        if wish.probation:  # a first release that fails its probation stays, and has no place in the ring
            says_what_to_do = says_what_to_do or "is no release that it should run. Widen the ring" in run.summary
        if not (causes <= {"rejected", "log_behind", "missing_file"} and (causes or says_what_to_do)):
            raise Broken(11, f"with no fault left, `rebuild` ends with:\n{run.summary}")
        world.declare("a0", "b0", "c0", ring=None, own_models={})
        self._rebuild(take_over=True)
        if set((run := self._repeat()).statuses.values()) != {"current"}:
            raise Broken(11, f"a new version does not reach every host:\n{run.summary}")


def failure_of(steps, new_world=lambda: contextlib.nullcontext(World())):
    """None if the invariants hold."""
    with new_world() as world:
        player = Player(world)
        try:
            for step in steps:
                player.play(step)
            player.settle()
        except Exception as error:  # a crash of the product is a failure too
            return error
    return None


def _simpler(steps):
    for index, step in reversed(list(enumerate(steps))):
        yield [*steps[:index], *steps[index + 1 :]]
        others = [step._replace(pause=None, meanwhile=None)] if step.pause is not None else []
        if step.kind == "run" and step.what != Options(step.what.operation):
            others.append(step._replace(what=Options(step.what.operation)))
        if step.kind == "set":
            others += [
                step._replace(what={key: step.what[key] for key in step.what if key != name}) for name in step.what
            ]
        yield from ([*steps[:index], other, *steps[index + 1 :]] for other in others)


def _kind_of(failure):
    return type(failure), getattr(failure, "invariant", None)


def explain(seed, steps=None, **world):
    """The failure of that history, with the shortest history found that fails in the same way."""
    steps = steps or history_of(seed, has_packages=not world)
    if (failure := failure_of(steps, **world)) is None:
        return f"History {seed} holds."
    kind = _kind_of(failure)
    while simpler := next((each for each in _simpler(steps) if _kind_of(failure_of(each, **world)) == kind), None):
        steps = simpler
    failure = failure_of(steps, **world)
    what = failure if isinstance(failure, Broken) else repr(failure)
    return "\n".join(
        [f"History {seed}:", *(f"  {step}" for step in steps), "  The faults stop, and the operator pulls", f"{what}"]
    )
