"""Invariants 12 to 15, of the application, its probation and its window. It imports none of the policy."""

import collections
from dataclasses import dataclass

from tests.fleet.knowledge import Broken, Fact, words

AS_PLANNED = ("current", "waiting", "staged", "probation")


@dataclass(eq=False)
class Switch:
    """The last one of a host."""

    rollout: str
    earlier: dict  # what was live before it
    tensorrt: str  # that built that
    can_go_back: bool
    is_excused: bool  # its application was unhealthy before, or the operator has said that the release is not to blame
    is_new: bool  # the host had never had a release of that rollout


@dataclass(eq=False)
class Sighting(Fact):
    """Of a host that is unhealthy, or in probation."""

    rollout: str = ""
    device_class: tuple = ()
    is_in_probation: bool = False
    fleet: tuple = ()  # the hosts that there were


class ApplicationOracle:
    def __init__(self, world, runs_rejected):
        self._world = world
        self._runs_rejected = runs_rejected
        self._switches = {}
        self._before_job = {}  # by host: whether it was unhealthy, whether it could go back, and its TensorRT
        self._night_only = {}  # by host, as its last order was given
        self._sightings = {}
        self._given_a_turn = set()  # that has not ended
        self._rollouts = collections.defaultdict(set)  # by host, those of which it has been given an order

    def facts(self):
        return self._sightings.values()

    def forget(self, host):
        self._switches.pop(host, None)
        self._sightings.pop(host, None)

    def is_evidence(self, host):
        return host in self._switches and not self._switches[host].is_excused

    # What happens on robots.

    def job_began(self, board):
        has_way_back = bool(board.live()) and board.loads() and not board.probation()
        self._before_job[board.name] = (board.is_unhealthy(), has_way_back, board.tensorrt)

    def job_ended(self, board, order, cause, before):
        name, (was_unhealthy, has_way_back, tensorrt) = board.name, self._before_job[board.name]
        if was_unhealthy and cause == "health" and not order.goes_back:
            raise Broken(14, f"a release has failed on {name}, whose application was unhealthy before")
        if board.live() == before:
            if order.action != "stage" and name in self._switches:  # it may have new engines, and a new probation
                self._switches[name].can_go_back = False
                self._switches[name].is_new &= not board.probation()
                self._sightings.pop(name, None)
                self._switches[name].is_excused |= was_unhealthy
            return
        if self._night_only.get(name) and not (self._world.is_night or order.goes_back):
            raise Broken(15, f"{name} switched to {words(board.live())} outside its window")

        self.forget(name)
        if not order.goes_back:
            is_new = order.rollout not in self._rollouts[name]
            self._switches[name] = Switch(order.rollout, before, tensorrt, has_way_back, was_unhealthy, is_new)
        self._rollouts[name].add(order.rollout)

    def probation_ended(self, board, probation, before, was_unhealthy):
        name, live, switch = board.name, board.live(), self._switches.get(board.name)
        if live != before and not (was_unhealthy or probation.failure):
            raise Broken(13, f"{name} left {words(before)} in its probation, though the application was well")
        if live != before and (board.is_busy or not (live and board.loads())):
            raise Broken(13, f"{name} went back to {words(live)} while it was busy, or to nothing that loads")
        if live != before:
            self._sightings.pop(name, None)
            if switch:
                switch.is_new = False
        if switch is None or switch.is_excused or board.is_busy or not was_unhealthy:
            return
        if switch.can_go_back and switch.tensorrt == board.tensorrt and live != switch.earlier:
            raise Broken(13, f"the application failed on {name} in its probation, and {words(live)} is live")

    # What runs do.

    def run_began(self, run):
        run.sightings = {}
        run.heard_unhealthy = {}
        if run.options.retry and run.changes_hosts:
            self._sightings.clear()
            for switch in self._switches.values():
                switch.is_excused = True

    def heard(self, run, board):
        name, switch, probation = board.name, self._switches.get(board.name), board.probation()
        run.heard_unhealthy[name] = board.is_unhealthy() and not board.is_working
        run.sightings.pop(name, None)
        is_plain = switch and switch.is_new and switch.rollout and board.loads() and not switch.is_excused
        is_in_service = not (board.is_working or board.is_marked() or board.job())
        has_switched = switch and switch.earlier != board.live()
        is_in_probation = bool(probation and not probation.failure)
        if (
            is_plain
            and is_in_service
            and has_switched
            and (is_in_probation or (board.is_unhealthy() and not probation))
        ):
            known = self._sightings.get(name)
            if known is None or known.is_in_probation != is_in_probation:
                self._sightings[name] = Sighting(
                    name, [], None, switch.rollout, board.device_class, is_in_probation, tuple(self._world.boards)
                )
            run.sightings[name] = self._sightings[name]
        else:
            self._sightings.pop(name, None)

    def heard_of_old(self, run, board, is_unhealthy):
        run.heard_unhealthy[board.name] = is_unhealthy
        run.sightings.pop(board.name, None)
        self._sightings.pop(board.name, None)

    def _known_to(self, run, rollout):
        return [each for each in self._sightings.values() if each.rollout == rollout and each.is_known_to(run)]

    def _check_turn(self, run, board, turn):
        name, order = board.name, turn.order
        has_had_it = order.rollout in self._rollouts[name] or not (run.answered.get(name) and board.live())
        is_same = order.release is None or {pin.version for pin in order.release.models.values()} == {
            content.partition("-")[0] for content in run.answered.get(name, {}).values()
        }
        if order.goes_back or has_had_it or is_same or run.options.retry or self._runs_rejected(run, board):
            return
        for sighting in self._known_to(run, order.rollout):
            if not sighting.is_in_probation:
                if name in sighting.fleet and run.wish.policy.get("max_failures", "0") == "0":
                    raise Broken(12, f"{name} was given a release on which {sighting.host} is unhealthy")
            elif order.action != "stage" and turn.wave > 0 and sighting.host not in run.overdue:
                raise Broken(13, f"{name} was given a release while {sighting.host} is in its probation")

    def _check_canary(self, run, board, turn, assignment):
        has_begun = board.is_marked() or board.name in self._given_a_turn
        if turn.wave > 0 or not run.heard_unhealthy[board.name] or has_begun or run.wish.site_limit or run.pulling:
            return
        for name, verdict in assignment.verdicts.items():
            other = self._world.boards[name]
            is_alike = run.heard_classes.get(name) == run.heard_classes[board.name] and not run.wish.own_models
            is_like_it = is_alike and run.answered[name] == run.answered[board.name] and other.site == board.site
            if is_like_it and verdict.builds and not (run.heard_unhealthy[name] or name in assignment.turns):
                raise Broken(14, f"{board.name} is unhealthy, and was the canary in place of {name}")

    def decided(self, run, assignment):
        if assignment.refusal is None:
            for sighting in run.sightings.values():
                sighting.tell(run.log)
        for name, turn in assignment.turns.items():
            self._check_turn(run, self._world.boards[name], turn)
            self._check_canary(run, self._world.boards[name], turn, assignment)
        self._given_a_turn.update(assignment.turns)

    def turn_ended(self, board):
        if board.is_on and not board.is_working:
            self._given_a_turn.discard(board.name)

    def ordered(self, run, board):
        self._night_only[board.name] = run.ledger.run().has_decided and board.site in run.wish.night_sites

    def check_status(self, run, board, status):
        if status in AS_PLANNED and run.heard_unhealthy[board.name]:
            raise Broken(8, f"{board.name} is {status}, and its application is unhealthy")
        if status == "current" and board.probation():
            raise Broken(8, f"{board.name} is current in its probation")
