# GNU General Public License v3.0+ (see COPYING)
"""Which release a host should run, by the log alone."""

from __future__ import annotations

from collections.abc import Iterator

from .entries import Failed, Purpose
from .hosts import device_class
from .log import HostRelease, Log


def own_failures(log: Log, host: str, step: HostRelease) -> list[Failed]:
    """The failures of that release on this very host. There are several if two logs have entered the same."""
    return [entry for entry in log.failures if entry.host == host and entry.release == step.release.digest]


def _is_still_on_trial(log: Log, failed: Failed) -> bool:
    target = log.target(failed.host)
    return target is not None and target.rollout == failed.rollout


def canary_failures(log: Log, host: str, step: HostRelease, platform: str | None) -> Iterator[Failed]:
    """The canaries' failures that hold this host's class. Within a class, releases may differ in what is not built."""
    if not platform:
        return
    for entry in log.failures:
        if not entry.is_canary or entry.device_class != device_class(platform, step.release):
            continue
        is_same_release = entry.release == step.release.digest
        is_same_trial = entry.rollout == step.rollout and _is_still_on_trial(log, entry)
        if (is_same_release or is_same_trial) and not log.is_lifted(entry, host):
            yield entry


def wave_failures(log: Log, host: str, rollout: str) -> list[Failed]:
    past_the_canaries = (entry for entry in log.failures if entry.rollout == rollout and not entry.is_canary)
    return [entry for entry in past_the_canaries if not log.is_lifted(entry, host)]


def _has_failed(log: Log, host: str, step: HostRelease, platform: str | None) -> bool:
    if step.began and step.began.purpose == Purpose.ROLLBACK:  # the operator has named it
        return False
    return bool(own_failures(log, host, step)) or any(canary_failures(log, host, step, platform))


def passed_beside(log: Log, host: str, step: HostRelease) -> HostRelease | None:
    """What the host has passed, if that and ``step`` began unknown to each other, and their logs were merged."""
    if log.has_passed(host, step):
        return None
    ancestors = {step.rollout}
    for earlier in log.recent(host):
        if earlier.began is None:
            continue
        if earlier.rollout in ancestors:
            ancestors.update(earlier.began.stamp.parents)
        elif log.has_passed(host, earlier) and not log.is_rejected(host, earlier):
            return earlier
    return None


def _overlooks_models(log: Log, host: str, step: HostRelease) -> bool:
    """Whether the rollout began before the host was heard from, and lacks a model that the host turned out to run."""
    if step.began is None or host not in step.began.unheard:
        return False
    running = log.recent(host)[-1]
    return running.has_run and not running.release.models.keys() <= step.release.models.keys()


def _is_halted(log: Log, host: str, step: HostRelease) -> bool:
    if log.progress(step.rollout).unhealthy:
        return True
    return any(entry.halts for entry in wave_failures(log, host, step.rollout))


def should_run(
    log: Log, host: str, platform: str | None, *, has_engines: bool = True, but: str | None = None
) -> HostRelease | None:
    """The host's release of the newest rollout that has reached it or is stable, and is neither rejected nor failed.

    The rollout ``but`` counts only if the host has passed it, or is in its probation.
    """
    for step in log.recent(host):
        if log.is_rejected(host, step):
            continue
        if log.has_passed(host, step) or host in log.progress(step.rollout).probation:
            return step
        if step.rollout == but or _has_failed(log, host, step, platform):
            continue
        if log.has_reached(host, step):
            return step
        is_halted = has_engines and _is_halted(log, host, step)
        if log.is_stable(host, step) and not is_halted and not _overlooks_models(log, host, step):
            return step
    return None
