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
    """Of one rollout: the hosts that still run it."""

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

    def _stops_it(self, host: str, step: HostRelease) -> bool:
        """Past the canaries of a stable rollout, an unhealthy host counts as one that has failed."""
        if not self._log.is_stable(host, step) or not self._progress.canaries.isdisjoint(self.unhealthy):
            return True
        failed = {*self.unhealthy, *(entry.host for entry in wave_failures(self._log, host, step.rollout))}
        hosts = len(step.began.releases) if step.began else 0
        return len(failed) > self._fleet.count(self._fleet.run.policy.max_failures, hosts)

    def objection(self, host: str, step: HostRelease) -> str | None:
        """Why the release goes no further, to that host."""
        if not self.unhealthy or self._fleet.inventory[host].retries or not self._stops_it(host, step):
            return None
        reports = filter(None, map(self._fleet.reports.get, self.unhealthy))
        said = next((f" {report.health.reason}" for report in reports if report.health and report.is_unhealthy), "")
        return (
            f"the application is unhealthy on {some_hosts(self.unhealthy)}, which runs this release.{said} "
            "Roll back, ship a fix, or mend it and run with that host. If the release is not to blame, add "
            "-e trt_engines_retry=true"
        )

    def awaited(self, host: str) -> list[str]:
        """Those whose verdict that host waits for. trt_engines_retry gives up on the absent."""
        retries = self._fleet.inventory[host].retries
        awake = (name for name in self.in_probation if not is_overdue(self._fleet, name))
        return [name for name in awake if name in self._fleet.reports or not retries]
