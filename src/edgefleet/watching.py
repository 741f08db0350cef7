"""Show a run while it lasts: a live table on a terminal, plain lines elsewhere."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, TextIO

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.progress import HostStatus, Progress
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from .events import Event, Message, Step
from .printing import cell, status_cell

_LINES_AROUND_ROWS = 5


def _clock(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d}"


class _AtWork(NamedTuple):
    progress: Progress
    phase_began: float


class _Finished(NamedTuple):
    wave: str | None
    seconds: float  # that its turn took


class LiveTable:
    """Hosts at work come first, and no more rows than the terminal has."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._lock = threading.Lock()  # rich draws from a thread of its own
        self._started = time.monotonic()
        self._step = "Starting Ansible"
        self._statuses: dict[str, str] = {}
        self._working: dict[str, _AtWork] = {}
        self._turn_began: dict[str, float] = {}
        self._finished: dict[str, _Finished] = {}

    def take(self, event: Event) -> None:
        now = time.monotonic()
        with self._lock:
            if isinstance(event, Step):
                self._step = event.name
            elif isinstance(event, Progress):
                self._working[event.host] = _AtWork(event, now - event.seconds)
                self._turn_began.setdefault(event.host, now)
                self._finished.pop(event.host, None)
            elif isinstance(event, HostStatus):
                self._statuses[event.host] = event.status
                if event.host in self._working:
                    wave = self._working.pop(event.host).progress.wave
                    self._finished[event.host] = _Finished(wave, now - self._turn_began.pop(event.host))

    def _rows(self, now: float) -> list[tuple[Text, ...]]:
        rows: list[tuple[Text, ...]] = []
        for host, (progress, phase_began) in self._working.items():
            elapsed = _clock(now - phase_began)
            rows.append((cell(progress.wave), cell(host), cell(progress.model), cell(progress.phase), cell(elapsed)))
        for host, (wave, seconds) in reversed(self._finished.items()):
            rows.append((cell(wave), cell(host), cell(None), status_cell(self._statuses[host]), cell(_clock(seconds))))
        return rows

    def _heading(self, now: float) -> Text:
        statuses = self._statuses | dict.fromkeys(self._working, "at work")
        counts = collections.Counter(statuses.values())
        tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return cell("  ".join(filter(None, [_clock(now - self._started), tally, self._step])), "bold")

    def __rich__(self) -> Group:
        now = time.monotonic()
        with self._lock:
            rows = self._rows(now)
            heading = self._heading(now)
        if not rows:
            return Group(heading)
        room = max(1, self._console.height - _LINES_AROUND_ROWS)
        table = Table(box=None, pad_edge=False, expand=True, header_style="dim")
        for name in ("Wave", "Host", "Model", "Phase", "Elapsed"):
            table.add_column(name, no_wrap=True, ratio=1 if name == "Phase" else None)
        for row in rows[:room]:
            table.add_row(*row)
        if len(rows) > room:
            return Group(heading, table, Text(f"and {len(rows) - room} more", "dim"))
        return Group(heading, table)


def _lines(stream: TextIO, verbose: bool) -> Callable[[Event], None]:
    def show(event: Event) -> None:
        if isinstance(event, Progress):
            print(event.line(), file=stream, flush=True)
        elif isinstance(event, Message) and (verbose or event.level == "warning"):
            print(event.text, file=stream if verbose else sys.stderr, flush=True)

    return show


@contextlib.contextmanager
def watching(stream: TextIO, *, verbose: bool) -> Iterator[Callable[[Event], None]]:
    console = Console(file=stream)
    if verbose or not stream.isatty() or console.is_dumb_terminal:
        yield _lines(stream, verbose)
        return
    table = LiveTable(console)

    def show(event: Event) -> None:
        table.take(event)
        if isinstance(event, Message) and event.level == "warning":
            console.print(Text(event.text, "yellow"))

    with Live(table, console=console, transient=True, redirect_stdout=False, redirect_stderr=False):
        yield show
