"""One run of trtexec, from the option echo to the verdict."""

from __future__ import annotations

import grp
import os
import sys
import time
from typing import Any

from .. import state, sysfs
from ..profiles import needed_libraries
from . import build, console, echo, engine_file, inference, loader
from .console import Asserted, Failed, info
from .options import Options

NO_FILE = "cannot open shared object file: No such file or directory"
DESERIALIZE = "IRuntime::deserializeCudaEngine: Error Code"
DAMAGE = {
    "magic": "Serialization assertion plan->header.magicTag == rt::kPLAN_MAGIC_TAG failed. Magic tag does not match",
    "size": "Serialization assertion plan->header.size == blobSize failed.",
    "checksum": "Serialization assertion crc == header.crc failed. Checksum does not match",
}


def _open_gpu(options: Options) -> dict[str, Any]:
    """This device's part of an engine's stamp."""
    if os.geteuid() and grp.getgrnam("video").gr_gid not in [os.getegid(), *os.getgroups()]:
        print("NvRmMemInitNvmap failed with Permission denied", file=sys.stderr)
        raise Asserted("Cuda failure: operation not supported")
    if state.read("/etc/nv_tegra_release") != state.read(f"{state.RUNTIME}/booted_release"):
        raise Asserted("Cuda failure: system has unsupported display driver / cuda driver combination")
    if os.path.exists(sysfs.DEVFREQ_TO_COME):
        raise Asserted("Cuda failure: no CUDA-capable device is detected")
    board = state.profile().board
    gpu = {
        "version": loader.version_of(f"libnvinfer.so.{options.version[0]}"),
        "gpu": board.soc.gpu,
        "compute_capability": board.soc.capability,
        "sms": 2 * sysfs.active_tpcs(),
        "module": board.part,
        "device": os.uname().nodename,
    }
    info(
        "=== Device Information ===",
        f"Selected Device: {gpu['gpu']}",
        f"Compute Capability: {gpu['compute_capability']}",
        f"SMs: {gpu['sms']}",
        f"Device Global Memory: {board.ram_mib} MiB",
        "",
        f"TensorRT version: {'.'.join(map(str, options.version[:3]))}",
    )
    return gpu


def _load_plugins(options: Options) -> None:
    if options.version >= (8, 6):
        info("Loading standard plugins")
    unable, standard = (
        "Uncaught exception detected: Unable to open library:",
        f"libnvinfer_plugin.so.{options.version[0]}",
    )
    if not loader.find(standard):
        raise Failed(f"{unable} {standard} due to {standard}: {NO_FILE}")
    for name, oldest in needed_libraries(options.version).items():
        if not (found := loader.version_of(name)):
            raise Failed(f"{unable} {standard} due to {name}: {NO_FILE}")
        if tuple(map(int, found.split("."))) < oldest:
            raise Failed(f"{unable} {standard} due to {name}: undefined symbol")
    for path in options.values.get("--plugins", []) + options.values.get("--staticPlugins", []):
        info(f"Loading supplied plugin library: {path}")
        # As with dlopen, a name without a slash is not looked for in the working directory.
        if os.path.isfile(path) if "/" in path else loader.find(path):
            continue
        if options.version >= (8, 6):
            raise Failed(f"{unable} {path} due to {path}: {NO_FILE}")
        console.error(f"Could not load plugin library: {path}, due to: {path}: {NO_FILE}")


def _read_engine(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        raise Failed(f"Error opening engine file: {path}", *console.NO_ENGINE) from None


def _deserialize(data: bytes, gpu: dict[str, Any], options: Options) -> tuple[dict[str, Any], bytes]:
    started = time.monotonic()
    info(f"[TRT] Loaded engine size: {len(data) >> 20} MiB")
    try:
        stamp, graph = engine_file.unpack(data)
    except engine_file.Damaged as damage:
        raise Failed(f"Error[1]: {DESERIALIZE} 1: Serialization ({DAMAGE[str(damage)]})") from None
    if stamp["version"] != gpu["version"]:
        if options.version < (10,):
            raise Failed(
                "Error[1]: [stdArchiveReader.cpp::StdArchiveReader::40] Error Code 1: Serialization (Serialization "
                "assertion stdVersionRead == serializationVersion failed.Version tag does not match.)"
            )
        raise Failed(
            f"Error[6]: {DESERIALIZE} 6: API Usage Error (The engine plan file is not compatible with this version of "
            f"TensorRT, expecting library version {gpu['version']} got {stamp['version']}, please rebuild.)"
        )
    if stamp["compute_capability"] != gpu["compute_capability"]:
        raise Failed(
            f"Error[6]: {DESERIALIZE} 6: API Usage Error (The engine plan file is generated on an incompatible device, "
            f"expecting compute {gpu['compute_capability']} got compute {stamp['compute_capability']}, please rebuild.)"
        )
    if (stamp["module"], stamp["sms"]) != (gpu["module"], gpu["sms"]):
        console.warn(
            "[TRT] Using an engine plan file across different models of devices is not recommended "
            "and is likely to affect performance or even cause errors."
        )
    info(f"Engine deserialized in {time.monotonic() - started:g} sec.")
    return stamp, graph


def _run(options: Options) -> None:
    console.warn(*options.warnings)
    info(*echo.lines(options))
    gpu = _open_gpu(options)
    _load_plugins(options)
    data = _read_engine(options.get("--loadEngine")) if options.get("--loadEngine") else build.build(options, gpu)
    if "--getPlanVersionOnly" in options:
        if data[:4] != b"ftrt" or len(data) < 28:
            raise Failed("Failed to read the plan's version: not a plan file of TensorRT 8.6 or later")
        info(f"Plan was created with TensorRT version {'.'.join(map(str, data[24:28]))}")
        return
    try:
        stamp, graph = _deserialize(data, gpu, options)
    except Failed as failure:
        console.error(*failure.args, "Engine deserialization failed")
        # The real one never looks at the result unless it needs the engine.
        if not options.skips_inference:
            raise Failed("Got invalid engine!", "Inference set up failed") from None
    else:
        inference.describe(stamp, options)
        if not options.skips_inference:
            inference.run(stamp, graph, options)
            return
    info(f"Skipped inference phase since --{'skipInference' if options.version >= (8, 6) else 'buildOnly'} is added.")


def main(args: list[str], compiled: str) -> int:
    state.write("/proc/self/comm", "trtexec", end="")
    options = Options(args, tuple(map(int, compiled.split("."))))
    try:
        _run(options)
    except Failed as failure:
        console.error(*failure.args)
        if not isinstance(failure, Asserted):
            console.banner("FAILED", options.version)
        elif options.version < (10,):
            os.abort()
        return 1
    console.banner("PASSED", options.version)
    return 0
