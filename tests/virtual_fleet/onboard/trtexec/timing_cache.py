"""--timingCacheFile. It saves no time here, but is read, refused and written as the real one is."""

from __future__ import annotations

import os
from contextlib import suppress

from .. import state
from .console import Failed, error, info, warn
from .options import Options

MAGIC, END = "virtual timing cache", "end"


def load(options: Options, version: str) -> list[str] | None:
    """The entries so far, or None when the file is not to be written again."""
    path = options.get("--timingCacheFile")
    if not path:
        info("[TRT] Local timing cache in use. Profiling results in this builder pass will not be stored.")
        return None
    with suppress(OSError), open(f"{path}.lock", "a"):
        pass
    entries: list[str] | None = []
    if not os.path.isfile(path):
        warn(f"[TRT] Could not read cache from: {path}. A new cache will be generated and written.")
    else:
        info(f"[TRT] Loaded {os.path.getsize(path)} bytes of timing cache from {path}")
        lines = state.read(path).splitlines()
        if lines and (len(lines) < 3 or (lines[0], lines[-1]) != (MAGIC, END)):
            if options.version < (10,):
                raise Failed("TimingCache creation failed")
            error("TimingCache creation failed")
            return None
        if lines and lines[1] != version:
            error(
                "Error[4]: [timingCache.cpp::validate::952] Error Code 4: API Usage Error (Timing cache header "
                f"mismatch:Incoming ITimingCache: commit = {lines[1]}\nRuntime device: commit = {version}\n"
                "The incoming cache will not be used!)"
            )
            warn("[TRT] The timing cache will not be used!")
            return None
        entries = lines[2:-1]
    info("[TRT] Global timing cache in use. Profiling results in this builder pass will be stored.")
    return entries


def save(path: str, version: str, entries: list[str]) -> None:
    text = "\n".join([MAGIC, version, *sorted(set(entries)), END])
    try:
        with open(path, "w") as file:
            file.write(text)
    except OSError:
        warn(f"[TRT] Could not write timing cache to: {path}")
        return
    info(f"[TRT] Serialized {len(set(entries))} timing cache entries")
    info(f"[TRT] Saved {len(text)} bytes of timing cache to {path}")
