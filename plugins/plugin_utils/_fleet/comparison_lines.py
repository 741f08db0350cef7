# GNU General Public License v3.0+ (see COPYING)
"""A comparison, as a table and the lines to paste."""

from __future__ import annotations

from collections.abc import Sequence

import yaml

from ...module_utils._contract.comparison import Comparison, Variant

_COLUMNS = ("Variant", "Score", "Latency ms", "Size MiB", "Energy mJ", "Result")


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _row(variant: Variant, best: str | None) -> Sequence[str]:
    size = None if variant.size is None else variant.size / 2**20
    if variant.failure:
        result = "fails"
    elif variant.size is None:
        result = "would be built"
    elif variant.name == best:
        result = "passes, and is the fastest"
    else:
        result = "passes"
    figures = [_figure(figure, ".4g") for figure in (variant.latency_ms, size, variant.energy_mj)]
    return [variant.name, _figure(variant.score, ".3f"), *figures, result]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _lines_to_paste(model: str, variant: Variant) -> list[str]:
    declared = yaml.safe_dump(variant.changes, sort_keys=False, default_flow_style=False, allow_unicode=True)
    indented = [f"    {line}" for line in declared.splitlines()]
    return [f"To build {variant.name}, give {model} these lines:", *indented]


def comparison_lines(comparison: Comparison) -> list[str]:
    variants = comparison.variants
    lines = _table([_COLUMNS, *(_row(variant, comparison.best) for variant in variants)])
    if comparison.metric:
        lines.append(f"The score is {comparison.metric}, on {comparison.samples} samples.")
    elif comparison.best:
        lines.append("Give check.samples to get a score, and an INT8 engine.")
    for variant in variants:
        lines += [f"{variant.name}: {message}" for message in (variant.failure, *variant.warnings) if message]
    if comparison.doubt:
        lines.append(f"These timings mean nothing, nor does the energy: {comparison.doubt}.")
    for variant in variants:
        if variant.name == comparison.best:
            lines += _lines_to_paste(comparison.model, variant)
    return lines
