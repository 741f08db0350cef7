"""Results, for a person to read."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Sequence

from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import Report
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import DIRECTORY_NAME
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.wording import printable, some_hosts
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .history import Period
from .merging import Merged
from .report.attention import count_conditions, needing_attention
from .report.rows import HostRow
from .report.versions import version_spread

_COLOURS = {"current": "green", "stale": "yellow", "degraded": "magenta", "failed": "red", "quarantined": "red"}
_STATUS_COLUMNS = ("Host", "Condition", "Module", "TensorRT", "Power mode", "Last seen", "Why", "Versions")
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


def status_cell(status: str) -> Text:
    return cell(status, _COLOURS.get(status, "cyan"))


def print_lines(lines: Sequence[str]) -> None:
    print(printable("\n".join(lines)))


def _print_plain(rows: Iterable[Sequence[str | None]]) -> None:
    for row in rows:
        print("\t".join(map(_one_line, row)))


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in sorted(versions.items()))


def print_history(periods: Sequence[Period]) -> None:
    rows = [
        (each.host, each.since, each.until, _versions(each.versions), each.reason, each.last_seen) for each in periods
    ]
    if not sys.stdout.isatty():
        _print_plain([_HISTORY_COLUMNS, *rows])
        return
    table = Table(*_HISTORY_COLUMNS, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*(Text(_one_line(each), overflow="fold") for each in row))
    Console().print(table)


def print_status(hosts: Sequence[HostRow]) -> None:
    rows = [
        (
            each.name,
            each.condition,
            each.module,
            each.tensorrt,
            each.power_mode,
            each.last_seen,
            each.why,
            _versions(each.versions),
        )
        for each in hosts
    ]
    if not sys.stdout.isatty():
        _print_plain([_STATUS_COLUMNS, *rows])
        return
    console, (first, second, *others, _, last) = Console(), _STATUS_COLUMNS
    table = Table(first, second, last, *others, box=None, pad_edge=False, header_style="dim")
    for name, condition, *rest, _, versions in rows:
        table.add_row(cell(name), status_cell(condition), *map(cell, (versions, *rest)))
    console.print(table, "")
    for each in version_spread(hosts):
        console.print(cell(f"{each.model} {each.version} ({len(each.hosts)}): {some_hosts(each.hosts)}"))
    for group in needing_attention(hosts):
        console.print(status_cell(group.condition) + Text(_one_line(f": {group.why} [{some_hosts(group.hosts)}]")))
    console.print(
        cell(", ".join(f"{count} {condition}" for condition, count in count_conditions(hosts).items()), "bold")
    )


def log_lines(report: Report) -> list[str]:
    verdict = {
        True: "Passed.",
        False: f"Failed: {report.cause}",
        None: "No verdict: the log is cut short, or is not trtexec's.",
    }
    return [
        verdict[report.passed],
        *([report.advice] if report.advice else []),
        *(f"    {line}" for line in report.errors),
        *(f"Warning: {warning}" for warning in report.warnings),
        *(form.format(value) for name, form in _FIGURES.items() if (value := getattr(report, name)) is not None),
    ]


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
