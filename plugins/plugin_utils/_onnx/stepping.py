# GNU General Public License v3.0+ (see COPYING)
"""How far a right engine of a quantized model is off as a whole.

The least rounding tips some values over to the next step of INT8, and each later layer tips more. So a deep model can
end up further from its own reference than max_relative_error.
"""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Callable
from pathlib import Path

from ...module_utils._contract.reference import Reference
from . import operators
from .conversion import judge_arrays
from .flow import Flow
from .network import Network
from .runtime import Arrays, CannotRun
from .tolerances import MARGIN
from .trials import Trials

_AMPLITUDES = (2.0**-9, 2.0**-9, 2.0**-9)  # four times FP16's rounding
_WIDEST_LIMIT = 0.5  # an output of zeros is off by 1


def allow_for_steps(
    reference: Reference, network: Network, flow: Flow, feeds: Arrays, stored: Callable[[str], Path]
) -> Reference:
    is_quantized = any(node.op_type in operators.QUANTIZING for node in network.graph.node)
    if not (is_quantized and reference.outputs):
        return reference

    worst: dict[str, float] = collections.defaultdict(float)
    with contextlib.suppress(CannotRun):
        for _, trial in Trials(network, flow).run(feeds, _AMPLITUDES):
            for name, error in judge_arrays(trial, reference, math.inf, stored).relative_errors.items():
                worst[name] = max(worst[name], error)
    outputs = {
        name: expected.replace(least_limit=min(MARGIN * worst[name], _WIDEST_LIMIT))
        for name, expected in reference.outputs.items()
    }
    return reference.replace(outputs=outputs)
