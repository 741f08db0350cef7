# GNU General Public License v3.0+ (see COPYING)
"""What onnxruntime computes from the original ONNX, for an engine to be compared with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...module_utils._contract.order import Model
from ...module_utils._contract.reference import Reference
from ...module_utils._contract.settings import shape_text
from ...module_utils._errors import Cause, FleetError
from .._cache import Cache
from .expectations import Expectations
from .findings import ErrorLimits
from .flow import Flow, Trait
from .network import Network
from .runtime import Arrays, CannotRun, check_feeds
from .stepping import allow_for_steps


def _refusal(error: CannotRun, feeds: Arrays) -> FleetError:
    shapes = ", ".join(f"{name} {shape_text(array.shape)}" for name, array in feeds.items())
    where = f" at {shapes}" if shapes else ""
    return FleetError(f"onnxruntime cannot compute the reference{where}: {error}. {error.advice}", Cause.DECLARATION)


def compute_reference(
    cache: Cache,
    model: Model,
    source: Path,
    inputs_file: Path | None,
    compared: Sequence[str],
    limits: ErrorLimits,
    tell: Callable[[str], None],
) -> Reference:
    """Seeded inputs are not stored: the device makes the same ones."""

    def store(array: Any) -> str:
        return cache.add_bytes([array.tobytes()])

    network = Network(source)
    names = [tensor.name for tensor in model.outputs]
    flow = Flow(network, model.inputs)
    reference = Reference(data_dependent=[name for name in names if flow.has(name, Trait.RAGGED)])
    feeds: Arrays = {}
    try:
        feeds = check_feeds(model, inputs_file)
        if inputs_file:
            reference = reference.replace(inputs={name: {"file": store(array)} for name, array in feeds.items()})
        expected = Expectations(network, flow, feeds, store)
    except CannotRun as error:
        if model.check.compare:
            raise _refusal(error, feeds) from None
        return reference.replace(not_compared=dict.fromkeys(names, f"onnxruntime cannot run it: {error}"))
    with np.errstate(all="ignore"):
        expected.compare(compared, limits, tell)
    reference = reference.replace(
        outputs=expected.outputs,
        rows=expected.rows,
        not_compared=expected.not_compared,
        non_finite=[name for name, values in expected.results.items() if not np.isfinite(values).all()],
        sizes={name: values.size for name, values in expected.results.items()},
    )
    return allow_for_steps(reference, network, flow, feeds, cache.files.joinpath)
