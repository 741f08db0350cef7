# GNU General Public License v3.0+ (see COPYING)
"""What to try next. Pure: the same history always gives the same answer, so a job can resume anywhere."""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple, Sequence

from .._contract.settings import DEFAULT_LEVEL, BuildSettings
from .._errors import Cause

_MIN_WORKSPACE_MIB = 256
_WORKSPACE_GRAIN_MIB = 128


class Situation(NamedTuple):
    failed: BuildSettings
    declared: BuildSettings  # or the fallback that the steps began from
    earlier: list[tuple[BuildSettings, Cause]]
    memory_mib: int

    def workspaces_that_failed(self, cause: Cause) -> list[int]:
        return [settings.workspace_mib or 0 for settings, earlier_cause in self.earlier if earlier_cause == cause]


def _down_to_default_level(now: Situation) -> BuildSettings | None:
    return now.failed.replace(optimization_level=DEFAULT_LEVEL) if now.failed.level > DEFAULT_LEVEL else None


def _down_to_level_zero(now: Situation) -> BuildSettings | None:
    return now.failed.replace(optimization_level=0, max_aux_streams=0)


def _up_to_default_level(now: Situation) -> BuildSettings | None:
    has_reset = any(cause == Cause.HARD_RESET and settings.level == DEFAULT_LEVEL for settings, cause in now.earlier)
    if now.failed.level >= DEFAULT_LEVEL or has_reset:
        return None
    return now.failed.replace(optimization_level=DEFAULT_LEVEL, max_aux_streams=now.declared.max_aux_streams)


def _workspace_between(now: Situation, low: int, high: int) -> BuildSettings | None:
    if high - low < 2 * _WORKSPACE_GRAIN_MIB:
        return None
    return now.failed.replace(workspace_mib=(low + high) // 2)


def _more_workspace(now: Situation) -> BuildSettings | None:
    size = now.failed.workspace_mib or 0
    ceiling = min(now.memory_mib // 4, now.declared.workspace_mib or now.memory_mib)
    if too_large := now.workspaces_that_failed(Cause.OUT_OF_MEMORY):
        return _workspace_between(now, size, min(ceiling, *too_large))
    return now.failed.replace(workspace_mib=ceiling) if size < ceiling else None


def _less_workspace(now: Situation) -> BuildSettings | None:
    size = now.failed.workspace_mib or 0
    if too_small := now.workspaces_that_failed(Cause.WORKSPACE_TOO_SMALL):
        return _workspace_between(now, max(too_small), min(size, now.memory_mib // 4))
    if size <= _MIN_WORKSPACE_MIB:
        return None
    return now.failed.replace(workspace_mib=max(_MIN_WORKSPACE_MIB, size // 4))


# Cause: the automatic steps, in order; after them come the model's fallbacks. No step touches precision.
# No retry can cure a cause that is not listed here.
CURES: dict[Cause, tuple[Callable[[Situation], BuildSettings | None], ...]] = {
    Cause.HARD_RESET: (_down_to_default_level, _down_to_level_zero),
    Cause.KTM_ASSERTION: (_up_to_default_level,),
    Cause.BUILDER_ERROR: (_down_to_default_level,),
    Cause.WORKSPACE_TOO_SMALL: (_more_workspace,),
    Cause.OUT_OF_MEMORY: (_less_workspace,),
    Cause.CHECK_FAILED: (),
    Cause.BAD_QUANTIZATION: (),
    Cause.DLA: (),
    Cause.TIMEOUT: (),
    Cause.UNKNOWN: (),
}


class Decision(NamedTuple):
    """Build with ``settings``; or, if there are none, give up for the last of ``causes``."""

    settings: BuildSettings | None
    fallback: int | None  # the index of the fallback that the settings come from
    causes: list[Cause]


def decide(
    declared: BuildSettings,
    fallbacks: Sequence[BuildSettings],
    failures: Mapping[str, Cause],
    settings_digest: Callable[[BuildSettings], str],
    memory_mib: int,
) -> Decision:
    """Walk from the declared settings to the first command that is not known to fail."""
    causes: list[Cause] = []
    for fallback, start in [(None, declared), *enumerate(fallbacks)]:
        earlier: list[tuple[BuildSettings, Cause]] = []
        candidate: BuildSettings | None = start.on_device(memory_mib)
        while candidate is not None:
            cause = failures.get(settings_digest(candidate))
            if cause is None:
                return Decision(candidate, fallback, causes)
            causes.append(cause)
            if cause not in CURES:
                return Decision(None, None, causes)
            earlier.append((candidate, cause))
            tried = {settings_digest(settings) for settings, _ in earlier}
            situation = Situation(candidate, start, earlier, memory_mib)
            cured = [cure(situation) for cure in CURES[cause]]
            untried = (settings for settings in cured if settings and settings_digest(settings) not in tried)
            candidate = next(untried, None)
    return Decision(None, None, causes)
