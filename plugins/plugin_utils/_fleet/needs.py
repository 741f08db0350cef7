# GNU General Public License v3.0+ (see COPYING)
"""What each answering host of a run needs, and what stands in its way."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from .beginning import lift
from .candidates import Candidate, as_its_window_allows, ending_its_turn, fallback, forward
from .changes import Differences
from .fleet import Fleet
from .hosts import Host, Operation
from .log import Draft, HostRelease, Log
from .positions import Position, admit_to_rings, enter_stable, positions
from .silence import has_had, is_overdue, open_order
from .unseen import is_unfinished
from .waves import Hold, Waves
from .wording import name_rollout, some_hosts


class Need(NamedTuple):
    position: Position
    is_outside_the_ring: bool = False
    hold: Hold | None = None
    candidate: Candidate | None = None  # only if nothing holds it
    is_forward: bool = False
    awaits_window: Candidate | None = None  # the candidate for what is declared. Its files may travel meanwhile
    has_had_it: bool = False  # it pulls, and the order that it needs is in the store, or has just failed


def _silence_holds(log: Log, fleet: Fleet, offers: Mapping[str, HostRelease]) -> dict[str, Hold]:
    """The holds on rollouts that only devices told of, by rollout.

    A silent host may know more of such a rollout: that it is in the ring, or has failed.
    """
    if fleet.run.policy.take_over:
        return {}
    learned = {step.rollout: step.began for step in offers.values() if step.rollout in log.learned}
    holds = {}
    for began in learned.values():
        if began is None or not is_unfinished(log, fleet, began):
            continue
        listed = (host.name for host in fleet.in_run() if host.name in began.releases)
        if silent := [name for name in listed if name not in fleet.reports]:
            holds[began.id] = Hold(
                f"this project's log lacks {name_rollout(began)}, and {some_hosts(silent)} may know more of it. "
                "Pull the project with its release log, or add -e rollout_take_over=true",
                may_end=True,
            )
    return holds


def _unproven(log: Log, fleet: Fleet, waves: Waves, candidates: Mapping[str, Candidate]) -> set[str]:
    """The rollouts that have canaries to pass."""
    moves = [candidate for name, candidate in candidates.items() if candidate.is_move and not is_overdue(fleet, name)]
    unproven = {candidate.step.rollout for candidate in moves if not waves.is_proven(candidate)}
    return unproven | {failed.rollout for failed in log.failures if failed.halts}


def _window_hold(fleet: Fleet, host: Host) -> Hold | None:
    if host.window is None:
        return None
    return Hold(host.window.tell_opening(fleet.now), may_end=True, is_planned=True)


def _why_withdrawn(fleet: Fleet, waves: Waves, candidate: Candidate) -> Hold | None:
    pulled = fleet.states[candidate.host.name].pulled
    if pulled is None or not pulled.is_withdrawn:
        return None
    hold = waves.hold(candidate)
    return hold if hold and not hold.is_planned else None


def _forward_hold(
    log: Log, fleet: Fleet, waves: Waves, candidate: Candidate, silence_holds: Mapping[str, Hold]
) -> Hold | None:
    name = candidate.host.name
    if why := fleet.states[name].hold:
        return Hold(why)
    if candidate.step.rollout in silence_holds and not log.has_reached(name, candidate.step):
        return silence_holds[candidate.step.rollout]
    return waves.hold(candidate)


def _with_forward(
    log: Log, fleet: Fleet, waves: Waves, need: Need, candidate: Candidate, silence_holds: Mapping[str, Hold]
) -> Need:
    allowed = as_its_window_allows(log, fleet, candidate)
    considered = allowed or candidate
    if has_had(fleet, candidate.host.name, considered.order):
        return need._replace(has_had_it=True, hold=_why_withdrawn(fleet, waves, candidate))

    hold = _forward_hold(log, fleet, waves, considered, silence_holds)
    if hold and not hold.is_planned:
        return need._replace(hold=hold)
    if allowed is None:  # its window is told before any other wait
        return need._replace(hold=_window_hold(fleet, candidate.host), awaits_window=candidate)
    if hold:
        return need._replace(hold=hold)
    return need._replace(candidate=allowed, is_forward=True)


def _with_fallback(log: Log, fleet: Fleet, waves: Waves, need: Need, host: Host) -> Need:
    candidate = fallback(log, fleet, host, need.position.offer, is_held=need.hold is not None)
    if candidate is None:
        return need
    allowed = as_its_window_allows(log, fleet, candidate)
    considered = allowed or candidate
    if has_had(fleet, host.name, considered.order):
        return need._replace(has_had_it=True)

    hold = waves.hold(candidate)
    if hold is None and allowed is None:
        hold = _window_hold(fleet, host)
    if hold is None:
        return need._replace(candidate=allowed)
    # No robot stays out of service for a wait that is as planned.
    ending = ending_its_turn(log, fleet, host) if hold.is_planned else None
    return need._replace(hold=need.hold or hold, candidate=ending)


def _awaits_its_report(fleet: Fleet, host: str, need: Need) -> bool:
    return need.has_had_it and open_order(fleet, host) is not None


def _offers(
    fleet: Fleet, position_of: Mapping[str, Position], outside_the_ring: Collection[str]
) -> dict[str, HostRelease]:
    offers = {}
    for name in fleet.reports:
        offer = position_of[name].offer
        if offer and name not in outside_the_ring:
            offers[name] = offer
    return offers


def _forward_candidates(log: Log, fleet: Fleet, offers: Mapping[str, HostRelease]) -> dict[str, Candidate]:
    candidates = {}
    for name, offer in offers.items():
        if candidate := forward(log, fleet, fleet.inventory[name], offer):
            candidates[name] = candidate
    return candidates


def find_needs(draft: Draft, fleet: Fleet) -> tuple[dict[str, Need], Waves]:
    """The need of each host that answers. On the way, this enters the rollouts that have become stable."""
    position_of = positions(draft.log, fleet)
    admission = admit_to_rings(draft.log, fleet, position_of, Differences())
    may_lift = not fleet.run.has_decided and fleet.run.operation != Operation.ROLLBACK
    if may_lift and any(failed.host in admission.outside for failed in draft.log.failures):
        lift(draft, fleet, admission.outside)  # the ring has filled without the host that would try again

    log = draft.log
    offers = _offers(fleet, position_of, admission.outside)
    candidates = _forward_candidates(log, fleet, offers)
    waves = Waves(log, fleet, admission.outside)
    enter_stable(draft, fleet, position_of, admission.limited, _unproven(log, fleet, waves, candidates))
    if draft.log is not log:  # a rollout has become stable
        log = draft.log
        waves = Waves(log, fleet, admission.outside)

    silence_holds = _silence_holds(log, fleet, offers)
    needs = {}
    for name in fleet.reports:
        position = position_of[name]
        need = Need(position, is_outside_the_ring=name in admission.outside and position.offer is not None)
        if candidate := candidates.get(name):
            need = _with_forward(log, fleet, waves, need, candidate, silence_holds)
        if not need.is_forward and not _awaits_its_report(fleet, name, need):
            need = _with_fallback(log, fleet, waves, need, fleet.inventory[name])
        needs[name] = need
    return needs, waves
