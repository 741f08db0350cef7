# GNU General Public License v3.0+ (see COPYING)
"""Hold all the outputs of one inference against the reference."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Iterator, Mapping, Sequence

from .._contract.reference import Reference
from .rows import RowComparison
from .tensors import Tensor, is_finite, position
from .values import Values, compare_values

_NOT_EXPORTED = "this trtexec exports no output whose shape depends on the data; 10.4 and later do"
_NO_REFERENCE = "check.outputs leaves it out"
_LAYERS_SHOWN = 8


@dataclass
class OutputJudgement:
    # Outputs that are missing, or hold NaN or infinity. No reference is needed to tell that.
    broken: list[str] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)
    relative_errors: dict[str, float] = field(default_factory=dict)
    not_checked: dict[str, str] = field(default_factory=dict)


class _FiniteWatch:
    """Looks for NaN and infinity while an output is read for another purpose: parsing it is the cost."""

    def __init__(self, output: Tensor) -> None:
        self._output, self._is_read = output, False
        self._first: tuple[int, float] | None = None
        self.output = Tensor(output.shape, self._blocks)

    def _blocks(self) -> Iterator[Values]:
        start = 0
        for block in self._output.blocks():
            if self._first is None and not is_finite(block):
                self._first = next(((start + n, v) for n, v in enumerate(block) if not math.isfinite(v)), None)
            start += len(block)
            yield block
        self._is_read = True

    def problem(self, name: str) -> str | None:
        for _ in () if self._is_read else self._blocks():
            pass
        if self._first is None:
            return None
        index, value = self._first
        return f"output {name} holds NaN or infinity: at {position(index, self._output.shape)} got {value}"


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
    expected = {name: each for name, each in reference.outputs.items() if name in watches}
    comparisons = [
        compare_values(name, watches[name].output, each, limit, stored)
        for name, each in expected.items()
        if not any(name in rows.axes for rows in reference.rows)
    ]
    for rows in reference.rows:
        members = {name: watches[name].output for name in rows.axes if name in watches}
        if members:
            comparisons.append(RowComparison(rows, members, expected).compare(limit, stored))
    for comparison in comparisons:
        judgement.wrong += comparison.problems
        judgement.relative_errors.update(comparison.errors)
    for name in (name for name in names if name in outputs):
        if name not in watches:
            judgement.not_checked[name] = _NOT_EXPORTED
            continue
        doubt = expected[name].doubt if name in expected else reference.not_compared.get(name, _NO_REFERENCE)
        if doubt:
            judgement.not_checked[name] = doubt
            judgement.relative_errors.pop(name, None)
        problem = None if name in reference.non_finite else watches[name].problem(name)
        judgement.broken += [problem] if problem else []
    return judgement


def some_layers(layers: Sequence[str]) -> str:
    more = f" and {len(layers) - _LAYERS_SHOWN} more" if layers[_LAYERS_SHOWN:] else ""
    return ", ".join(layers[:_LAYERS_SHOWN]) + more


def tell_wrong_answers(problems: Sequence[str], overflowing: Sequence[str]) -> str:
    """``overflowing`` are the layers that FP16 cannot hold, and that were not kept in FP32."""
    told = f"gives wrong answers: {'; '.join(problems)}."
    if overflowing:
        told += (
            f" These layers underflow or overflow FP16 on the check's inputs: {some_layers(overflowing)}."
            " Set layer_precisions: auto to keep them in FP32."
        )
    return told
