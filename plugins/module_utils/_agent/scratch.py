# GNU General Public License v3.0+ (see COPYING)
"""Scratch stores: gather the doctor's evidence from one, and discard one."""

from __future__ import annotations

import glob
import re

from .._contract.order import Options
from .._errors import Cause, FleetError
from .._store.contents import StoreContents
from .._store.layout import Store
from .._system.files import make_directory, read_text, remove
from .._system.process import run
from .._tensorrt.arguments import Inference, run_arguments
from .._tensorrt.installation import trtexec_path
from . import diagnostics
from .diagnostics import Contents

_DOCTOR = "doctor"
_SUFFIXES = (_DOCTOR, "compare")
_TRTEXEC_SECONDS = 300
_NODES = (
    "/sys/firmware/devicetree/base/model",
    "/sys/firmware/devicetree/base/compatible",
    "/sys/class/thermal/thermal_zone*/type",
    "/sys/class/thermal/thermal_zone*/temp",
    "/sys/class/hwmon/*/name",
    "/sys/class/hwmon/*/in*_label",
    "/sys/class/hwmon/*/in*_input",
    "/sys/class/hwmon/*/curr*_input",
    "/sys/class/hwmon/*/oc*_event_cnt",
    "/sys/class/devfreq/*/min_freq",
    "/sys/class/devfreq/*/max_freq",
    "/sys/devices/system/cpu/cpu*/cpufreq/scaling_min_freq",
    "/sys/devices/system/cpu/cpu*/cpufreq/scaling_max_freq",
    "/sys/devices/gpu.0/*_pg_mask",
    "/sys/devices/gpu.0/load",
    "/sys/devices/platform/gpu.0/*_pg_mask",
    "/sys/devices/platform/gpu.0/load",
    "/sys/devices/platform/*pmc*/reset_*",
    "/sys/devices/platform/bus@*/*pmc*/reset_*",
    "/opt/nvidia/l4t-gpusetup/gpu_pg_mask",
    "/var/lib/nvpmodel/status",
)


def _matching_lines(command: list[str], pattern: str) -> str:
    lines = run(command).output.splitlines()
    return "".join(f"{line}\n" for line in lines if re.search(pattern, line))


def _exports(store: Store, command: list[str]) -> Contents:
    live = StoreContents(store).live
    export = make_directory(store.work) / "outputs.json"
    for name, record in live.engines.items():
        first_profile = record.shapes[0] if record.shapes else {}
        shapes = {input_name: bounds["opt"] for input_name, bounds in first_profile.items()}
        remove(export)
        inference = Inference(shapes, export=str(export))
        arguments = run_arguments(str(live.file(name)), record.parts["version"], inference)
        run([*command, *arguments], timeout=_TRTEXEC_SECONDS)
        yield f"exports/{name}.json", read_text(export) or ""


def _trtexec_command(options: Options) -> list[str]:
    if options.trtexec:
        return options.trtexec
    path = trtexec_path()
    return [path] if path else []


def _raw_outputs(store: Store, options: Options) -> Contents:
    """Only the board's lines are taken from the system's logs, since the rest may contain anything."""
    paths = [path for pattern in _NODES for path in sorted(glob.glob(pattern))]
    yield "nodes.txt", "".join(f"{path}: {read_text(path)!r}\n" for path in paths)
    yield "dmesg.txt", _matching_lines(["dmesg"], r"PMC reset|nvgpu|NVRM")
    yield "loader.txt", _matching_lines(["ldconfig", "-p"], r"libnv(infer|onnx|dla)|libcud")
    if command := _trtexec_command(options):
        yield "trtexec-help.txt", run([*command, "--help"], timeout=_TRTEXEC_SECONDS).output
        yield from _exports(store, command)


def discard(store: Store) -> None:
    if store.worker_runs():
        raise FleetError("Another run is building in its scratch store. Run again when that is done.", Cause.BUSY)
    if store.root.name.endswith(_SUFFIXES) and store.marker.exists():
        remove(store.root)


def close(store: Store, options: Options, findings: str) -> str:
    """Pack the doctor's archive, and discard the store. Returns the archive, as base64."""
    StoreContents(store.create()).keep_options(options)  # so their secrets are hidden, even if no job has run
    contents = [("beliefs.txt", findings), *diagnostics.board_and_builds(store), *_raw_outputs(store, options)]
    archive = diagnostics.pack(store, _DOCTOR, contents)
    discard(store)
    return archive
