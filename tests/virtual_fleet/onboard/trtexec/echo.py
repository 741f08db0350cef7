"""What trtexec says that it understood, before it starts."""

from __future__ import annotations

from .console import dims
from .options import POOLS, Options


def _switch(label: str, enabled: bool) -> str:
    return f"{label}: {'Enabled' if enabled else 'Disabled'}"


def _memory(options: Options) -> str:
    if options.version < (8, 4):
        return f"Workspace: {options.pools['workspace']:g} MiB"
    names = POOLS[: 5 if options.version >= (10,) else 4]
    sizes = [f"{name}: {options.pools[name]:g} MiB" if name in options.pools else f"{name}: default" for name in names]
    return "Memory Pools: " + ", ".join(sizes)


def _precision(options: Options) -> str:
    if options.strongly_typed:
        return "Precision: Strongly Typed"
    constraints = options.get("--precisionConstraints", "none")
    suffix = "" if constraints == "none" else f" ({constraints} precision constraints)"
    return "Precision: " + "+".join(["fp32", *options.precisions]).upper() + suffix


def _build(options: Options) -> list[str]:
    modern = options.version >= (10,)
    build = [
        f"Input build shape{f' (profile {index})' * modern}: {name}={'+'.join(map(dims, shapes)) if shapes[1] else ''}"
        for index, profile in enumerate(options.profiles)
        for name, shapes in profile.items()
    ]
    calibration = options.get("--calib", "Dynamic") if "int8" in options.precisions else ""
    return [
        "=== Build Options ===",
        _memory(options),
        _precision(options),
        f"Calibration: {calibration}",
        f"Save engine: {options.get('--saveEngine')}",
        f"Load engine: {options.get('--loadEngine')}",
        f"timingCacheMode: {'global' if options.get('--timingCacheFile') else 'local'}",
        f"timingCacheFile: {options.get('--timingCacheFile')}",
        *[_switch("errorOnTimingCacheMiss", "--errorOnTimingCacheMiss" in options)] * modern,
        *[
            f"MaxAuxStreams: {options.integer('--maxAuxStreams', -1)}",
            f"BuilderOptimizationLevel: {options.integer('--builderOptimizationLevel', -1)}",
        ]
        * (options.version >= (8, 6)),
        *(build or ["Input build shapes: model"]),
    ]


def lines(options: Options) -> list[str]:
    modern, eleven = options.version >= (10,), options.version >= (11,)
    inference = [f"Input inference shape{' ' * modern}: {name}={dims(shape)}" for name, shape in options.shapes.items()]
    return [
        "=== Model Options ===",
        f"Format: {'ONNX' if options.get('--onnx') else '*'}",
        f"Model: {options.get('--onnx')}",
        *([] if modern and options.get("--loadEngine") else _build(options)),
        "=== System Options ===",
        f"DLACore: {options.get('--useDLACore')}",
        "=== Inference Options ===",
        *(inference or ["Input inference shapes: model"]),
        f"Iterations: {options.integer('--iterations', 10)}",
        f"Duration: {options.real('--duration', 3):g}s (+ {options.real('--warmUp', 200):g}ms warm up)",
        _switch("Data transfers", options.transfers),
        _switch("Spin-wait", "--noSpinWait" not in options if eleven else "--useSpinWait" in options),
        _switch("CUDA Graph", "--noCudaGraph" not in options if eleven else "--useCudaGraph" in options),
        "=== Reporting Options ===",
        f"Percentiles: {','.join(f'{value:g}' for value in options.percentiles)}",
        "",
    ]
