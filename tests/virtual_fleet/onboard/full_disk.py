"""Moves the engine store onto a filesystem with almost no room, and back. Runs in the power supply's namespace."""

from __future__ import annotations

import os
import shutil
import subprocess

from . import mounts

STORE = "disk/var/lib/trt-engines"
STAGE = "stage"


def _copy(source: str, target: str) -> None:
    subprocess.run(["cp", "-a", f"{source}/.", target], check=True)


def fill(free_mib: str) -> None:
    if os.path.islink(STORE):
        raise SystemExit("/var/lib/trt-engines is a link")
    if not os.path.ismount(STORE):
        os.makedirs(STORE, exist_ok=True)
        mounts.mount("tmpfs", STAGE, "mode=755")
        _copy(STORE, STAGE)
        mounts.bind(STAGE, STORE)
        mounts.unmount(STAGE)
    size = shutil.disk_usage(STORE).used + int(float(free_mib) * 2**20)
    # A size of 0 would mean no limit.
    mounts.mount("tmpfs", STORE, f"size={max(size, 4096)}", mounts.REMOUNT)


def clear() -> None:
    if os.path.ismount(STORE):
        mounts.bind(STORE, STAGE)
        mounts.unmount(STORE)
        shutil.rmtree(STORE)
        _copy(STAGE, STORE)
        mounts.unmount(STAGE)
