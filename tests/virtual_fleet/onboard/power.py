"""A device's power supply: holds its disk and its port, and boots it again whenever it goes down.

It runs on the host, in the device's directory and in a mount namespace of its own that outlives the boots.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from . import mounts, state

REBOOT_SECONDS = 0.3


def command(function: str, *args: str) -> list[str]:
    """How to run `module.function` of this package from a device's directory."""
    module = function.partition(".")[0]
    code = f"import sys; sys.path.insert(0, '../../image/code'); from onboard import {module}; "
    return [os.path.realpath("/usr/bin/python3"), "-IS", "-c", f"{code}{function}(*sys.argv[1:])", *args]


def identity(pid: int | str, clock_offset: int = 0) -> str:
    """A pid with its start time on the host's clock, which no later process shares. Empty once it has ended."""
    fields = state.read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if not fields or fields[0] == "Z":
        return ""
    return f"{pid} {int(fields[19]) + clock_offset * os.sysconf('SC_CLK_TCK')}"


def _mount_disk() -> None:
    mounts.bind("disk", "disk")
    # Shared, so that what is mounted here later, such as a full disk, shows in a running device.
    mounts.mount("none", "disk", flags=mounts.SHARED)
    for name, lower in (("usr", "../../image/usr:../../image/borrowed/usr:/usr"), ("etc", "../../image/etc:/etc")):
        mounts.mount("overlay", f"disk/{name}", f"lowerdir={lower},upperdir=upper/{name},workdir=work/{name}")
    for name, (source, read_only) in json.loads(state.read("binds.json")).items():
        os.makedirs(f"disk/.bench/{name}", exist_ok=True)
        mounts.bind(source, f"disk/.bench/{name}", read_only=read_only)


def _boot() -> None:
    namespaces = ["--mount", "--propagation=slave", "--pid", "--uts", "--ipc", "--fork", "--kill-child"]
    since = 0
    if os.path.exists("/proc/self/ns/time"):
        since = int(time.monotonic()) - 1
        namespaces += ["--time", f"--monotonic=-{since}", f"--boottime=-{since}"]
    boot = command("boot.main", str(since))
    subprocess.run(["setpriv", "--pdeathsig=KILL", "unshare", *namespaces, *boot], check=False)


def main() -> None:
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    _mount_disk()
    if child := os.fork():
        state.write("state/power.pid", identity(child))
        return
    while os.path.exists("state/profile"):
        if os.path.exists("state/off"):
            time.sleep(0.1)
            continue
        _boot()
        if not os.path.exists("state/ready") and not os.path.exists("state/reset_reason"):
            sys.exit("the device did not boot")
        with suppress(FileNotFoundError):
            os.unlink("state/ready")
        time.sleep(REBOOT_SECONDS)
