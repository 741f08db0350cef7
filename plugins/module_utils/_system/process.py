# GNU General Public License v3.0+ (see COPYING)
"""Short commands: an argument list, no shell, a closed stdin and a time limit."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Sequence

from .._errors import Cause, FleetError
from .search_paths import with_search_paths

NOT_RUN = 127
TIMED_OUT = 124


class Completed(NamedTuple):
    status: int
    output: str

    def tail(self, lines: int = 6) -> str:
        return " | ".join(line.strip()[:300] for line in self.output.strip().splitlines()[-lines:])

    def describe(self) -> str:
        if not self.output.strip():
            return f"exit status {self.status}"
        return f"exit status {self.status}: {self.tail()}"


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return {"HOME": os.path.expanduser("~"), **with_search_paths(), "LC_ALL": "C", **(extra or {})}


def kill_group(leader: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def run(
    argv: Sequence[str],
    *,
    timeout: float = 60,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: str | Path | None = None,
) -> Completed:
    """Run a command, with both its streams in one text. As in a shell, one that cannot start gives 127."""
    try:
        child = subprocess.Popen(
            list(argv),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment(env),
            cwd=cwd,
            start_new_session=True,
        )
    except OSError as error:
        return Completed(NOT_RUN, f"cannot run {argv[0]}: {error.strerror}")
    with child:
        try:
            output = child.communicate(stdin.encode(), timeout)[0]
        except subprocess.TimeoutExpired:
            kill_group(child.pid)
            return Completed(TIMED_OUT, f"{argv[0]} gave no answer in {timeout:g} s")
    return Completed(child.returncode, output.decode(errors="replace"))


def run_checked(argv: Sequence[str], *, cause: Cause = Cause.SYSTEM, timeout: float = 60) -> str:
    done = run(argv, timeout=timeout)
    if done.status:
        raise FleetError(f"`{' '.join(argv)}` failed with {done.describe()}. Correct that and run again.", cause)
    return done.output


def fork_detached(work: Callable[[], object]) -> None:
    """Run ``work`` in a process and session of its own, which outlive this one. Its output and errors are lost."""
    if os.fork():
        return
    try:
        os.setsid()
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        work()
    finally:
        os._exit(0)
