"""Which layers go to the DLA, and how trtexec tells of it."""

from __future__ import annotations

import itertools
from typing import Any

from .. import state
from .console import NOT_SET_UP, Failed, info, verbose, warn
from .options import Options

# Close to the real list, which also depends on each layer's sizes.
OPERATORS = {
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Sub", "Mul", "Concat", "Resize", "Softmax"),
    *("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Clip", "MaxPool", "AveragePool", "BatchNormalization"),
}


def core_of(options: Options) -> int | None:
    core = options.integer("--useDLACore", -1)
    if core < 0:
        return None
    if core >= state.profile().dla or (10, 8) <= options.version < (11, 4):
        raise Failed(f"Cannot create DLA engine, {core} not available", *NOT_SET_UP)
    return core


def place(model: dict[str, Any], profiles: list[dict[str, list[list[int]]]], options: Options) -> None:
    if core_of(options) is None:
        return
    if options.strongly_typed and options.version < (11,):
        raise Failed(
            "Error[3]: IBuilder::buildSerializedNetwork: Error Code 3: API Usage Error (Parameter check failed, "
            "condition: !config.getFlag(BuilderFlag::kFP16). )"
        )
    has_range = any(low != high for profile in profiles for low, _, high in profile.values())
    if has_range:
        warn(
            "[TRT] DLA requests all profiles have same min, max, and opt value. All dla layers are falling back to GPU"
        )

    on_dla, on_gpu = [], []
    layers = zip(model["layers"], model["operators"], strict=True)
    for fits, run in itertools.groupby(layers, lambda layer: layer[1] in OPERATORS and not has_range):
        names = [name for name, _ in run]
        if fits:
            on_dla.append(f"[TRT] [DlaLayer] {{ForeignNode[{'...'.join(dict.fromkeys([names[0], names[-1]]))}]}}")
        else:
            on_gpu += [f"[TRT] [GpuLayer] {name}" for name in names]
    listing = [
        *("[TRT] ---------- Layers Running on DLA ----------", *on_dla),
        *("[TRT] ---------- Layers Running on GPU ----------", *on_gpu),
    ]
    if options.version < (8, 6):
        info(*listing)
    elif "--verbose" in options:
        verbose(*listing)
