"""Init's view of the device's processes."""

from __future__ import annotations

import os
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from . import state

# In place of a cgroup: Linux ignores this limit, and every descendant inherits it, whatever session it starts.
RLIMIT_LOCKS = 10
EXEC_FAILED = 203

changed = threading.Condition()
_statuses: dict[int, int | None] = {}


def spawn(argv: list[str], environment: dict[str, str], prepare: Callable[[], None] | None = None) -> int:
    with changed:
        if pid := os.fork():
            _statuses[pid] = None
            return pid
    try:
        os.setsid()
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if prepare:
            prepare()
        os.execvpe(argv[0], argv, environment)
    finally:
        os._exit(EXEC_FAILED)


def wait(pid: int, timeout: float | None = None) -> int | None:
    """The exit status, negative for a signal, or None if the time ran out."""
    with changed:
        return _statuses.pop(pid) if changed.wait_for(lambda: _statuses[pid] is not None, timeout) else None


def reap_forever() -> None:
    while True:
        signal.sigwait([signal.SIGCHLD])
        with changed, suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in _statuses:
                    _statuses[ended[0]] = -os.WTERMSIG(ended[1]) if os.WIFSIGNALED(ended[1]) else ended[1] >> 8
                    changed.notify_all()


def join_group(group: int) -> None:
    resource.setrlimit(RLIMIT_LOCKS, (group, resource.getrlimit(RLIMIT_LOCKS)[1]))


def everything() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def in_group(group: int) -> list[int]:
    row = f"Max file locks            {group} "
    return [pid for pid in everything() if row in state.read(f"/proc/{pid}/limits")]


def named(prefix: str) -> list[int]:
    return [pid for pid in everything() if state.read(f"/proc/{pid}/comm").startswith(prefix)]


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
