"""Tie ansible-playbook, and the files of its run, to the life of the command.

A command that is killed can clean up nothing. So a watcher reads a pipe from it, and cleans up when that pipe ends.
The watcher is this file, run as a script: it imports only the standard library.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

_SCRIPT = (sys.executable, "-I", "-S", os.path.abspath(__file__))
_PID_FILE = "pid"
_SECONDS_TO_STOP = 3
_POLL_SECONDS = 0.05


class Tether:
    def __init__(self, directory: Path) -> None:
        self.directory = directory  # private, and removed however the command ends

    @contextlib.contextmanager
    def tied(self, command: Sequence[str]) -> Iterator[list[str]]:
        """Gives what to start in place of ``command``. It becomes that command, once the watcher can find it."""
        yield [*_SCRIPT, "start", str(self.directory), *command]
        (self.directory / _PID_FILE).unlink(missing_ok=True)  # it has ended, and its number may be given to another


@contextlib.contextmanager
def tethered() -> Iterator[Tether]:
    with tempfile.TemporaryDirectory(prefix="edgefleet-") as directory:
        watcher = subprocess.Popen(
            [*_SCRIPT, "watch", directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # a signal to the command's group must not reach it
        )
        try:
            yield Tether(Path(directory))
        finally:
            watcher.communicate(b".")  # not the pipe's end alone, which a fork of the caller would delay


def _parents_by_ps() -> dict[int, int]:
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True).stdout
    rows = map(str.split, listing.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def _parents() -> dict[int, int]:
    """The parent of each process that lives. A container may have no ps, and macOS has no /proc."""
    if not os.path.exists("/proc/self/stat"):
        return _parents_by_ps()
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):  # it has just ended
            state, parent, *_ = Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
            if state != b"Z":
                parents[int(pid)] = int(parent)
    return parents


def _with_descendants(known: set[int]) -> set[int]:
    """Those that still live. Ansible's workers have sessions of their own, so no process group has them all."""
    parents = _parents()
    family = known & parents.keys()
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family


def _signal(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _stop(playbook: int) -> None:
    """As Ctrl-C would, and then by force."""
    family = _with_descendants({playbook})
    _signal(family & {playbook}, signal.SIGINT)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while playbook in family and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        family = _with_descendants(family)

    deadline = time.monotonic() + _SECONDS_TO_STOP
    while family and time.monotonic() < deadline:
        _signal(family, signal.SIGKILL)
        time.sleep(_POLL_SECONDS)
        family = _with_descendants(family)


def _watch(directory: Path) -> None:
    sys.stdin.buffer.read(1)
    try:
        os.symlink("0", directory / _PID_FILE)  # now no playbook can start
    except FileExistsError:
        _stop(int(os.readlink(directory / _PID_FILE)))
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _start(directory: Path, command: Sequence[str]) -> None:
    # A link is made whole or not at all, and not if the watcher came first.
    os.symlink(str(os.getpid()), directory / _PID_FILE)
    os.execv(command[0], list(command))


if __name__ == "__main__":
    if sys.argv[1] == "watch":
        _watch(Path(sys.argv[2]))
    else:
        _start(Path(sys.argv[2]), sys.argv[3:])
