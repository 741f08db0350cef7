"""The first process of a boot: mounts the kernel's filesystems, gives up its privileges and becomes init."""

from __future__ import annotations

import os
import socket
import stat
import subprocess
import time
from contextlib import suppress

from . import logs, mounts, nvpmodel, power, state, swap, sysfs
from .state import RUNTIME, STATE

NODES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}
LINKS = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
READ_ONLY_PROC = ["sys", "irq", "bus", "fs", "acpi", "scsi"]
# Plain files over these: the device has its own, and a write to the last two reaches no kernel.
OWN_PROC = ["sys/kernel/random/boot_id", "meminfo", "swaps", "sys/vm/drop_caches", "sysrq-trigger"]


def _mount_devices() -> None:
    for name, number in NODES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*number))
        os.chmod(f"/dev/{name}", 0o666)
    for name, target in LINKS.items():
        os.symlink(target, f"/dev/{name}")
    os.mkdir("/dev/pts")
    mounts.mount("devpts", "/dev/pts", "newinstance,ptmxmode=0666,mode=0620,gid=5")
    for directory in ("/dev/shm", "/run/lock"):
        os.mkdir(directory)
        os.chmod(directory, 0o1777)


def _mask_proc() -> None:
    for name in READ_ONLY_PROC:
        if os.path.exists(f"/proc/{name}"):
            mounts.bind(f"/proc/{name}", f"/proc/{name}", read_only=True)
    for name in OWN_PROC:
        own = f"{RUNTIME}/{os.path.basename(name)}"
        state.write(own, "", end="")
        if os.path.exists(f"/proc/{name}"):
            mounts.bind(own, f"/proc/{name}")


def main(clock_offset: str) -> None:
    # Until /proc is replaced, it still tells this process's id on the host.
    state.write("state/init.pid", power.identity(os.readlink("/proc/self"), int(clock_offset)))
    mounts.mount("proc", "disk/proc")
    for name, mode in (("sys", 755), ("dev", 755), ("run", 755), ("tmp", 1777)):
        mounts.mount("tmpfs", f"disk/{name}", f"mode={mode}")
    mounts.become_root("disk")
    _mount_devices()
    _mask_proc()
    socket.sethostname(state.read("/etc/hostname"))
    for directory in ("/run/systemd/system", "/run/sshd"):
        os.makedirs(directory)

    reason = state.read(f"{STATE}/reset_reason", "SYS_RESET_N")
    with suppress(FileNotFoundError):
        os.unlink(f"{STATE}/reset_reason")
    boot_id = state.read("/proc/sys/kernel/random/uuid")
    state.append(f"{STATE}/boots", boot_id)
    state.write(f"{RUNTIME}/boot_id", boot_id)
    state.write(f"{RUNTIME}/epoch", time.time() - time.monotonic())
    # The kernel's GPU driver is of the L4T that booted, whatever apt installs later.
    state.write(f"{RUNTIME}/booted_release", state.read("/etc/nv_tegra_release"))
    if len(state.read(f"{STATE}/boots").split()) == 1:
        subprocess.run(["/usr/sbin/ldconfig", "-X"], check=True)
    sysfs.populate(reason)
    nvpmodel.apply_saved_mode()
    if state.fault("late-gpu-driver") is not None:
        os.rename("/sys/class/devfreq", sysfs.DEVFREQ_TO_COME)
    swap.start()
    logs.start(reason)

    code = "import sys; sys.path.insert(0, '/.bench/code'); from onboard import init; init.main()"
    python = state.read(f"{STATE}/python")
    os.execvp("setpriv", [*state.DROP_CAPABILITIES, python, "-IS", "-c", code])
