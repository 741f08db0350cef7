# GNU General Public License v3.0+ (see COPYING)
"""What the worker must remember across a loss of power."""

from __future__ import annotations

from dataclasses import field

from .._contract.codec import Record
from .._contract.health import PriorHealth, Probation
from .._contract.history import Reason, Rejection, Switch
from .._contract.order import Placement
from .._contract.report import PowerMode
from .._engines.claims import Claim


class PendingPackages(Record):
    held: list[str]  # the packages that were on apt hold before the change
    lock_timeout: int


class PendingSwitch(Record):
    """How a switch is to end, if the job goes no further."""

    end_at: str | None
    restart: list[str]
    claims: list[Claim] | None = None
    reason: Reason = Reason.INTERRUPTED


class Pending(Record):
    """Each change to the device is noted here before it is made, until it is undone or confirmed."""

    services: list[str] | None = None
    clocks: str | None = None  # the boot in which they were locked
    power_mode: PowerMode | None = None
    packages: PendingPackages | None = None
    switch: PendingSwitch | None = None


class Copy(Record):
    """What was published at one path."""

    sha256: str | None = None
    displaced: str | None = None  # the name that the application's own file got
    placement: Placement = field(default_factory=Placement)


class Application(Record):
    """The application as it was at the last switch."""

    parked: list[str] = field(default_factory=list)  # the units that were stopped, and that we have left so
    command: str | None = None  # the digest of the health command that has last passed
    was_unhealthy: bool = False  # before that switch


class ProbationTerms(Record):
    probation: Probation
    release: str
    before: PriorHealth
    way_back: PendingSwitch | None
    bound: list[str]  # the units that a crash of the application takes along
    evidence: str = ""  # what was seen, once it has failed


class DeviceState(Record, frozen=False):
    pending: Pending
    published: dict[str, Copy]
    rejections: list[Rejection]
    last_release: int = 0
    recent: list[str] | None = None  # the releases that were live, the latest first; a store of 0.1.0 has no list
    staged: str | None = None
    claims: list[Claim] = field(default_factory=list)
    history: list[Switch] = field(default_factory=list)
    application: Application = field(default_factory=Application)
    probation: ProbationTerms | None = None
