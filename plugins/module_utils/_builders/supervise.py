# GNU General Public License v3.0+ (see COPYING)
"""Run a builder: first in line for an OOM kill, with a time limit, and leaving no process behind."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import time
from pathlib import Path
from typing import BinaryIO, Callable, Iterator, Sequence

from .._board import sensors
from .._contract.order import Model
from .._engines.secrets import redact, secrets_of
from .._errors import Cause, FleetError, Stopped
from .._store.layout import Store
from .._system.files import MIB, read_json, read_text, write_json
from .._system.process import Completed, environment, kill_group

_OOM_SCORE = Path("/proc/self/oom_score_adj")
_KEPT_BYTES = 4 * MIB  # of a log's start, and again of its end
_SYNC_SECONDS = 1.0
_START_TIME_FIELD = 19  # in /proc/PID/stat, counted from the end of the command's name


@contextlib.contextmanager
def _first_to_be_killed() -> Iterator[None]:
    """A child inherits the score, so it has it from its first instruction."""
    before = read_text(_OOM_SCORE) or "0"
    with contextlib.suppress(OSError):
        _OOM_SCORE.write_text("1000")
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            _OOM_SCORE.write_text(before)


def _process_mark(pid: int) -> list[str]:
    """Tells this process from a later one with the same number."""
    mark = [sensors.boot_id()]
    fields = (read_text(f"/proc/{pid}/stat") or "").rpartition(")")[2].split()
    if len(fields) > _START_TIME_FIELD:
        mark.append(fields[_START_TIME_FIELD])
    return mark


def end_orphan(store: Store) -> None:
    """Where no systemd did it, end the builder of a worker that was killed."""
    builder = read_json(store.work / "builder.json")
    if builder and builder["mark"] == _process_mark(builder["pid"]):
        kill_group(builder["pid"])


class _Log:
    """Bounded, free of secrets, and synced while the builder runs: a reset gives no notice."""

    def __init__(self, file: BinaryIO, secrets: Sequence[str]) -> None:
        self._file = file
        self._secrets = secrets
        self._head = bytearray()
        self._tail = bytearray()
        self._partial = b""
        self._unsynced_since: float | None = None

    def add(self, data: bytes, *, last: bool = False) -> None:
        data = self._partial + data
        # An unfinished line waits for its rest, since a secret could lie across the cut.
        cut = len(data) if last or len(data) > MIB else data.rfind(b"\n") + 1
        lines = redact(data[:cut].decode(errors="replace"), self._secrets).encode()
        self._partial = data[cut:]
        if len(self._head) < _KEPT_BYTES:
            self._head += lines
            self._write(lines)
        else:
            self._tail = (self._tail + lines)[-_KEPT_BYTES:]
        if last:
            self._write(bytes(self._tail))

    def _write(self, data: bytes) -> None:
        if data:
            with contextlib.suppress(OSError):  # on a full disk the builder's own complaint must still be read
                self._file.write(data)
            self._unsynced_since = self._unsynced_since or time.monotonic()

    def sync_if_due(self) -> None:
        if self._unsynced_since and time.monotonic() - self._unsynced_since >= _SYNC_SECONDS:
            with contextlib.suppress(OSError):
                os.fsync(self._file.fileno())
            self._unsynced_since = None

    def text(self) -> str:
        return (self._head + self._tail).decode(errors="replace")


def _follow(child: subprocess.Popen[bytes], log: _Log, deadline: float, require_wanted: Callable[[], None]) -> bool:
    """Whether the child ended in time. Its own children may keep the pipe open, so the pipe's end is not awaited."""
    with selectors.DefaultSelector() as selector:
        if child.stdout:
            selector.register(child.stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            ended = child.poll() is not None
            if ended:
                timeout = 0.0
            elif selector.get_map():
                timeout = 0.25
            else:  # the pipe is closed, so nothing wakes us when the child ends
                timeout = 0.01
            ready = selector.select(timeout)
            for pipe, _ in ready:
                data = os.read(pipe.fd, 1 << 16)
                log.add(data)
                if not data:
                    selector.unregister(pipe.fileobj)
            if ended and not ready:
                return True
            log.sync_if_due()
            require_wanted()
    return False


class Supervisor:
    """Runs the commands of one attempt, into one log."""

    def __init__(self, store: Store, log: Path, model: Model, seconds: int, require_wanted: Callable[[], None]) -> None:
        self._store = store
        self._log = log
        self._model = model
        self._seconds = seconds
        self._require_wanted = require_wanted

    def _spawn(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        try:
            with _first_to_be_killed():
                return subprocess.Popen(
                    list(argv),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    cwd=self._store.work,
                    env=environment(self._model.environment),
                    start_new_session=True,
                )
        except OSError as error:
            raise FleetError(
                f"Cannot run {argv[0]}: {error.strerror}. Check the installation.", Cause.NO_TENSORRT
            ) from None

    def run(self, argv: Sequence[str]) -> Completed:
        with self._log.open("ab", buffering=0) as file, self._spawn(argv) as child:
            log = _Log(file, secrets_of([self._model]))
            try:
                write_json(self._store.work / "builder.json", {"pid": child.pid, "mark": _process_mark(child.pid)})
                in_time = _follow(child, log, time.monotonic() + self._seconds, self._require_wanted)
            finally:
                kill_group(child.pid)
                log.add(b"", last=True)
        if not in_time:
            raise FleetError(
                f"The builder was ended after {self._seconds} s. If it was not hung, raise trt_engines_build_timeout.",
                Cause.TIMEOUT,
            )
        if child.returncode == -signal.SIGTERM:  # at a shutdown the builder may get the signal before we do
            raise Stopped
        return Completed(child.returncode, log.text())
