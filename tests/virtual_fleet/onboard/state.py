"""The directory that a device shares with the host: its profile, faults, power state and call log."""

from __future__ import annotations

import os
import time
from types import SimpleNamespace

from .profiles import PROFILES

STATE = "/.bench/state"
RUNTIME = "/run/bench"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
INIT_SOCKET = "/run/systemd/private"
KEPT_CAPABILITIES = "chown dac_override fowner fsetid kill setgid setuid net_bind_service sys_chroot audit_write"
DROP_CAPABILITIES = [
    "setpriv",
    "--inh-caps=-all",
    "--bounding-set=-all," + ",".join("+" + name for name in KEPT_CAPABILITIES.split()),
]


def read(path: str, default: str = "") -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except (FileNotFoundError, ProcessLookupError):
        return default


def write(path: str, value: object, end: str = "\n") -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.write(f"{value}{end}")


def append(path: str, line: str) -> None:
    with open(path, "ab", buffering=0) as file:
        file.write(line.encode(errors="replace") + b"\n")


def profile() -> SimpleNamespace:
    return PROFILES[read(f"{STATE}/profile")]


def fault(kind: str) -> str | None:
    """The fault's value, which may be empty, or None when the device does not have it."""
    path = f"{STATE}/faults/{kind}"
    return read(path) if os.path.exists(path) else None


def host_time() -> float:
    """The host's wall clock, whatever the device believes the date to be."""
    return float(read(f"{RUNTIME}/epoch")) + time.monotonic()


def seconds_left(kind: str) -> float:
    """Of a timed fault, whose value is the host's time at which it ends."""
    return max(0.0, float(fault(kind) or 0) - host_time())


def record(call: str, **fields: object) -> None:
    """Add to what is known of one invocation of a stand-in."""
    append(f"{STATE}/calls", repr({"id": call, **fields}))
