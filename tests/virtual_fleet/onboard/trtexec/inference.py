"""Running an engine: its shapes, its bindings and the files that trtexec exports."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from typing import Any

from . import results, timings
from .build import matches
from .console import Failed, bracketed, dims, info, warn
from .options import Options, named_values

NOT_SET_UP = "Inference set up failed"
BYTES = {"fp16": 2, "int8": 1, "uint8": 1, "bool": 1, "int64": 8}
SET_SHAPE = "Error[3]: IExecutionContext::setInputShape: Error Code 3: API Usage Error (Parameter check failed,"
SET_SHAPE_8 = (
    "Error[3]: [executionContext.cpp::{0}] Error Code 3: API Usage Error (Parameter check failed at: "
    "runtime/api/executionContext.cpp::{0},"
)


def export(path: str, text: str) -> None:
    """The real one never checks that the file was written."""
    with suppress(OSError), open(path, "w") as file:
        file.write(text)


def describe(stamp: dict[str, Any], options: Options) -> None:
    bindings = [tensor[0] for tensor in stamp["inputs"] + stamp["outputs"]]
    if "--dumpLayerInfo" in options:
        tensors = ["Bindings:", *bindings]
        if options.version >= (11,):
            tensors = ["I/O Tensors:"] + [
                f" Name: {name}, IOMode: {mode}, Dimensions: {bracketed(shape)}"
                for mode, side in (("Input", "inputs"), ("Output", "outputs"))
                for name, _, shape in stamp[side]
            ]
        info("Layer Information:", "\n".join(["Layers:", *stamp["layers"], "", *tensors]))
    if "--exportLayerInfo" in options:
        export(options.get("--exportLayerInfo"), json.dumps({"Layers": stamp["layers"], "Bindings": bindings}))
    for index, profile in enumerate(stamp["profiles"] if "--dumpOptimizationProfile" in options else []):
        for name, _, declared in stamp["inputs"]:
            low, best, high = map(dims, profile.get(name, [declared] * 3))
            info(f"Model input {name} (profile {index}): min={low}, opt={best}, max={high}")


def _shape_problem(name: str, shape: list[int], declared: list[int], limits: list[list[int]], options: Options) -> str:
    modern = options.version >= (10,)
    start = SET_SHAPE if modern else SET_SHAPE_8.format("setInputShape::2264")
    if len(shape) != len(declared):
        return f"{start} condition: engineDims.nbDims == dims.nbDims.\n)"
    if any(fixed not in (-1, size) for fixed, size in zip(declared, shape, strict=False)):
        return (
            f"{start} condition: engineDims.d[i] == dims.d[i]. Static dimension mismatch while setting input shape.\n)"
        )
    for axis, (low, size, high) in enumerate(zip(limits[0], shape, limits[2], strict=False)):
        if low <= size <= high:
            continue
        if modern:
            return (
                f"{start} condition: satisfyProfile. Set dimension {bracketed(shape)} for tensor {name} does not "
                f"satisfy any optimization profiles. Valid range for profile {options.integer('--useProfile', 0)}: "
                f"{bracketed(limits[0])}..{bracketed(limits[2])}.)"
            )
        condition = "profileMinDims.d[i] <= dimensions.d[i]" if size < low else "profileMaxDims.d[i] >= dimensions.d[i]"
        return (
            f"{SET_SHAPE_8.format('validateInputBindings::1831')} condition: {condition}. Supplied binding dimension "
            f"{bracketed(shape)} for bindings[0] exceed min ~ max range at index {axis}, maximum dimension in profile "
            f"is {high}, minimum dimension in profile is {low}, but supplied dimension is {size}.\n)"
        )
    return ""


def _shapes(stamp: dict[str, Any], options: Options) -> dict[str, list[int]]:
    index = options.integer("--useProfile", 0)
    if not 0 <= index < len(stamp["profiles"]):
        raise Failed("Set optimization profile for inference failed.", NOT_SET_UP)
    shapes = {}
    for name, _, declared in stamp["inputs"]:
        shape = next((shape for key, shape in options.shapes.items() if matches(key, name, options)), None)
        if -1 not in declared and (shape is None or options.version < (8, 6)):
            shape = declared
        elif shape is None:
            shape = [1 if size < 0 else size for size in declared]
            warn(f"Shape missing for input with dynamic shape: {name}Automatically setting shape to: {dims(shape)}")
        limits = stamp["profiles"][index].get(name, [declared] * 3)
        if problem := _shape_problem(name, shape, declared, limits, options):
            raise Failed(problem, NOT_SET_UP)
        if -1 in declared and options.version >= (10,):
            info(f"Set shape of input tensor {name} to: {dims(shape)}")
        shapes[name] = shape
    return shapes


def _read_input(path: str, size: int, options: Options) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        raise Failed(f"Uncaught exception detected: Cannot open file {path}!") from None
    if len(data) < size or (options.version >= (10,) and len(data) not in (size, 2 * size)):
        raise Failed(
            f"Uncaught exception detected: Unexpected file size for input file: {path}. Note: Input binding size is: "
            f"{size} bytes but the file size is {len(data)} bytes."
        )
    return data[:size]


def _binding(side: str, name: str, kind: str, shape: list[int], options: Options) -> None:
    if options.version < (8, 6, 1):
        info(f"Created {side.lower()} binding for {name} with dimensions {dims(shape)}")
    else:
        typed = f" and type {kind}" if options.version >= (10, 16) else ""
        info(f"{side} binding for {name} with dimensions {dims(shape)}{typed} is created.")


def _inputs(stamp: dict[str, Any], options: Options) -> dict[str, list[Any]]:
    """Each input's type, shape and bytes; None in place of bytes stands for random values."""
    shapes, files = _shapes(stamp, options), named_values(options.get("--loadInputs"))
    for key in [*files, *options.shapes] if options.version >= (8, 6) else []:
        if not any(matches(key, name, options) for name in shapes):
            raise Failed(f'Cannot find input tensor with name "{key}" in the engine bindings!', NOT_SET_UP)
    inputs = {}
    for name, kind, _ in stamp["inputs"]:
        path = next((path for key, path in files.items() if matches(key, name, options)), None)
        size = math.prod(shapes[name]) * BYTES.get(kind, 4)
        info(f"Using values loaded from {path} for input {name}" if path else f"Using random values for input {name}")
        data = _read_input(path, size, options) if path else None
        _binding("Input", name, kind, shapes[name], options)
        inputs[name] = [kind, shapes[name], data]
    return inputs


def run(stamp: dict[str, Any], graph: bytes, options: Options) -> None:
    inputs = _inputs(stamp, options)
    types = {name: kind for name, kind, _ in stamp["outputs"]}
    wants_values = options.transfers and ("--exportOutput" in options or "--dumpOutput" in options)
    fed = [(name, kind, shape, data and results.digest(data)) for name, (kind, shape, data) in inputs.items()]
    key = results.digest(graph), fed, types, wants_values
    result = results.ask("compute.infer", key, graph, inputs, types, wants_values)
    if "error" in result:
        problem = f"Error[7]: IExecutionContext::enqueueV3: Error Code 7: Internal Error ({result['error']})"
        raise Failed(problem, "Error occurred during inference")
    for name, (shape, _) in result["outputs"].items():
        _binding("Output", name, types[name], shape, options)
    info("Starting inference")
    trace = timings.report(stamp, sum(math.prod(shape) for _, shape, _ in inputs.values()), options)
    if "--exportTimes" in options:
        export(options.get("--exportTimes"), json.dumps(trace))
    if "--exportOutput" not in options and "--dumpOutput" not in options:
        return
    entries = []
    # The real order is a hash table's. Without transfers, nothing is ever copied into the host's buffers.
    for name, (shape, values) in reversed(result["outputs"].items()):
        text = values if options.transfers else ", ".join(["0"] * math.prod(shape))
        entries.append(f'{{ "name" : "{name}"\n  , "dimensions" : "{dims(shape)}"\n  , "values" : [ {text} ]\n  }}')
        if "--dumpOutput" in options:
            info(f"{name}: ({dims(shape)})", text.replace(",", ""))
    if "--exportOutput" in options:
        export(options.get("--exportOutput"), "[\n  " + "\n, ".join(entries) + "\n]\n")
