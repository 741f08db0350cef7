# GNU General Public License v3.0+ (see COPYING)
"""Hold an engine's outputs against the reference."""

from __future__ import annotations

import math
from pathlib import Path

from .._engines import tensors
from .._engines.job import Model
from .builder import BuildFailure
from .workshop import Workshop


def judge_outputs(model: Model, export: Path, shop: Workshop) -> dict[str, float]:
    """The relative error of each compared output. Raises BuildFailure with every output that is wrong."""
    check, references = model.check, model.reference.get("outputs", {})
    errors, problems, seen = {}, [], set()
    for name, values in tensors.exported_outputs(export):
        seen.add(name)
        if check.finite and name not in model.reference.get("non_finite", []) and not tensors.is_finite(values):
            problems.append(f"output {name} holds NaN or infinity")
        elif name in references:
            reference = tensors.read_reference(shop.stored(references[name]["file"]))
            error = tensors.relative_error(values, reference)
            if len(values) != len(reference):
                problems.append(f"output {name} has {len(values)} values, and the reference {len(reference)}")
            elif not math.isfinite(error):
                problems.append(f"output {name} holds NaN or infinity where the reference does not")
            elif error > check.max_relative_error:
                problems.append(f"output {name} is off by {error:.3g}, over {check.max_relative_error:g}")
            errors[name] = float(f"{error:.3g}")
    problems += [f"output {tensor['name']} is missing" for tensor in model.outputs if tensor["name"] not in seen]
    if problems:
        raise BuildFailure(f"The engine gives wrong answers: {'; '.join(problems)}.", "check_failed")
    return errors
