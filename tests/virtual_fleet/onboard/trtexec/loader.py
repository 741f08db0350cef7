"""Which file the dynamic loader takes for a library, and which release that is."""

from __future__ import annotations

import functools
import os
import re

from .. import state

DEFAULT_DIRECTORY = "/usr/lib/aarch64-linux-gnu"


@functools.cache
def _cached() -> list[str]:
    with os.popen("/usr/sbin/ldconfig -p") as listing:
        return re.findall(r" => (\S+)", listing.read())


def find(name: str) -> str | None:
    # The stand-in's own interpreter needs the variable, so the caller's value travels under another name.
    directories = os.environ.get("CALLERS_LIBRARY_PATH", os.environ.get("LD_LIBRARY_PATH", "")).split(":")
    paths = [f"{each}/{name}" for each in directories if each]
    paths += [path for path in _cached() if os.path.basename(path) == name]
    return next(filter(os.path.isfile, [*paths, f"{DEFAULT_DIRECTORY}/{name}"]), None)


def version_of(name: str) -> str:
    """Empty if it is not found."""
    found = re.search(r"\d+\.\d+\.[\d.]+", state.read(find(name) or "/nonexistent"))
    return found[0] if found else ""
