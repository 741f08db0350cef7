# GNU General Public License v3.0+ (see COPYING)
"""Which NVIDIA packages are installed."""

from __future__ import annotations

import re
from typing import NamedTuple

from .process import run

_PATTERNS = ("libnvinfer*", "libnvonnxparsers*", "libnvparsers*", "python3-libnvinfer*", "tensorrt*")
_PLATFORM = ("nvidia-l4t-core", "nvidia-l4t-dla-compiler", "cuda-cudart-*", "libcudla-*")
_ROW = re.compile(r"(?:(?P<state>[a-z][a-zA-Z]R?)\s+)?(?P<name>[a-z0-9][a-z0-9+.-]+)(?::\w+)?[ \t]+(?P<version>\d\S*)")


class Package(NamedTuple):
    version: str
    is_on_hold: bool


def parse_packages(text: str) -> dict[str, Package]:
    """Read rows of [state] name version. Wildcards also list packages that are gone, or never were there."""
    packages = {}
    for row in filter(None, map(_ROW.match, text.splitlines())):
        # dpkg's first letter is what is wanted of the package, and its second is what has become of it.
        state = row["state"] or "ii"
        if state[1] in "iWt":
            packages[row["name"]] = Package(row["version"], is_on_hold=state[0] == "h")
    return packages


def installed_packages(*patterns: str) -> dict[str, Package]:
    row_format = "${db:Status-Abbrev} ${Package} ${Version}\n"
    patterns = patterns or (*_PATTERNS, *_PLATFORM)
    return parse_packages(run(["dpkg-query", "-W", "-f", row_format, *patterns]).output)


def dependencies() -> dict[str, str]:
    """The Depends line of every installed package."""
    rows = run(["dpkg-query", "-W", "-f", "${db:Status-Abbrev}\t${Package}\t${Depends}\n"]).output
    return dict(re.findall(r"^.[iWt].?\t(\S+)\t(.*)$", rows, re.MULTILINE))


def files_of(name: str) -> list[str]:
    return run(["dpkg-query", "-L", name]).output.splitlines()


def upstream_version(version: str) -> str:
    """The version without Debian's additions: 10.3.0.30-1+cuda12.5 gives 10.3.0.30."""
    return re.split(r"[-+~]", version.rpartition(":")[2])[0]
