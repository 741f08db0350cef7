"""Timing of commands, and the rows of the table."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tests.site import Site


class Run(NamedTuple):
    seconds: float
    peak_mib: float = 0  # of the controller's largest process
    output: str = ""


class Row(NamedTuple):
    work: str
    against: str
    figure: str

    def line(self) -> str:
        return f"| {' | '.join(self)} |"


def ratio(work: str, seconds: float, baseline: str, its_seconds: float) -> Row:
    return Row(work, baseline, f"**{seconds / its_seconds:.2f}** ({seconds:.1f} s, {its_seconds:.1f} s)")


def run(site: Site, playbook: str, *arguments: str, ok: bool = True) -> Run:
    path = Path(__file__).with_name(f"{playbook}.yml")
    started = time.monotonic()
    process = site.start(str(path) if path.exists() else playbook, *arguments)
    output = process.stdout.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if (process.returncode == 0) != ok:
        raise SystemExit(f"{playbook} ended unexpectedly:\n{output[-4000:]}")
    return Run(time.monotonic() - started, usage.ru_maxrss / 1024, output)


def nothing_to_do(site: Site, *arguments: str) -> Run:
    done = run(site, "rebuild_engines", *arguments)
    if "; 0 changed" not in done.output:
        raise SystemExit(f"There was work, where there should be none:\n{done.output[-4000:]}")
    return done


def side_by_side(contenders: Mapping[Any, Callable[[], Run]], times: int = 3) -> dict[Any, Run]:
    """The medians. The contenders take turns, so that a slow minute of the machine falls on all alike."""
    runs: dict[Any, list[Run]] = {name: [] for name in contenders}
    for _ in range(times):
        for name, contender in contenders.items():
            runs[name].append(contender())
    return {
        name: Run(statistics.median(one.seconds for one in each), statistics.median(one.peak_mib for one in each))
        for name, each in runs.items()
    }
