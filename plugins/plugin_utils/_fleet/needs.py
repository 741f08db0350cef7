# GNU General Public License v3.0+ (see COPYING)
"""What each answering host of a run needs, and what stands in its way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .beginning import lift
from .candidates import Candidate, as_its_window_allows, ending_its_turn, fallback, forward
from .changes import Differences
from .fleet import Fleet
from .hosts import Host, Operation
from .log import Draft, HostRelease, Log
from .positions import Position, enter_stable, positions, rings
from .silence import has_had, is_overdue, open_order
from .unseen import is_unfinished
from .waves import Hold, Waves
from .wording import name_rollout, some_hosts


class Need(NamedTuple):
    position: Position
    is_outside_the_ring: bool = False
    hold: Hold | None = None
    candidate: Candidate | None = None  # one that nothing holds
    is_forward: bool = False
    awaits_window: Candidate | None = None  # of what is declared. Its files may travel meanwhile
    has_had_it: bool = False  # it pulls, and the order that it needs is in the store, or has just failed


def _silence_holds(log: Log, fleet: Fleet, offers: Mapping[str, HostRelease]) -> dict[str, Hold]:
    """By rollout. Of one that only devices told of, a silent host may know more: that it is in the ring, or failed."""
    holds = {}
    for began in {step.rollout: step.began for step in offers.values() if step.rollout in log.learned}.values():
        if began is None or fleet.run.policy.take_over or not is_unfinished(log, fleet, began):
            continue
        silent = [
            host.name for host in fleet.in_run() if host.name in began.releases and host.name not in fleet.reports
        ]
        if silent:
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
    return Hold(host.window.tell_opening(fleet.now), may_end=True, is_planned=True) if host.window else None


def _why_withdrawn(fleet: Fleet, waves: Waves, candidate: Candidate) -> Hold | None:
    pulled = fleet.states[candidate.host.name].pulled
    hold = waves.hold(candidate) if pulled and pulled.is_withdrawn else None
    return hold if hold and not hold.is_planned else None


def _forward(
    log: Log, fleet: Fleet, waves: Waves, need: Need, candidate: Candidate, silences: Mapping[str, Hold]
) -> Need:
    name, allowed = candidate.host.name, as_its_window_allows(log, fleet, candidate)
    if has_had(fleet, name, (allowed or candidate).order):
        return need._replace(has_had_it=True, hold=_why_withdrawn(fleet, waves, candidate))
    hold = None
    if why := fleet.states[name].hold:
        hold = Hold(why)
    elif not log.has_reached(name, candidate.step):
        hold = silences.get(candidate.step.rollout)
    hold = hold or waves.hold(allowed or candidate)

    if hold and (allowed or not hold.is_planned):
        return need._replace(hold=hold)
    if allowed is None:
        return need._replace(hold=_window_hold(fleet, candidate.host), awaits_window=candidate)
    return need._replace(candidate=allowed, is_forward=True)


def _fallback(log: Log, fleet: Fleet, waves: Waves, need: Need, host: Host) -> Need:
    candidate = fallback(log, fleet, host, need.position.offer, is_held=need.hold is not None)
    if candidate is None:
        return need
    allowed = as_its_window_allows(log, fleet, candidate)
    if has_had(fleet, host.name, (allowed or candidate).order):
        return need._replace(has_had_it=True)
    hold = waves.hold(candidate) or (None if allowed else _window_hold(fleet, host))
    if hold is None:
        return need._replace(candidate=allowed)
    # No robot stays out of service for a wait that is as planned.
    ending = ending_its_turn(log, fleet, host) if hold.is_planned else None
    return need._replace(hold=need.hold or hold, candidate=ending)


def _awaits_its_report(fleet: Fleet, host: str, need: Need) -> bool:
    return need.has_had_it and open_order(fleet, host) is not None


def needs(draft: Draft, fleet: Fleet) -> tuple[dict[str, Need], Waves]:
    """Enters the rollouts that have become stable."""
    where = positions(draft.log, fleet)
    admission = rings(draft.log, fleet, where, Differences())
    may_lift = not fleet.run.has_decided and fleet.run.operation != Operation.ROLLBACK
    if may_lift and any(failed.host in admission.outside for failed in draft.log.failures):
        lift(draft, fleet, admission.outside)  # the ring has filled without the host that would try again
    log = draft.log
    offers = {name: offer for name in fleet.reports if (offer := where[name].offer) and name not in admission.outside}
    found = {name: forward(log, fleet, fleet.inventory[name], offer) for name, offer in offers.items()}
    candidates = {name: candidate for name, candidate in found.items() if candidate}
    waves = Waves(log, fleet, admission.outside)
    enter_stable(draft, fleet, where, admission.limited, _unproven(log, fleet, waves, candidates))
    if draft.log is not log:
        log, waves = draft.log, Waves(draft.log, fleet, admission.outside)

    silences = _silence_holds(log, fleet, offers)
    result = {}
    for name in fleet.reports:
        need = Need(where[name], is_outside_the_ring=name in admission.outside and where[name].offer is not None)
        if candidate := candidates.get(name):
            need = _forward(log, fleet, waves, need, candidate, silences)
        result[name] = (
            need
            if need.is_forward or _awaits_its_report(fleet, name, need)
            else _fallback(log, fleet, waves, need, fleet.inventory[name])
        )
    return result, waves
