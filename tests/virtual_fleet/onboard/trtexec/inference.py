"""Running an engine: its shapes, its bindings and the files that trtexec exports."""

from __future__ import annotations

import json
import math
import struct
from contextlib import suppress
from typing import Any

from . import dumps, results, timings
from .build import matches
from .console import Asserted, Failed, bracketed, dims, info, warn
from .options import Options, named_values

NOT_SET_UP = "Inference set up failed"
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


def _shape_values(name: str, given: list[int] | None, limits: list[list[int]], options: Options) -> list[int]:
    values = [1] * len(limits[0]) if given is None else given
    if given is None:
        warn(f"Values missing for input shape tensor: {name}Automatically setting values to: {dims(values)}")
    if problem := _shape_problem(name, values, [-1] * len(limits[0]), limits, options):
        raise Failed(problem, NOT_SET_UP)
    if options.version >= (10,):
        info(f"Set input shape tensor {name} to: {dims(values)}")
    return values


def _shapes(stamp: dict[str, Any], options: Options) -> dict[str, list[int]]:
    index = options.integer("--useProfile", 0)
    if not 0 <= index < len(stamp["profiles"]):
        raise Failed("Set optimization profile for inference failed.", NOT_SET_UP)
    shapes = {}
    for name, _, declared in stamp["inputs"]:
        shape = next((shape for key, shape in options.shapes.items() if matches(key, name, options)), None)
        if name in stamp.get("shape_tensors", []):
            shapes[name] = _shape_values(name, shape, stamp["profiles"][index][name], options)
            continue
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


def _thrown(message: str, options: Options) -> Failed:
    """8.5 has no handler around the inference, and so aborts."""
    if options.version < (8, 6):
        return Asserted(f"terminate called after throwing an instance of 'std::invalid_argument'\n  what():  {message}")
    return Failed(f"Uncaught exception detected: {message}")


def _read_input(path: str, size: int, options: Options) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        raise _thrown(f"Cannot open file {path}!", options) from None
    if len(data) < size or (options.version >= (10,) and len(data) not in (size, 2 * size)):
        raise _thrown(
            f"Unexpected file size for input file: {path}. Note: Input binding size is: "
            f"{size} bytes but the file size is {len(data)} bytes.",
            options,
        )
    return data[:size]


def _binding(side: str, name: str, kind: str, shape: list[int], options: Options) -> None:
    if -1 in shape:
        info(f"{side} binding for {name} is dynamic and will be created during execution using OutputAllocator.")
    elif options.version < (8, 6, 1):
        info(f"Created {side.lower()} binding for {name} with dimensions {dims(shape)}")
    else:
        typed = f" and type {kind}" if options.version >= (10, 16) else ""
        info(f"{side} binding for {name} with dimensions {dims(shape)}{typed} is created.")


def _inputs(stamp: dict[str, Any], options: Options) -> dict[str, list[Any]]:
    """Each input's type, shape and bytes; None in place of bytes stands for random values."""
    shapes, files = _shapes(stamp, options), named_values(options.get("--loadInputs"))
    for flag, keys, first in (("--loadInputs", files, (8, 5)), ("--shapes", options.shapes, (8, 6))):
        for key in keys if options.version >= first else []:
            if not any(matches(key, name, options) for name in shapes):
                problem = f'Cannot find input tensor with name "{key}" in the engine bindings!'
                raise Failed(problem, f"Invalid tensor names found in {flag} flag.", NOT_SET_UP)
    inputs = {}
    for name, kind, declared in stamp["inputs"]:
        path = next((path for key, path in files.items() if matches(key, name, options)), None)
        shape, data = shapes[name], None
        if name in stamp.get("shape_tensors", []):
            shape, data = declared, struct.pack(f"<{len(shape)}{dumps.CODES.get(kind, 'f')}", *shape)
        elif path:
            info(f"Using values loaded from {path} for input {name}")
            data = _read_input(path, math.prod(shape) * dumps.item_size(kind), options)
        else:
            info(f"Using random values for input {name}")
        _binding("Input", name, kind, shape, options)
        inputs[name] = [kind, shape, data]
    return inputs


def _write_out(inputs: dict[str, list[Any]], outputs: list[dumps.Binding], options: Options) -> None:
    # Without transfers nothing is copied into the host's buffers. 11 copies for these two flags all the same.
    printed = "--exportOutput" in options or "--dumpOutput" in options
    if not options.transfers and not (printed and options.version >= (11,)):
        outputs = [output._replace(data=bytes(len(output.data))) for output in outputs]
    if "--dumpOutput" in options:
        dumps.dump_output(outputs, options.version)
    if "--dumpRawBindingsToFile" in options:
        fed = [
            dumps.Binding(name, "input", kind, shape, shape, data or bytes(math.prod(shape) * dumps.item_size(kind)))
            for name, (kind, shape, data) in inputs.items()
        ]
        dumps.dump_raw([*outputs, *fed], options.version)
    if "--exportOutput" in options:
        dumps.export_output(options.get("--exportOutput"), outputs, options.version)


def run(stamp: dict[str, Any], graph: bytes, options: Options) -> None:
    inputs = _inputs(stamp, options)
    types = {name: kind for name, kind, _ in stamp["outputs"]}
    wants_values = any(flag in options for flag in ("--exportOutput", "--dumpOutput", "--dumpRawBindingsToFile"))
    fed = [(name, kind, shape, data and results.digest(data)) for name, (kind, shape, data) in inputs.items()]
    key = results.digest(graph), fed, types, wants_values
    result = results.ask("compute.infer", key, graph, inputs, types, wants_values)
    if "error" in result:
        problem = f"Error[7]: IExecutionContext::enqueueV3: Error Code 7: Internal Error ({result['error']})"
        raise Failed(problem, "Error occurred during inference")
    outputs = [dumps.Binding(name, "output", types[name], *found) for name, found in result["outputs"].items()]
    for output in outputs:
        _binding("Output", output.name, output.kind, output.shape, options)
    info("Starting inference")
    trace = timings.report(stamp, sum(math.prod(shape) for _, shape, _ in inputs.values()), options)
    if "--exportTimes" in options:
        export(options.get("--exportTimes"), json.dumps(trace))
    _write_out(inputs, outputs[::-1], options)  # the real order is a hash table's
