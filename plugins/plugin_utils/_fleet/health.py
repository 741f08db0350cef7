# GNU General Public License v3.0+ (see COPYING)
"""What the applications on a rollout's hosts say of it: whether it must stop, or wait for a probation."""

from __future__ import annotations

from collections.abc import Iterable

from .fleet import Fleet
from .log import HostRelease, Log
from .should_run import wave_failures
from .silence import is_overdue
from .wording import some_hosts


class RolloutHealth:
    """The health of the hosts that still run one rollout."""

    def __init__(self, log: Log, fleet: Fleet, rollout: str) -> None:
        self._log = log
        self._fleet = fleet
        self._rollout = rollout
        self._progress = log.progress(rollout)
        self.unhealthy = self._still_on_it(self._progress.unhealthy)
        self.in_probation = self._still_on_it(self._progress.probation)

    def _still_on_it(self, hosts: Iterable[str]) -> list[str]:
        known = (host for host in hosts if host in self._fleet.inventory)
        return sorted(host for host in known if any(step.rollout == self._rollout for step in self._log.recent(host)))

    def _stops_rollout(self, host: str, step: HostRelease) -> bool:
        """Past the canaries of a stable rollout, an unhealthy host counts as one that has failed."""
        has_unhealthy_canary = not self._progress.canaries.isdisjoint(self.unhealthy)
        if has_unhealthy_canary or not self._log.is_stable(host, step):
            return True
        failed = {entry.host for entry in wave_failures(self._log, host, step.rollout)}
        failed.update(self.unhealthy)
        return len(failed) > self._fleet.count(self._fleet.run.policy.max_failures, step.rollout_size)

    def _first_reason(self) -> str | None:
        for host in self.unhealthy:
            report = self._fleet.reports.get(host)
            if report and report.health and report.is_unhealthy:
                return report.health.reason
        return None

    def objection(self, host: str, step: HostRelease) -> str | None:
        """Why the release must not go on to that host. None if it may go on."""
        if not self.unhealthy or self._fleet.inventory[host].retries:
            return None
        if not self._stops_rollout(host, step):
            return None
        reason = self._first_reason()
        detail = "" if reason is None else f" {reason}"
        return (
            f"the application is unhealthy on {some_hosts(self.unhealthy)}, which runs this release.{detail} "
            "Roll back, ship a fix, or mend it and run with that host. If the release is not to blame, add "
            "-e trt_engines_retry=true"
        )

    def awaited(self, host: str) -> list[str]:
        """The hosts in probation whose verdict that host waits for. trt_engines_retry gives up on the absent."""
        retries = self._fleet.inventory[host].retries
        awake = (name for name in self.in_probation if not is_overdue(self._fleet, name))
        return [name for name in awake if name in self._fleet.reports or not retries]
