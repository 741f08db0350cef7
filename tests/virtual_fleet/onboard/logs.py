"""The kernel's log and the journal, with dmesg and journalctl. A boot's journal is lost unless it was persistent."""

from __future__ import annotations

import os
import time

from . import arguments, state
from .state import RUNTIME, STATE

KERNEL_LOG = f"{RUNTIME}/dmesg"
JOURNALS = f"{STATE}/journal"
JOURNALCTL = "boot|b? lines|n= unit|u= dmesg|k output|o= quiet|q no-pager utc flush sync list-boots"


def journal_path() -> str:
    return f"{JOURNALS}/{state.read(RUNTIME + '/boot_id')}"


def journal(source: str, message: str) -> None:
    state.append(journal_path(), f"{time.strftime('%b %d %H:%M:%S')} {os.uname().nodename} {source}: {message}")


def kernel(message: str) -> None:
    state.append(KERNEL_LOG, f"[{time.monotonic():12.6f}] {message}")
    journal("kernel", message)


def _flush() -> None:
    drop_ins = "/etc/systemd/journald.conf.d"
    names = sorted(os.listdir(drop_ins)) if os.path.isdir(drop_ins) else []
    files = ["/etc/systemd/journald.conf", *(f"{drop_ins}/{name}" for name in names if name.endswith(".conf"))]
    settings = [line for path in files for line in state.read(path).splitlines() if line.startswith("Storage=")]
    storage = settings[-1].partition("=")[2].strip() if settings else "auto"
    if storage == "persistent" or (storage == "auto" and os.path.isdir("/var/log/journal")):
        os.makedirs("/var/log/journal", exist_ok=True)
        state.write(journal_path() + ".kept", "")


def start(reset_reason: str) -> None:
    for path in (KERNEL_LOG, journal_path()):
        state.write(path, "", end="")
        os.chmod(path, 0o666)
    _flush()
    profile = state.profile()
    kernel(f"Linux version {profile.release.kernel}-tegra")
    kernel(f"Machine model: {profile.board.model}")
    source = "TEGRA_POWER_ON_RESET" if reset_reason == "SYS_RESET_N" else reset_reason
    kernel(f"tegra-pmc: ### PMC reset source: {source}")
    if state.fault("weak-module") is not None:
        kernel("NVRM_RPC_DCE: Failed RM ctrl call")


def dmesg(args: list[str]) -> int:
    arguments.parse("dmesg", args, "ctime|T kernel|k nopager")
    if os.geteuid():
        raise SystemExit("dmesg: read kernel buffer failed: Operation not permitted")
    print(state.read(KERNEL_LOG))
    return 0


def journalctl(args: list[str]) -> int:
    options, operands = arguments.parse("journalctl", args, JOURNALCTL)
    if operands:
        raise SystemExit(f"Failed to add match '{operands[0]}': Invalid argument")
    if "flush" in options or "sync" in options:
        if os.geteuid():
            raise SystemExit("Failed to connect to /run/systemd/journal/io.systemd.journal: Permission denied")
        if "flush" in options:
            _flush()
        return 0
    *earlier, current = state.read(f"{STATE}/boots").split()
    boots = [*(boot for boot in earlier if os.path.exists(f"{JOURNALS}/{boot}.kept")), current]
    if "list-boots" in options:
        for offset, boot in enumerate(boots, 1 - len(boots)):
            print(f"{offset:3} {boot.replace('-', '')}")
        return 0
    if "boot" in options or "dmesg" in options:
        offset = int(options.get("boot", [""])[-1] or 0)
        if offset and len(boots) == 1:
            raise SystemExit("Specifying boot ID or boot offset has no effect, no persistent journal was found.")
        if not -len(boots) < offset <= len(boots):
            raise SystemExit(f"Data from the specified boot ({offset:+}) is not available: No such boot ID in journal")
        boots = [boots[offset - 1]]
    lines = [line for boot in boots for line in state.read(f"{JOURNALS}/{boot}").splitlines()]
    if wanted := [" kernel: "] if "dmesg" in options else options.get("unit"):
        lines = [line for line in lines if any(word in line for word in wanted)]
    print("\n".join(lines[-int(options.get("lines", ["0"])[-1]) :]) or "-- No entries --")
    return 0
