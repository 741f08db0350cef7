# GNU General Public License v3.0+ (see COPYING)
"""Calls to a device, over a link that may drop."""

from __future__ import annotations

import abc
import base64
import functools
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from ...module_utils._agent.serving import ANSWER, packed, unpacked
from ...module_utils._errors import Cause, FleetError
from .zipapp import LACKS_CODE, STARTED, bootstrap

T = TypeVar("T")
_MODULE_BYTES = 8 << 20
_MAX_PAUSE_SECONDS = 10
# As OpenSSH, sshpass and paramiko say it.
_REFUSED_LOGIN = re.compile(
    r"Permission denied \(|Permission denied, please|Too many authentication failures|Host key verification failed"
    r"|Invalid/incorrect (username/)?password|Failed to authenticate|host key mismatch"
)
# A board that is going down kills modules before it drops the link. A module that keeps dying is broken.
GOING_DOWN = (Cause.UNREACHABLE, Cause.MODULE)
_DEATHS_FORGIVEN = 3


class Body(NamedTuple):
    size: int
    blocks: Callable[[], Iterator[bytes]]  # anew for each try


def as_first_call_failure(error: FleetError) -> FleetError:
    """A host that cannot be reached is only offline. One that answers, and lets nobody in, is not."""
    if error.cause != Cause.UNREACHABLE:
        return error
    if _REFUSED_LOGIN.search(error.message):
        advice = "It answers, but the login failed. Check the user, the key or password, and its host key."
        return FleetError(f"{advice} {error.message}", Cause.LOGIN)
    return FleetError(error.message, Cause.OFFLINE)


def _not_back(error: FleetError, seconds: float) -> FleetError:
    return FleetError(
        f"The device stopped answering, and was not back within {seconds:g} s. Check its power and "
        f"link, then run again: a job that it had is picked up. {error.message}",
        Cause.UNREACHABLE,
    )


def _first_bytes(body: Body | None, count: int) -> bytes:
    """The start of the body, for a connection that cannot stream. The device then says what it still lacks."""
    if body is None:
        return b""
    gathered = bytearray()
    for block in body.blocks():
        gathered += block
        if len(gathered) >= count:
            break
    return bytes(gathered)


class Link(abc.ABC):
    is_local: bool
    oldest_python: tuple[int, ...]

    @abc.abstractmethod
    def module(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Raises FleetError if the module fails."""

    @abc.abstractmethod
    def reconnect(self) -> None: ...

    @abc.abstractmethod
    def progress(self, model: str | None, phase: str, seconds: float = 0) -> None: ...

    @abc.abstractmethod
    def pipe(self, program: str, head: bytes, body: Body | None) -> str | None:
        """What that Python program prints. None if this connection cannot feed one its body."""

    @abc.abstractmethod
    def worker(self) -> bytes: ...

    def _piped(self, request: Mapping[str, Any], body: Body | None) -> dict[str, Any] | None:
        """The device's answer. None if the request cannot go by a pipe."""
        worker = self.worker()
        line = packed(request).encode() + b"\n"
        program = functools.partial(bootstrap, worker, self.oldest_python, request["root"])
        output = self.pipe(program(is_sent=False), line, body)
        if output and LACKS_CODE in output and STARTED not in output:
            output = self.pipe(program(is_sent=True), worker + line, body)
        if not output or STARTED not in output:  # a module will do it, or have Ansible tell what is wrong
            return None
        _, marker, answer = output.rpartition(f"\n{ANSWER}")
        if marker and "\n" in answer:
            return unpacked(answer.partition("\n")[0])
        last_words = output.partition(STARTED)[2].strip()[-600:]
        raise FleetError(f"The device gave no answer. {last_words}", Cause.MODULE)

    def _by_module(self, request: Mapping[str, Any], body: Body | None) -> Any:
        piece = base64.b64encode(_first_bytes(body, _MODULE_BYTES)).decode()
        # As one string each way: Ansible walks every value of a structure, several times.
        result = self.module("_request", {"request": json.dumps({**request, "body": piece})})
        return json.loads(result["reply"])

    def call(self, request: Mapping[str, Any], body: Body | None = None) -> Any:
        answer = self._piped(request, body)
        if answer is None:
            return self._by_module(request, body)
        if "failure" in answer:
            raise FleetError.from_json(answer["failure"])
        return answer["reply"]

    def with_reconnect(self, call: Callable[[], T], seconds: float) -> T:
        """Ride out a dropped link or a reboot."""
        lost_at = None
        pause = 0.5
        deaths = 0
        while True:
            try:
                return call()
            except FleetError as error:
                if error.cause == Cause.MODULE:
                    deaths += 1
                if error.cause not in GOING_DOWN or deaths > _DEATHS_FORGIVEN:
                    raise
                if error.cause == Cause.UNREACHABLE:
                    if lost_at is None:
                        lost_at = time.monotonic()
                        self.progress(None, f"does not answer; waiting up to {seconds:g} s")
                    if time.monotonic() - lost_at >= seconds:
                        raise _not_back(error, seconds) from None
            time.sleep(pause)
            pause = min(pause * 1.5, _MAX_PAUSE_SECONDS)
            self.reconnect()
