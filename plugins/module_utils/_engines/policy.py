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

    def workspaces(self, cause: Cause) -> list[int]:
        return [settings.workspace_mib or 0 for settings, why in self.earlier if why == cause]


def _down_to_default_level(now: Situation) -> BuildSettings | None:
    return now.failed.replace(optimization_level=DEFAULT_LEVEL) if now.failed.level > DEFAULT_LEVEL else None


def _down_to_level_zero(now: Situation) -> BuildSettings | None:
    return now.failed.replace(optimization_level=0, max_aux_streams=0)


def _up_to_default_level(now: Situation) -> BuildSettings | None:
    has_reset = any(cause == Cause.HARD_RESET and settings.level == DEFAULT_LEVEL for settings, cause in now.earlier)
    if now.failed.level >= DEFAULT_LEVEL or has_reset:
        return None
    return now.failed.replace(optimization_level=DEFAULT_LEVEL, max_aux_streams=now.declared.max_aux_streams)


def _between(now: Situation, low: int, high: int) -> BuildSettings | None:
    return now.failed.replace(workspace_mib=(low + high) // 2) if high - low >= 2 * _WORKSPACE_GRAIN_MIB else None


def _more_workspace(now: Situation) -> BuildSettings | None:
    size, too_large = now.failed.workspace_mib or 0, now.workspaces(Cause.OUT_OF_MEMORY)
    ceiling = min(now.memory_mib // 4, now.declared.workspace_mib or now.memory_mib)
    if too_large:
        return _between(now, size, min(ceiling, *too_large))
    return now.failed.replace(workspace_mib=ceiling) if size < ceiling else None


def _less_workspace(now: Situation) -> BuildSettings | None:
    size, too_small = now.failed.workspace_mib or 0, now.workspaces(Cause.WORKSPACE_TOO_SMALL)
    if too_small:
        return _between(now, max(too_small), min(size, now.memory_mib // 4))
    return now.failed.replace(workspace_mib=max(_MIN_WORKSPACE_MIB, size // 4)) if size > _MIN_WORKSPACE_MIB else None


# Cause: the automatic steps, in order; after them come the model's fallbacks. No step touches precision.
# A cause that is not here, no retry can cure.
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
    fallback: int | None
    causes: list[Cause]


def decide(
    declared: BuildSettings,
    fallbacks: Sequence[BuildSettings],
    failures: Mapping[str, Cause],
    signature: Callable[[BuildSettings], str],
    memory_mib: int,
) -> Decision:
    """Walk from the declared settings to the first command that is not known to fail."""
    causes: list[Cause] = []
    for index, start in enumerate((declared, *fallbacks)):
        earlier: list[tuple[BuildSettings, Cause]] = []
        candidate: BuildSettings | None = start.on_device(memory_mib)
        while candidate is not None:
            cause = failures.get(signature(candidate))
            if cause is None:
                return Decision(candidate, index - 1 if index else None, causes)
            causes.append(cause)
            if cause not in CURES:
                return Decision(None, None, causes)
            earlier.append((candidate, cause))
            seen = {signature(settings) for settings, _ in earlier}
            steps = [step(Situation(candidate, start, earlier, memory_mib)) for step in CURES[cause]]
            candidate = next((step for step in steps if step and signature(step) not in seen), None)
    return Decision(None, None, causes)
