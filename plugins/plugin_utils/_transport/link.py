# GNU General Public License v3.0+ (see COPYING)
"""Calls to a device, over a link that may drop."""

from __future__ import annotations

import abc
import json
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from ...module_utils._errors import Cause, FleetError

T = TypeVar("T")
_MAX_PAUSE_SECONDS = 10
# A board that is going down kills modules before it drops the link. A module that keeps dying is broken.
GOING_DOWN, _DEATHS_FORGIVEN = (Cause.UNREACHABLE, Cause.MODULE), 3


class Link(abc.ABC):
    is_local: bool

    @abc.abstractmethod
    def module(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Raises FleetError if the module fails."""

    @abc.abstractmethod
    def reconnect(self) -> None: ...

    @abc.abstractmethod
    def progress(self, model: str | None, phase: str, seconds: float = 0) -> None: ...

    def call(self, module: str, **request: Any) -> Any:
        """Request and reply travel as one string each: Ansible walks every value of a structure, several times."""
        return json.loads(self.module(module, {"request": json.dumps(request)})["reply"])

    def with_reconnect(self, call: Callable[[], T], seconds: float) -> T:
        """Ride out a dropped link or a reboot."""
        lost_at, pause, deaths = None, 0.5, 0
        while True:
            try:
                return call()
            except FleetError as error:
                deaths += error.cause == Cause.MODULE
                if error.cause not in GOING_DOWN or deaths > _DEATHS_FORGIVEN:
                    raise
                if error.cause == Cause.UNREACHABLE and lost_at is None:
                    lost_at = time.monotonic()
                    self.progress(None, f"does not answer; waiting up to {seconds:g} s")
                if error.cause == Cause.UNREACHABLE and time.monotonic() - (lost_at or 0) >= seconds:
                    raise FleetError(
                        f"The device stopped answering, and was not back within {seconds:g} s. Check its power and "
                        f"link, then run again: a job that it had is picked up. {error.message}",
                        Cause.UNREACHABLE,
                    ) from None
            time.sleep(pause)
            pause = min(pause * 1.5, _MAX_PAUSE_SECONDS)
            self.reconnect()
