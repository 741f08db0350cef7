"""From an ONNX file to an engine."""

from __future__ import annotations

import math
import os
import time
from typing import Any

from .. import launch, state
from . import calibration, dla, engine_file, mishaps, results, timing_cache
from .console import NOT_BUILT, NOT_PARSED, NOT_SET_UP, Asserted, Failed, dims, info, warn
from .options import Options

Profile = dict[str, list[list[int]]]


def matches(pattern: str, name: str, options: Options) -> bool:
    prefix, star, suffix = pattern.partition("*")
    wild = bool(star) and options.version >= (10,) and len(name) >= len(prefix + suffix)
    return pattern == name or (wild and name.startswith(prefix) and name.endswith(suffix))


def _parse(path: str) -> tuple[bytes, list[str], dict[str, Any]]:
    """The file, the digests of it and its external data, and what it declares."""
    info("Start parsing network model.")
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        raise Failed(
            "Error[3]: In node -1 with name:  and operator:  (parseFromFile): INVALID_VALUE: Assertion failed: "
            "stat(onnxModelFile, &sb) == 0 && S_ISREG(sb.st_mode): Input file cannot be found, or is not a regular "
            f"file: {path}",
            *NOT_PARSED,
        )
    with open(path, "rb") as file:
        data = file.read()
    digests = [results.digest(data)]
    model = results.ask("graph.describe", digests, data)
    if model is None:
        lfs = 'Error parsing text-format onnx2trt_onnx.ModelProto: 1:9: Message type has no field named "version".'
        raise Failed(
            *[lfs] * data.startswith(b"version "), f"[TRT] Failed to parse ONNX model from file: {path}", *NOT_PARSED
        )
    for name in model["external"]:
        weights = os.path.join(os.path.dirname(path), name)
        try:
            with open(weights, "rb") as file:
                digests.append(results.digest(file.read()))
        except OSError:
            problems = f"[TRT] Failed to open file: {weights}", "[TRT] ERROR: Failed to import initializer"
            raise Failed(*problems, *NOT_PARSED) from None
    info(f"[TRT] Input filename:   {path}", f"[TRT] Opset version:    {model['opset']}")
    return data, digests, model


def _profile(given: Profile, index: int, model: dict[str, Any], options: Options) -> Profile:
    inputs = model["inputs"]
    for pattern in given:
        if not any(matches(pattern, name, options) for name, _, _ in inputs):
            raise Failed(
                f'Cannot find input tensor with name "{pattern}" in the network inputs! '
                "Please make sure the input tensor names are correct.",
                *NOT_SET_UP,
            )
    profile = {}
    for name, _, declared in inputs:
        # For a shape tensor the flags carry values, one for each of its elements.
        holds_values = name in model["shape_tensors"]
        if holds_values:
            declared = [-1] * math.prod(declared)
        if -1 not in declared:
            continue
        shapes = given.get(name) or next((given[key] for key in given if matches(key, name, options)), None)
        if shapes is None:
            shapes = [[1 if size < 0 else size for size in declared]] * 3
            warn(
                f"Dynamic dimensions required for input: {name}, but no shapes were provided. "
                f"Automatically overriding shape to: {dims(shapes[0])}"
            )
        if len({*map(len, shapes), *[len(declared)] * holds_values}) > 1 or not all(
            0 <= low <= mid <= high for low, mid, high in zip(*shapes, strict=False)
        ):
            raise Failed("Required optimization profile is invalid", *NOT_SET_UP)
        if options.version >= (10,):
            ranges = " ".join(
                f"{label}={dims(shape)}" for label, shape in zip(("MIN", "OPT", "MAX"), shapes, strict=False)
            )
            what = "input shape tensor" if holds_values else "shape of input tensor"
            info(f"Set {what} {name} for optimization profile {index} to: {ranges}")
        profile[name] = shapes
    return profile


def _profiles(model: dict[str, Any], options: Options) -> list[Profile]:
    profiles = [_profile(given, index, model, options) for index, given in enumerate(options.profiles or [{}])]
    if options.profiles and not any(profiles):
        raise Failed(
            "Static model does not take explicit shapes since the shape of inference tensors will be determined by "
            "the model itself",
            *NOT_SET_UP,
        )
    return profiles


def _retyped(tensors: list[list[Any]], types: list[str], side: str, options: Options) -> list[list[Any]]:
    if len(types) not in (0, 1, len(tensors)):
        problem = f"The number of {side}IOFormats must match network's {side}s or be one for broadcasting."
        raise Failed(problem, *NOT_SET_UP)
    if types and not options.strongly_typed:
        return [[name, kind, shape] for (name, _, shape), kind in zip(tensors, types * len(tensors), strict=False)]
    # Before 10, TensorRT has no 64-bit integers.
    narrow = {"int64": "int32"} if options.version < (10,) else {}
    return [[name, narrow.get(kind, kind), shape] for name, kind, shape in tensors]


def _require_hardware(model: dict[str, Any], gpu: dict[str, Any]) -> None:
    if model["fp8"] and float(gpu["compute_capability"]) < 8.9:
        raise Failed(
            "Error[9]: IBuilder::buildSerializedNetwork: Error Code 9: API Usage Error "
            "(Networks with FP8 Q/DQ layers require hardware with FP8 support.)"
        )


def _arithmetic(model: dict[str, Any], options: Options, dla_core: int | None) -> tuple[bool, bool, list[str]]:
    """Whether layers run in FP16, whether INT8 ranges are made up, and the layers that are held in FP32."""
    int8 = "int8" in options.precisions
    fp16 = "fp16" in options.precisions or (dla_core is not None and not int8 and not options.strongly_typed)
    if model["quantized"] and not int8 and not options.strongly_typed:
        raise Failed(
            "Error[4]: [network.cpp::validate::2891] Error Code 4: Internal Error (Int8 precision has been set for a "
            "layer or layer output, but int8 is not configured in the builder)"
        )
    made_up = int8 and not model["quantized"] and not calibration.read_cache(options.get("--calib"), model["tensors"])
    if made_up and "--calib" not in options:
        warn(
            "[TRT] Calibrator is not being used. "
            "Users must provide dynamic range for all tensors that are not Int32 or Bool."
        )
    wanted = options.layer_precisions if options.get("--precisionConstraints") in ("obey", "prefer") else {}

    # Only a wildcard skips such a layer.
    for layer in wanted.keys() & model["index_layers"]:
        if name := {"fp32": "Float", "fp16": "Half"}.get(wanted[layer]):
            raise Failed(
                f"Error[4]: Error Code 4: Internal Error ({layer}: cannot use precision {name} for layer that "
                "computes indices)"
            )

    def precision(layer: str) -> str | None:
        patterns = (kind for key, kind in wanted.items() if key != "*" and matches(key, layer, options))
        return wanted.get(layer) or next(patterns, wanted.get("*"))

    return fp16, made_up, [layer for layer in model["layers"] if precision(layer) == "fp32"]


def _save(path: str, data: bytes, options: Options) -> None:
    try:
        with open(path, "wb") as file:
            file.write(data)
    except OSError:
        if options.version >= (10, 13):
            raise Asserted("Assertion failure: Cannot write to FileStreamWriter") from None
        raise Failed("Saving engine to file failed.", "Engine set up failed") from None


def _announce(size: int, started: float, options: Options) -> None:
    lines = [f"Engine built in {time.monotonic() - started:g} sec."]
    if options.version >= (10,):
        lines.insert(int(options.version < (10, 13)), f"Created engine with size: {size / 2**20:g} MiB")
    info(*lines)


def build(options: Options, gpu: dict[str, Any]) -> bytes:
    started = time.monotonic()
    # Again, since a parent can only set this once the process exists.
    state.record(launch.CALL, oom_score_adj=launch.oom_score_adj())
    path, target = options.get("--onnx"), options.get("--saveEngine")
    data, digests, model = _parse(path)
    problems, model["shape_tensors"] = results.ask("rtx.parse", digests, path)
    if problems:
        raise Failed(*problems, *NOT_PARSED)
    info(f"Finished parsing network model. Parse time: {time.monotonic() - started:g}")
    profiles = _profiles(model, options)
    inputs = _retyped(model["inputs"], options.input_types, "input", options)
    outputs = _retyped(model["outputs"], options.output_types, "output", options)
    dla_core = dla.core_of(options)
    try:
        _require_hardware(model, gpu)
        dla.place(model, profiles, options)
        fp16, made_up, held = _arithmetic(model, options, dla_core)
        timings = timing_cache.load(options, gpu["version"])
    except Failed as failure:
        raise Failed(*failure.args, *NOT_BUILT) from None
    streams_to_file = options.version >= (10, 13)
    if target and streams_to_file:
        _save(target, b"", options)
    try:
        mishaps.strike(options, gpu["version"], fp16=fp16 or model["half"], first_layer="".join(model["layers"][:1]))
        if problems := results.ask("rtx.build", (digests, profiles), path, profiles):
            raise Failed(*problems)
    except Failed as failure:
        if not (target and streams_to_file):
            raise Failed(*failure.args, "Engine could not be created from network", *NOT_BUILT) from None
        _announce(0, started, options)
        raise Asserted(*failure.args, 'Assertion failure: false && "Attempting to access an empty engine!"') from None

    bf16 = not fp16 and ("bf16" in options.precisions or model["bf16"])
    if fp16 or bf16 or made_up or model["half"] or model["external"]:
        arithmetic = fp16 or "bf16" in options.precisions, made_up, held, model["shape_tensors"], bf16
        data = results.ask("graph.prepare", (digests, arithmetic), path, *arithmetic)
    int8 = model["quantized"] or "int8" in options.precisions
    stamp = {
        **gpu,
        "precision": "int8" if int8 else "fp16" if fp16 or model["half"] else "bf16" if bf16 else "fp32",
        "optimization_level": options.integer("--builderOptimizationLevel", 3),
        "workspace_mib": options.pools.get("workspace"),
        "pools": options.pools,
        "dla_core": dla_core,
        "fp32_layers": held,
        "onnx_sha256": digests[0],
        "profiles": profiles,
        "shape_tensors": model["shape_tensors"],
        "inputs": inputs,
        "outputs": outputs,
        "layers": model["layers"],
        "nonce": os.urandom(8).hex(),
    }
    engine = engine_file.pack(stamp, data)
    info(f"[TRT] Detected {len(inputs)} inputs and {len(outputs)} output network tensors.")
    info(f"[TRT] Engine generation completed in {time.monotonic() - started:g} seconds.")
    _announce(len(engine), started, options)
    if timings is not None:
        timing_cache.save(options.get("--timingCacheFile"), gpu["version"], [*timings, digests[0]])
    if target:
        _save(target, engine, options)
    return engine
