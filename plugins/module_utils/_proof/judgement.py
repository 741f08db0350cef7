# GNU General Public License v3.0+ (see COPYING)
"""Compare all the outputs of one inference with the reference."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from .._contract.reference import Expected, Reference
from .rows import RowComparison
from .tensors import Tensor, is_finite, position
from .values import ValueComparison, Values, compare_values

_NOT_EXPORTED = "this trtexec exports no output whose shape depends on the data; 10.4 and later do"
_NO_REFERENCE = "check.outputs leaves it out"
_LAYERS_SHOWN = 8


@dataclass
class OutputJudgement:
    # Outputs that are missing, or contain NaN or infinity. No reference is needed to tell that.
    broken: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    relative_errors: dict[str, float] = field(default_factory=dict)
    not_checked: dict[str, str] = field(default_factory=dict)


def _first_not_finite(block: Values, start: int) -> tuple[int, float] | None:
    for index, value in enumerate(block, start):
        if not math.isfinite(value):
            return index, value
    return None


class _FiniteWatch:
    """Looks for NaN and infinity while an output is read for another purpose: parsing it is the cost."""

    def __init__(self, output: Tensor) -> None:
        self._output = output
        self._is_read = False
        self._first: tuple[int, float] | None = None
        self.output = Tensor(output.shape, self._blocks)

    def _blocks(self) -> Iterator[Values]:
        start = 0
        for block in self._output.blocks():
            if self._first is None and not is_finite(block):
                self._first = _first_not_finite(block, start)
            start += len(block)
            yield block
        self._is_read = True

    def problem(self, name: str) -> str | None:
        if not self._is_read:
            for _ in self._blocks():
                pass
        if self._first is None:
            return None
        index, value = self._first
        return f"output {name} holds NaN or infinity: at {position(index, self._output.shape)} got {value}"


def _comparisons(
    outputs: Mapping[str, Tensor],
    expected: Mapping[str, Expected],
    reference: Reference,
    limit: float,
    stored: Callable[[str], Path],
) -> Iterator[ValueComparison]:
    """Outputs that are lists of rows are compared row by row, and the others value by value."""
    in_rows = {name for rows in reference.rows for name in rows.axes}
    for name in expected:
        if name not in in_rows:
            yield compare_values(name, outputs[name], expected[name], limit, stored)
    for rows in reference.rows:
        members = {name: outputs[name] for name in rows.axes if name in outputs}
        if members:
            yield RowComparison(rows, members, expected).compare(limit, stored)


def judge(
    names: Sequence[str],
    outputs: Mapping[str, Tensor | None],
    reference: Reference,
    limit: float,
    stored: Callable[[str], Path],
) -> OutputJudgement:
    """An output is None if the engine has it but its values could not be had."""
    judgement = OutputJudgement(broken=[f"output {name} is missing" for name in names if name not in outputs])
    watches = {name: _FiniteWatch(output) for name, output in outputs.items() if output}
    watched = {name: watch.output for name, watch in watches.items()}
    expected = {name: output for name, output in reference.outputs.items() if name in watches}
    for comparison in _comparisons(watched, expected, reference, limit, stored):
        judgement.wrong += comparison.problems
        judgement.relative_errors.update(comparison.errors)
    for name in names:
        if name not in outputs:
            continue
        if name not in watches:
            judgement.not_checked[name] = _NOT_EXPORTED
            continue
        doubt = expected[name].doubt if name in expected else reference.not_compared.get(name, _NO_REFERENCE)
        if doubt:
            judgement.not_checked[name] = doubt
            judgement.relative_errors.pop(name, None)
        if name not in reference.non_finite and (problem := watches[name].problem(name)):
            judgement.broken.append(problem)
    return judgement


def some_layers(layers: Sequence[str]) -> str:
    shown = ", ".join(layers[:_LAYERS_SHOWN])
    if len(layers) > _LAYERS_SHOWN:
        return f"{shown} and {len(layers) - _LAYERS_SHOWN} more"
    return shown


def tell_wrong_answers(problems: Sequence[str], overflowing: Sequence[str]) -> str:
    """``overflowing`` are the layers whose values do not fit in FP16, and that were not kept in FP32."""
    message = f"gives wrong answers: {'; '.join(problems)}."
    if overflowing:
        message += (
            f" These layers underflow or overflow FP16 on the check's inputs: {some_layers(overflowing)}."
            " Set layer_precisions: auto to keep them in FP32."
        )
    return message
