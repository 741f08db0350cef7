# GNU General Public License v3.0+ (see COPYING)
"""A scratch store: what the doctor's has to show, and the end of one."""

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
_NODES = (
    *(f"/sys/firmware/devicetree/base/{name}" for name in ("model", "compatible")),
    *(f"/sys/class/thermal/thermal_zone*/{name}" for name in ("type", "temp")),
    *(f"/sys/class/hwmon/*/{name}" for name in ("name", "in*_label", "in*_input", "curr*_input", "oc*_event_cnt")),
    *(f"/sys/class/devfreq/*/{end}_freq" for end in ("min", "max")),
    *(f"/sys/devices/system/cpu/cpu*/cpufreq/scaling_{end}_freq" for end in ("min", "max")),
    *(f"/sys/devices/{place}{name}" for place in ("", "platform/") for name in ("gpu.0/*_pg_mask", "gpu.0/load")),
    *(f"/sys/devices/platform/{place}*pmc*/reset_*" for place in ("", "bus@*/")),
    "/opt/nvidia/l4t-gpusetup/gpu_pg_mask",
    "/var/lib/nvpmodel/status",
)


def _matching(command: list[str], pattern: str) -> str:
    return "".join(f"{line}\n" for line in run(command).output.splitlines() if re.search(pattern, line))


def _exports(store: Store, command: list[str]) -> Contents:
    live, export = StoreContents(store).live, make_directory(store.work) / "outputs.json"
    for name, record in live.engines.items():
        shapes = {each: ends["opt"] for profile in record.shapes[:1] for each, ends in profile.items()}
        remove(export)
        run(
            [
                *command,
                *run_arguments(str(live.file(name)), record.parts["version"], Inference(shapes, export=str(export))),
            ],
            timeout=300,
        )
        yield f"exports/{name}.json", read_text(export) or ""


def _raw_outputs(store: Store, options: Options) -> Contents:
    """Of the system's logs only what is the board's: the rest may hold anything."""
    paths = [path for pattern in _NODES for path in sorted(glob.glob(pattern))]
    yield "nodes.txt", "".join(f"{path}: {read_text(path)!r}\n" for path in paths)
    yield "dmesg.txt", _matching(["dmesg"], r"PMC reset|nvgpu|NVRM")
    yield "loader.txt", _matching(["ldconfig", "-p"], r"libnv(infer|onnx|dla)|libcud")
    if command := options.trtexec or list(filter(None, [trtexec_path()])):
        yield "trtexec-help.txt", run([*command, "--help"], timeout=300).output
        yield from _exports(store, command)


def discard(store: Store) -> None:
    if store.worker_runs():
        raise FleetError("Another run is building in its scratch store. Run again when that is done.", Cause.BUSY)
    if store.root.name.endswith(_SUFFIXES) and store.marker.exists():
        remove(store.root)


def close(store: Store, options: Options, findings: str) -> str:
    """Returns the archive."""
    StoreContents(store.create()).keep_options(options)  # whose secrets are hidden, even if no job has run
    contents = [("beliefs.txt", findings), *diagnostics.board_and_builds(store), *_raw_outputs(store, options)]
    archive = diagnostics.pack(store, _DOCTOR, contents)
    discard(store)
    return archive
