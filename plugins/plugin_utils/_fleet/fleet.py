# GNU General Public License v3.0+ (see COPYING)
"""The inputs of one call of `assign`, with the questions that its parts share."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...module_utils._contract.release import Release
from ...module_utils._contract.report import Report
from .entries import Failed
from .hosts import (
    Declared,
    Host,
    HostState,
    Operation,
    Run,
    device_class,
    has_tensorrt,
    is_below_l4t,
    platform_in,
    runs_release,
)
from .log import HostRelease, Log
from .should_run import passed_beside, should_run

_NOT_ASKED = HostState()


@dataclass(frozen=True)
class Fleet:
    inventory: Mapping[str, Host]
    states: Mapping[str, HostState]  # of the run's hosts
    run: Run

    def state(self, host: str) -> HostState:
        return self.states.get(host, _NOT_ASKED)

    @functools.cached_property
    def reports(self) -> dict[str, Report]:
        """The reports of the hosts that answer."""
        return {
            name: state.report
            for name, state in self.states.items()
            if state.report and not state.is_skipped and name in self.inventory
        }

    @functools.cached_property
    def within_reach(self) -> list[str]:
        """The hosts that answer, and can still be given a step."""
        return [name for name in self.reports if not self.states[name].has_left_the_play]

    @functools.cached_property
    def obeyed_rollouts(self) -> set[str]:
        """The rollouts of the orders that the answering hosts last took."""
        receipts = (report.receipt for report in self.reports.values())
        return {receipt.rollout for receipt in receipts if receipt and receipt.rollout}

    @functools.cached_property
    def platforms(self) -> dict[str, str]:
        return {name: platform_in(report) for name, report in self.reports.items()}

    @functools.cached_property
    def now(self) -> datetime.datetime:
        return datetime.datetime.fromisoformat(self.run.when)

    def seconds_since(self, moment: float) -> float:
        return self.now.timestamp() - moment

    def is_in_window(self, host: Host) -> bool:
        return host.window is None or host.window.is_open(self.now)

    def in_run(self) -> Iterator[Host]:
        for name, state in self.states.items():
            if name in self.inventory and not state.is_skipped:
                yield self.inventory[name]

    def should_run(self, log: Log, host: str, *, but: str | None = None) -> HostRelease | None:
        has_engines = host not in self.reports or bool(self.states[host].live.models)
        return should_run(log, host, self.platforms.get(host), has_engines=has_engines, but=but)

    def wanted(self, log: Log, host: Host) -> Release | None:
        """The release that the host's declaration asks for. None if that asks for nothing, or cannot be read."""
        if host.asked is None or self.state(host.name).is_skipped:
            return None
        step = self.should_run(log, host.name)
        base = step.release if step else self.state(host.name).live
        if step and (other := passed_beside(log, host.name, step)):
            base = Declared(base).over(other.release)
        wanted = host.asked.over(base)
        # A host with no models may be no Jetson at all.
        is_ours = step or wanted.models or host.name in self.states
        return wanted if is_ours else None

    def runs_whole(self, host: str, release: Release) -> bool:
        """Whether the host is as an order of that release would leave it."""
        report = self.reports.get(host)
        if not report or report.is_switching:
            return False
        if not runs_release(self.inventory[host], self.states[host], release):
            return False
        lacks_jetpack = is_below_l4t(report, release.l4t) or report.jetpack_unfinished
        awaits_jetpack = self.run.operation == Operation.JETPACK and lacks_jetpack
        return has_tensorrt(report, release) and not awaits_jetpack

    def can_try_again(self, log: Log, failed: Failed) -> bool:
        """Whether the release can be tried again on the host where it failed.

        A canary that has since changed its class no longer speaks for the old one.
        """
        platform = self.platforms.get(failed.host)
        target = log.target(failed.host)
        if platform is None or target is None or target.release.digest != failed.release:
            return False
        return not failed.is_canary or failed.device_class == device_class(platform, target.release)

    def count(self, amount: str, hosts: int) -> int:
        """How many hosts ``amount`` means: it is a number, or a percentage of ``hosts``."""
        if amount.endswith("%"):
            return int(float(amount[:-1]) * hosts / 100)
        return int(amount)
