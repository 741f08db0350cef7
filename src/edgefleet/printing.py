"""Results, for a person to read."""

from __future__ import annotations

import itertools
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import LogReport
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import DIRECTORY_NAME
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import Purpose
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import printable, some_hosts
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from .history import Period
from .merging import Merged
from .releases.rollouts import Rollout
from .report.attention import count_conditions, needing_attention
from .report.rows import HostRow
from .report.versions import version_spread

_COLOURS = {
    "current": "green",
    "stale": "yellow",
    "degraded": "magenta",
    "failed": "red",
    "quarantined": "red",
    "unhealthy": "red",
}
_SETUP_COLUMNS = ("Module", "TensorRT", "Power mode", "Last seen")
_LOG_COLUMNS = ("Rollout", "Began", "By", "Commit", "Changes", "State")
_SHORT_COMMIT = 10
_GAP = "  "
_CHUNKS_AT_ONCE = 10_000
_HISTORY_COLUMNS = ("Host", "Since", "Until", "Versions", "Reason", "Last seen")
_FIGURES = {
    "version": "TensorRT: {}",
    "build_seconds": "Build: {:g} s",
    "engine_mib": "Engine: {:g} MiB",
    "loaded_engine_mib": "Loaded engine: {:g} MiB",
    "throughput_qps": "Throughput: {:g} qps",
    "latency_mean_ms": "Latency, mean: {:g} ms",
    "latency_p95_ms": "Latency, 95th percentile: {:g} ms",
    "gpu_mean_ms": "GPU compute, mean: {:g} ms",
    "sm_count": "SMs: {}",
}


def _one_line(text: str | None) -> str:
    return " ".join(printable(text or "-").split())


def cell(text: str | None, style: str = "") -> Text:
    """A Text, since rich would read markup in a string."""
    return Text(_one_line(text), style, no_wrap=True, overflow="ellipsis")


def _colour(status: str) -> str:
    return _COLOURS.get(status, "cyan")


def status_cell(status: str) -> Text:
    return cell(status, _colour(status))


def print_lines(lines: Sequence[str]) -> None:
    print(printable("\n".join(lines)))


def print_json(document: Any) -> None:
    """In pieces, since that of a large fleet would double the memory."""
    chunks = json.JSONEncoder(indent=2).iterencode(document)
    while piece := "".join(itertools.islice(chunks, _CHUNKS_AT_ONCE)):
        sys.stdout.write(piece)
    print()


def _print_plain(rows: Iterable[Sequence[str | None]]) -> None:
    for row in rows:
        print("\t".join(map(_one_line, row)))


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[str | None]]) -> None:
    if not sys.stdout.isatty():
        _print_plain([columns, *rows])
        return
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*(Text(_one_line(text), overflow="fold") for text in row))
    Console().print(table)


def print_history(periods: Sequence[Period]) -> None:
    rows = [
        (period.host, period.since, period.until, _versions(period.versions), period.reason, period.last_seen)
        for period in periods
    ]
    _print_table(_HISTORY_COLUMNS, rows)


def _rollout_row(rollout: Rollout) -> tuple[str, ...]:
    commit = (rollout.commit or "")[:_SHORT_COMMIT]
    if rollout.dirty:
        commit += " (dirty)"
    changes = "; ".join([*rollout.changes, *rollout.scores])
    if rollout.kind != Purpose.CHANGE:
        changes = f"{rollout.kind}: {changes}"
    notes = [rollout.summary]
    if rollout.retried:
        notes.append("retried")
    if rollout.learned:
        notes.append("known only from devices")
    return rollout.id, rollout.when, rollout.who, commit, changes, "; ".join(notes)


def print_rollouts(rollouts: Sequence[Rollout]) -> None:
    if not rollouts:
        print("The release log has no rollout for these hosts. `edgefleet rebuild` begins one.", file=sys.stderr)
    _print_table(_LOG_COLUMNS, [_rollout_row(rollout) for rollout in rollouts])


def _setup(host: HostRow) -> tuple[str, ...]:
    return host.module, host.tensorrt, host.power_mode, host.last_seen


def _releases(host: HostRow) -> tuple[str, str]:
    return _versions(host.versions), _versions(host.should_run or {})


def _widths(rows: Sequence[Sequence[str]], room: int) -> list[int]:
    """The widest columns give way."""
    widths = [max(map(cell_len, set(column))) for column in zip(*rows, strict=True)]
    while sum(widths) + len(_GAP) * (len(widths) - 1) > room and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    return widths


def _fitted(text: str, width: int) -> str:
    if cell_len(text) > width:
        return set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, width)


def _status_table(hosts: Sequence[HostRow], room: int) -> Segments:
    """Not a Table of rich's, which takes seconds for some thousand rows."""
    heading = ["Host", "Condition", "Runs", "Should run", *_SETUP_COLUMNS]
    rows = [list(map(_one_line, (host.name, host.condition, *_releases(host), *_setup(host)))) for host in hosts]
    widths = _widths([heading, *rows], room)
    segments = [Segment(_GAP.join(map(_fitted, heading, widths)), Style(dim=True)), Segment.line()]
    for host, row in zip(hosts, rows, strict=True):
        name, condition, *rest = map(_fitted, row, widths)
        segments += [
            Segment(name + _GAP),
            Segment(condition, Style.parse(_colour(host.condition))),
            Segment(_GAP + _GAP.join(rest)),
            Segment.line(),
        ]
    return Segments([*segments, Segment.line()])


def print_status(hosts: Sequence[HostRow]) -> None:
    if not sys.stdout.isatty():
        # Scripts read these by position and by name, so a new column comes last.
        _print_plain([("Host", "Condition", *_SETUP_COLUMNS, "Why", "Versions", "Should run")])
        _print_plain((host.name, host.condition, *_setup(host), host.why, *_releases(host)) for host in hosts)
        return
    console = Console()
    console.print(_status_table(hosts, console.width))
    for spread in version_spread(hosts):
        console.print(cell(f"{spread.model} {spread.version} ({len(spread.hosts)}): {some_hosts(spread.hosts)}"))
    for group in needing_attention(hosts):
        console.print(status_cell(group.condition) + Text(_one_line(f": {group.why} [{some_hosts(group.hosts)}]")))
    console.print(
        cell(", ".join(f"{count} {condition}" for condition, count in count_conditions(hosts).items()), "bold")
    )


def log_lines(report: LogReport) -> list[str]:
    verdict = {
        True: "Passed.",
        False: f"Failed: {report.cause}",
        None: "No verdict: the log is cut short, or is not trtexec's.",
    }
    lines = [verdict[report.passed]]
    if report.advice:
        lines.append(report.advice)
    lines += [f"    {line}" for line in report.errors]
    lines += [f"Warning: {warning}" for warning in report.warnings]
    for name, form in _FIGURES.items():
        figure = getattr(report, name)
        if figure is not None:
            lines.append(form.format(figure))
    return lines


def merge_lines(merged: Merged) -> list[str]:
    fates = {"updated": merged.updated, "kept": merged.kept, "ignored": merged.ignored, "refused": merged.refused}
    lines = [", ".join(f"{len(hosts)} {fate}" for fate, hosts in fates.items())]
    if merged.ignored:
        lines.append(f"Not in the inventory, or outside the limit: {some_hosts(merged.ignored)}")
    lines += [f"{host}: {reason}" for host, reason in merged.refused.items()]
    if merged.log_added:
        lines.append(f"Files added to the release log: {len(merged.log_added)}. Commit {DIRECTORY_NAME}/.")
    lines += [f"A job's entries were left out of the release log. {reason}" for reason in merged.log_refused]
    return lines
