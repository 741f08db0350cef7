# GNU General Public License v3.0+ (see COPYING)
"""Find the TensorRT that will build: trtexec, or TensorRT-RTX under some interpreter."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Mapping, Sequence

from .._contract.order import Options
from .._contract.report import Installation
from .._errors import Cause, FleetError
from .._system.dpkg import Package, upstream_version
from .._system.process import run
from .._system.search_paths import find_program
from .library import loaded_library, version_of_number

_PACKAGED_PATHS = ("/usr/src/tensorrt/bin/trtexec", "/usr/bin/trtexec")
_OTHER_PATHS = ("/opt/tensorrt/bin/trtexec",)
_CONTAINER_START_SECONDS = 300
_NOT_INSTALLED = {
    "trtexec": "trtexec (package libnvinfer-bin) is not installed. Run the provision playbook, or set "
    "trt_engines_trtexec.",
    "rtx": "Found no TensorRT to build with. Run `pip install tensorrt-rtx` and set trt_engines_rtx_python to "
    "that interpreter, or set trt_engines_trtexec.",
}

# Runs under the interpreter that has TensorRT-RTX. 75 and 76 are CUDA's attributes for the compute capability.
_RTX_PROBE = """
import ctypes, json, tensorrt_rtx
capability = None
try:
    cuda, major, minor = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    ask = cuda.cuDeviceGetAttribute
    if not (cuda.cuInit(0) or ask(ctypes.byref(major), 75, 0) or ask(ctypes.byref(minor), 76, 0)):
        capability = "%d.%d" % (major.value, minor.value)
except OSError:
    pass
print("\\nrtx:", json.dumps([tensorrt_rtx.__version__, capability]))
"""


def version_tuple(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:4])


def parse_banner(text: str) -> str | None:
    """From 10.4 a tag such as [b23] adds the build."""
    match = re.search(r"\[TensorRT v(\d{4,6})\](?: \[b(\d+)\])?", text)
    return version_of_number(match[1], match[2]) if match else None


def agree(one: str, other: str) -> bool:
    """Whether two versions are equal in the parts that both have: not every source tells the build."""
    return all(ours == theirs for ours, theirs in zip(version_tuple(one), version_tuple(other)))


def packaged_version(packages: Mapping[str, Package]) -> str | None:
    """dpkg's version of the library that goes with the packaged trtexec. Several majors may be installed."""
    libraries = {
        name: upstream_version(package.version)
        for name, package in packages.items()
        if re.fullmatch(r"libnvinfer\d+", name)
    }
    tool = packages.get("libnvinfer-bin")
    loaded = libraries.get(f"libnvinfer{version_tuple(tool.version)[0]}") if tool else None
    return loaded or max(libraries.values(), key=version_tuple, default=None)


def trtexec_path() -> str | None:
    for path in (*_PACKAGED_PATHS, *_OTHER_PATHS):
        if os.access(path, os.X_OK):
            return path
    return find_program("trtexec")


def _other_gpu() -> str | None:
    done = run(["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"])
    match = re.match(r"\d+\.\d+", done.output)
    return match[0] if match and not done.status else None


def _packaged_installation(version: str, command: list[str], gpu: str | None) -> Installation:
    installation = Installation("trtexec", version, command, True, gpu)
    library = loaded_library(version_tuple(version)[0])
    if library and not agree(library.version, version):
        return installation.replace(version=library.version, foreign_library=library.path, packaged_version=version)
    return installation


def _find_trtexec(declared: Sequence[str], packages: Mapping[str, Package], is_jetson: bool) -> Installation | None:
    if declared:
        command = list(declared)
    elif path := trtexec_path():
        command = [path]
    else:
        return None
    gpu = None if is_jetson else _other_gpu()
    version = packaged_version(packages)
    if version and len(command) == 1 and command[0] in _PACKAGED_PATHS and os.access(command[0], os.X_OK):
        return _packaged_installation(version, command, gpu)
    done = run([*command, "--help"], timeout=_CONTAINER_START_SECONDS)  # there is no --version
    version = parse_banner(done.output)
    if not version:
        raise FleetError(
            f"{command[0]} did not answer --help with trtexec's banner ({done.describe()}). "
            "trt_engines_trtexec must be trtexec's path, or a command that ends in it.",
            Cause.NO_TENSORRT,
        )
    return Installation("trtexec", version, command, gpu=gpu)


def _find_rtx(python: str | None) -> Installation | None:
    command = [python or sys.executable]
    # -c puts the working directory on the path, and the login user's home is not root's to trust.
    output = run([*command, "-c", _RTX_PROBE], cwd="/").output
    answer = re.search(r"^rtx: (.*)$", output, re.MULTILINE)
    if not answer:
        return None
    version, gpu = json.loads(answer[1])
    return Installation("rtx", version, command, gpu=gpu)


def _candidates(options: Options, is_jetson: bool) -> list[str]:
    if options.builder != "auto":
        return [options.builder]
    return ["trtexec"] if is_jetson else ["trtexec", "rtx"]


def find_installation(options: Options, packages: Mapping[str, Package], is_jetson: bool) -> Installation | None:
    finders = {
        "trtexec": lambda: _find_trtexec(options.trtexec, packages, is_jetson),
        "rtx": lambda: _find_rtx(options.rtx_python),
    }
    for builder in _candidates(options, is_jetson):
        if installation := finders[builder]():
            return installation
    return None


def comes_from_apt(options: Options, is_jetson: bool) -> bool:
    return is_jetson and not options.trtexec and "trtexec" in _candidates(options, is_jetson)


def not_installed(options: Options, is_jetson: bool) -> FleetError:
    last_tried = _candidates(options, is_jetson)[-1]
    return FleetError(_NOT_INSTALLED[last_tried], Cause.NO_TENSORRT)
