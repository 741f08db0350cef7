"""Process 1: keeps sshd up, answers systemctl, and ends the boot. When it exits, the kernel kills all the rest."""

from __future__ import annotations

import fcntl
import json
import os
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from . import jobs, logs, processes, state, sysfs
from .state import STATE

UNIT_STOP_SECONDS = 15
SHUTDOWN_SECONDS = 3
SSHD_PID = "/run/sshd.pid"
APT_LOCKS = ["/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock"]

_faults_lock = threading.Lock()
_apt_locks: list[int] = []
_stopping = threading.Event()


def _background(function: Callable[..., object], *args: object) -> None:
    threading.Thread(target=function, args=args, daemon=True).start()


def _set_link() -> None:
    if state.seconds_left("link-cut"):
        while sshd := processes.named("sshd"):
            processes.send(sshd, signal.SIGKILL)
            time.sleep(0.01)
        with suppress(FileNotFoundError):
            os.unlink(SSHD_PID)
        return
    if not os.path.exists(SSHD_PID):
        port = state.read(f"{STATE}/port")
        pid = processes.spawn(["/usr/sbin/sshd", "-D", "-e", "-p", port], {"PATH": state.PATH})
        while not os.path.exists(SSHD_PID):
            if processes.wait(pid, 0.01) is not None:
                os._exit(1)
    # The kernel still accepts connections for a stopped sshd, and nothing ever comes back on them.
    processes.send(processes.named("sshd"), signal.SIGSTOP if state.seconds_left("link-silent") else signal.SIGCONT)


def _set_apt_lock() -> None:
    wanted = state.seconds_left("apt-lock") > 0
    if wanted and not _apt_locks:
        for path in APT_LOCKS:
            _apt_locks.append(os.open(path, os.O_RDWR | os.O_CREAT, 0o640))
            fcntl.lockf(_apt_locks[-1], fcntl.LOCK_EX)
    while _apt_locks and not wanted:
        os.close(_apt_locks.pop())


def apply_faults() -> None:
    with _faults_lock:
        waits = [left for kind in ("link-cut", "link-silent", "apt-lock") if (left := state.seconds_left(kind))]
        sysfs.update_sensors()
        _set_link()
        _set_apt_lock()
    if waits:
        threading.Timer(min(waits) + 0.01, apply_faults).start()


def cut_power(reason: str, stay_off: bool = False) -> None:
    state.write(f"{STATE}/reset_reason", reason)
    if stay_off:
        state.write(f"{STATE}/off", "")
    os._exit(0)


def _shut_down(reason: str, stay_off: bool) -> None:
    _stopping.set()
    logs.journal("systemd[1]", "Shutting down.")
    # Long enough for the caller to return, as it usually does on a real board.
    time.sleep(0.3)
    jobs.stop_all(UNIT_STOP_SECONDS)
    processes.send(processes.everything(), signal.SIGTERM)
    deadline = time.monotonic() + SHUTDOWN_SECONDS
    time.sleep(0.1)
    while processes.everything() and time.monotonic() < deadline:
        time.sleep(0.05)
    cut_power(reason, stay_off)


VERBS: dict[str, Callable[..., object]] = {
    "start": jobs.start,
    "stop": jobs.stop,
    "restart": jobs.restart,
    "try-restart": jobs.try_restart,
    "run": jobs.run_transient,
    "show": jobs.show,
    "reset-failed": jobs.reset_failed,
    "daemon-reload": jobs.reload,
    "system-state": lambda: {"state": "stopping" if _stopping.is_set() else "running"},
    "reboot": lambda: _background(_shut_down, state.profile().board.soc.resets["reboot"], False),
    "poweroff": lambda: _background(_shut_down, "SYS_RESET_N", True),
    "cut-power": cut_power,
    "apply-faults": apply_faults,
}
UNPRIVILEGED = ("show", "system-state", "cut-power")


def _answer(connection: socket.socket) -> None:
    with connection, suppress(BrokenPipeError):
        _, uid, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        verb, *args = json.loads(connection.makefile().readline())
        try:
            if uid and verb not in UNPRIVILEGED:
                raise jobs.Refused("Interactive authentication required.")
            if _stopping.is_set() and verb in ("start", "restart", "run"):
                raise jobs.Refused("Transaction is destructive.")
            reply = VERBS[verb](*args) or {}
        except jobs.Refused as refusal:
            reply = {"error": str(refusal)}
        connection.sendall(json.dumps(reply).encode() + b"\n")


def main() -> None:
    state.write("/proc/self/comm", "systemd", end="")
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    _background(processes.reap_forever)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(state.INIT_SOCKET)
    os.chmod(state.INIT_SOCKET, 0o666)
    listener.listen(64)
    for problem in jobs.start_enabled():
        logs.journal("systemd[1]", problem)
    apply_faults()
    state.write(f"{STATE}/ready", state.read(f"{state.RUNTIME}/boot_id"))
    while True:
        _background(_answer, listener.accept()[0])
