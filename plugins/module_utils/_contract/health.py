# GNU General Public License v3.0+ (see COPYING)
"""The health of the application that runs on the engines."""

from __future__ import annotations

from dataclasses import field

from .._errors import FleetError
from .codec import OpenEnum, Record


class Condition(OpenEnum):
    RUNNING = "running"
    FAILING = "failing"  # a unit is down after a crash, or the health command fails
    STOPPED = "stopped"  # on purpose, or it has yet to start


class Health(Record):
    condition: Condition = Condition.RUNNING
    reason: str = ""
    crashes: dict[str, int] = field(default_factory=dict)  # by unit, since it was last started
    was_unhealthy: bool = False  # before the live release went live

    @property
    def is_unhealthy(self) -> bool:
        return self.condition == Condition.FAILING or bool(self.crashes)

    @property
    def is_healthy(self) -> bool:
        return self.condition == Condition.RUNNING and not self.crashes


class PriorHealth(OpenEnum):
    """How the application was before a switch, and so what a failure after it leads to."""

    WELL = "well"  # the device goes back, and rejects the release
    AILING = "ailing"  # it goes back, and the release is not to blame
    DOWN = "down"  # it stays, since the earlier release was no better


class Probation(Record):
    """The probation of the last switch. Once it has passed, it is forgotten."""

    job: int
    rollout: str
    wave: str
    seconds: int
    served: int = 0
    # A probation that has failed stays open while the device is busy, or if the device has nothing to go back to.
    failure: FleetError | None = None
    is_open: bool = True
