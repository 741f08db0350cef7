# GNU General Public License v3.0+ (see COPYING)
"""A build with TensorRT-RTX. It reports in trtexec's words, so that one parser reads both."""

from __future__ import annotations

import ctypes
import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

from .._contract.settings import POINTS, BuildSettings


def _fail(message: str) -> NoReturn:
    print(f"[E] {message}", file=sys.stderr)
    sys.exit(1)


def _add_profiles(config: Any, builder: Any, network: Any, settings: BuildSettings) -> None:
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    shape_tensors = [tensor.name for tensor in inputs if tensor.is_shape_tensor]
    for shapes in settings.profiles:
        profile = builder.create_optimization_profile()
        for name, ends in shapes.items():
            set_range = profile.set_shape_input if name in shape_tensors else profile.set_shape
            set_range(name, *(ends[point] for point in POINTS))
        if config.add_optimization_profile(profile) < 0:
            _fail("Required optimization profile is invalid")


def _set_compute_capabilities(trt: Any, config: Any, settings: BuildSettings) -> None:
    config.num_compute_capabilities = len(settings.compute_capabilities)
    for index, target in enumerate(settings.compute_capabilities):
        name = "CURRENT" if target == "current" else "SM" + target.replace(".", "")
        capability = getattr(trt.ComputeCapability, name, None)
        if capability is None or not config.set_compute_capability(capability, index):
            _fail(f"Unknown option: compute capability {target} in TensorRT-RTX {trt.__version__}")


def _configure(trt: Any, builder: Any, network: Any, settings: BuildSettings) -> Any:
    config = builder.create_builder_config()
    _add_profiles(config, builder, network, settings)
    if settings.workspace_mib:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, settings.workspace_mib << 20)
    config.builder_optimization_level = settings.level
    if settings.max_aux_streams is not None:
        config.max_aux_streams = settings.max_aux_streams
    if not settings.tf32:
        config.clear_flag(trt.BuilderFlag.TF32)
    if settings.sparsity == "enable":
        config.set_flag(trt.BuilderFlag.SPARSE_WEIGHTS)
    if settings.profiling_verbosity:
        config.profiling_verbosity = getattr(trt.ProfilingVerbosity, settings.profiling_verbosity.upper())
    if settings.compute_capabilities:
        _set_compute_capabilities(trt, config, settings)
    return config


def _build(trt: Any, logger: Any, engine: Path, onnx: str, settings: BuildSettings) -> None:
    started = time.monotonic()
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(onnx):
        _fail("\n[E] ".join(str(parser.get_error(index)) for index in range(parser.num_errors)))
    plan = builder.build_serialized_network(network, _configure(trt, builder, network, settings))
    if plan is None:
        _fail("Engine could not be created from network")
    try:
        engine.write_bytes(plan)
    except OSError as error:
        _fail(f"Saving engine to file failed: {error.strerror}")
    print(f"[I] Engine built in {time.monotonic() - started:.3f} sec.")


def main(engine: str, onnx: str, settings: str, *plugins: str) -> None:
    trt = importlib.import_module("tensorrt_rtx")
    for plugin in plugins:
        try:
            ctypes.CDLL(plugin, ctypes.RTLD_GLOBAL)
        except OSError as error:
            _fail(f"Unable to open library: {error}")
    _build(trt, trt.Logger(trt.Logger.WARNING), Path(engine), onnx, BuildSettings.from_json(json.loads(settings)))
