# GNU General Public License v3.0+ (see COPYING)
"""What a probation has seen so far, and what follows from that. Pure."""

from __future__ import annotations

from .._contract.codec import Record
from .._contract.health import Condition, Health

DEFAULT_SECONDS = 10
WAITED_OUT_SECONDS = 300  # a run waits for the verdict of a probation that is no longer than this
_MOST_CRASHES = 3
_WAITED_FOR_A_START_SECONDS = 20


class Tally(Record):
    job: int
    boot: str = ""
    served: float = 0  # seconds with the application running, since its last crash
    failing: float | None = None  # for how long it has failed, if it does
    stopped: float = 0  # for how long it has been stopped, if it is
    watched: float = 0
    crashes: int = 0
    counters: dict[str, int] | None = None  # the crashes as last seen. With None, those of the next look do not count

    def in_boot(self, boot: str) -> Tally:
        """After a reboot systemd counts from zero again, and the application has the whole health timeout to start."""
        if self.boot in ("", boot):
            return self.replace(boot=boot)
        return self.replace(boot=boot, failing=None, stopped=0, counters={})

    def paused(self) -> Tally:
        """What happens to the application beside a job says nothing of the release."""
        return self.replace(failing=None, counters=None)

    def _new_crashes(self, health: Health) -> int:
        if self.counters is None:
            return 0
        new = 0
        for unit, count in health.crashes.items():
            known = self.counters.get(unit, 0)
            was_started_by_hand = count < known
            new += count if was_started_by_hand else count - known
        return new

    def after(self, health: Health, seconds: float) -> Tally:
        """The tally after a look that found ``health``, ``seconds`` after the look before."""
        crashes = self._new_crashes(health)
        tally = self.replace(
            served=0 if crashes else self.served,
            failing=None,
            stopped=0,
            watched=self.watched + seconds,
            crashes=self.crashes + crashes,
            counters=health.crashes,
        )
        if health.condition == Condition.FAILING:
            return tally.replace(failing=0 if self.failing is None else self.failing + seconds)
        if health.condition == Condition.STOPPED:
            return tally.replace(stopped=self.stopped + seconds)
        was_running = self.failing is None and not self.stopped and not crashes
        return tally.replace(served=self.served + seconds) if was_running else tally

    def failure(self, health_timeout: int) -> str | None:
        if self.crashes >= _MOST_CRASHES:
            return "kept crashing"
        if self.failing is not None and self.failing > health_timeout:
            return f"failed for more than {health_timeout} s"
        return None

    def is_stalled(self, seconds: int, health_timeout: int) -> bool:
        """Whether a verdict is too far off to wait for."""
        longest = _MOST_CRASHES * (seconds + health_timeout)
        return self.stopped > _WAITED_FOR_A_START_SECONDS or self.watched > longest
