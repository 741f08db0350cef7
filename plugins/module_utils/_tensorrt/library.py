# GNU General Public License v3.0+ (see COPYING)
"""The libnvinfer that the loader gives a program. Owners swap it for a tarball's, which dpkg does not see."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import NamedTuple

from .._system.process import run

# In a process of its own: the library may crash, and once loaded it would outlast an upgrade.
_PROBE = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print("\\nnvinfer:", library.getInferLibVersion(), getattr(library, "getInferLibBuildVersion", str)())
print(open("/proc/self/maps").read())
"""


class Library(NamedTuple):
    version: str
    path: str


def version_of_number(number: str, build: str | None = None) -> str:
    """8502 is 8.5.2, and 100300 is 10.3.0."""
    major, rest = divmod(int(number), 1000 if len(number) == 4 else 10000)
    minor, patch = divmod(rest, 100)
    version = f"{major}.{minor}.{patch}"
    return version if build is None else f"{version}.{build}"


def loaded_library(major: int) -> Library | None:
    name = f"libnvinfer.so.{major}"
    output = run([sys.executable, "-IS", "-c", _PROBE, name], cwd="/").output
    if answer := re.search(r"^nvinfer: (\d{4,6}) (\d+)?$", output, re.MULTILINE):
        mapped = re.search(rf" (/.*/{name}\S*)", output)
        return Library(version_of_number(answer[1], answer[2]), mapped[1] if mapped else name)
    # libnvinfer lacks a library of its own and does not load, so only the name behind the link tells its version.
    for link in Path("/usr/lib").glob(f"*/{name}"):
        path = link.resolve()
        if named := re.search(r"\.so\.(\d+\.\d+\.\d+)$", path.name):
            return Library(named[1], str(path))
    return None
