"""Where a rollout stands."""

from __future__ import annotations

import collections
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import Began, Failed, Purpose, Rejected
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Log
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.progress import RolloutProgress
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import some_hosts

_RETRY = "trt_engines_retry"  # as the reason of a lift


class State(NamedTuple):
    name: str
    words: str


def _with_remark(state: State, remark: str) -> State:
    return State(state.name, f"{state.words}; {remark}")


def count_hosts(count: int) -> str:
    return f"{count} host" if count == 1 else f"{count} hosts"


def rejected_by(rejection: Rejected) -> State:
    return State("rejected", f"rejected by {rejection.author.who}" if rejection.author.who else "rejected")


def _hosts_and_causes(failures: Sequence[Failed]) -> str:
    hosts = sorted({failed.host for failed in failures})
    causes = sorted({failed.cause for failed in failures})
    return f"{some_hosts(hosts)} ({', '.join(causes)})"


class States:
    """Ask it about the rollouts from the newest to the oldest, since a newer one supersedes an older."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._with_a_newer_one: set[str] = set()  # the hosts of the rollouts that it was asked about
        self._failures_in_force = {failed.id for failed in log.failures}
        self._failures: dict[str, list[Failed]] = collections.defaultdict(list)
        for failed in log.all(Failed):
            self._failures[failed.rollout].append(failed)

    def _rejections(self, began: Began) -> dict[str, Rejected]:
        """The rejections by host. `rollback --to` rejects versions and names no rollout, so some may be exempt."""
        if rejection := self._log.rejected_rollouts.get(began.id):
            return dict.fromkeys(began.releases, rejection)
        rejections = {}
        for share in began.shares:
            if self._log.objections("", share.release):  # for a host that is exempt from nothing
                for host in share.hosts:
                    if objections := self._log.objections(host, share.release):
                        rejections[host] = objections[-1].rejection
        return rejections

    def _course(self, began: Began, progress: RolloutProgress, hosts: Collection[str]) -> State:
        """The state of a rollout that nothing has stopped."""

        def share(some: Collection[str]) -> str:
            return f"{len(some)} of {count_hosts(len(hosts))}"

        if self._log.stable_entries(began.id):
            return State("stable", f"stable, passed on {share(progress.passed)}")
        if self._with_a_newer_one.issuperset(began.releases):
            return State("superseded", f"superseded at {share(progress.passed)}")
        if began.purpose == Purpose.OWN_PLAY:
            return State("live", f"live on {share(progress.passed)}")
        if progress.staged and not (progress.reached or progress.open):
            return State("staged", f"staged on {share(progress.staged)}")
        if progress.passed and not (progress.open or progress.probation):
            return State("resting", f"resting at {share(progress.passed)}")
        return State("on trial", f"on trial at {share(progress.reached | progress.staged)}")

    def _unless_rejected(self, began: Began, progress: RolloutProgress, hosts: Collection[str]) -> State:
        failures = [failed for failed in self._failures[began.id] if failed.id in self._failures_in_force]
        if canaries := [failed for failed in failures if failed.is_canary]:
            return State("failed", f"failed on its canary {_hosts_and_causes(canaries)}")
        if any(failed.halts for failed in failures):
            return State("halted", f"halted after it failed on {_hosts_and_causes(failures)}")
        state = self._course(began, progress, hosts)
        if unhealthy := sorted(progress.unhealthy - self._with_a_newer_one):
            state = _with_remark(state, f"unhealthy on {some_hosts(unhealthy)}")
        if in_probation := sorted(progress.probation - self._with_a_newer_one):
            state = _with_remark(state, f"in probation on {some_hosts(in_probation)}")
        if failures:
            state = _with_remark(state, f"failed on {_hosts_and_causes(failures)}")
        return state

    def of(self, began: Began, progress: RolloutProgress, hosts: Collection[str]) -> State:
        rejections = self._rejections(began)
        state = self._unless_rejected(began, progress, hosts)
        if rejections:
            rejected = rejected_by(next(iter(rejections.values())))
            if len(rejections) == len(began.releases):
                state = rejected
            else:
                state = _with_remark(state, f"{rejected.words} for {some_hosts(sorted(rejections))}")
        self._with_a_newer_one.update(began.releases.keys() - rejections.keys())
        return state

    def was_retried(self, began: Began) -> bool:
        """Whether a failure of it was lifted or has since passed, or trt_engines_retry has lifted its rejection."""
        if any(map(self._log.lifts_of, self._failures[began.id])):
            return True
        rejection = self._log.rejected_rollouts.get(began.id)
        return rejection is not None and any(lift.why == _RETRY for lift in self._log.lifts_of(rejection))
