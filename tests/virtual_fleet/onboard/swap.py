"""swapon and swapoff, which only keep /proc/swaps and /proc/meminfo."""

from __future__ import annotations

import os

from . import arguments, state

SWAPS = f"{state.RUNTIME}/swaps"
HEADER = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority"


def _active() -> dict[str, int]:
    return {row[0]: int(row[2]) for row in map(str.split, state.read(SWAPS).splitlines()[1:])}


def _publish(areas: dict[str, int]) -> None:
    rows = [
        f"{name:<39} {'partition' if 'zram' in name else 'file'}\t\t{kib}\t\t0\t\t{5 if 'zram' in name else -2}"
        for name, kib in areas.items()
    ]
    state.write(SWAPS, "\n".join([HEADER, *rows]))
    total, swap = state.profile().board.ram_mib * 1024, sum(areas.values())
    memory = {"MemTotal": total, "MemFree": total * 6 // 10, "MemAvailable": total * 8 // 10, "Buffers": 48000}
    memory.update(Cached=total * 2 // 10, SwapCached=0, SwapTotal=swap, SwapFree=swap)
    state.write(f"{state.RUNTIME}/meminfo", "\n".join(f"{key + ':':<15}{kib:>9} kB" for key, kib in memory.items()))


def _fstab() -> list[str]:
    rows = map(str.split, state.read("/etc/fstab").splitlines())
    return [row[0] for row in rows if row[2:3] == ["swap"] and not row[0].startswith("#")]


def _activate(path: str) -> str | None:
    """Why the file cannot be swapped on, if it cannot."""
    page = os.sysconf("SC_PAGE_SIZE")
    try:
        with open(path, "rb") as file:
            signature = file.read(page)[-10:]
    except OSError as error:
        return f"cannot open {path}: {error.strerror}"
    if signature != b"SWAPSPACE2":
        return f"{path}: read swap header failed"
    if os.geteuid() or path in _active():
        return f"{path}: swapon failed: {'Operation not permitted' if os.geteuid() else 'Device or resource busy'}"
    _publish({**_active(), path: (os.path.getsize(path) - page) // 1024})
    return None


def start() -> None:
    profile = state.profile()
    cores = profile.board.cores if profile.release.major <= 36 else 0
    _publish({f"/dev/zram{core}": profile.board.ram_mib * 512 // cores for core in range(cores)})
    for path in _fstab():
        _activate(path)


def swapon(args: list[str]) -> int:
    options, paths = arguments.parse("swapon", args, "all|a summary|s show")
    if "all" in options:
        paths = [path for path in _fstab() if path not in _active()]
    elif not paths:
        print(state.read(SWAPS))
    for path in paths:
        if problem := _activate(os.path.realpath(path)):
            raise SystemExit(f"swapon: {problem}")
    return 0


def swapoff(args: list[str]) -> int:
    options, paths = arguments.parse("swapoff", args, "all|a")
    for path in paths:
        if path not in _active():
            raise SystemExit(f"swapoff: {path}: swapoff failed: Invalid argument")
    _publish({name: kib for name, kib in _active().items() if name not in paths and "all" not in options})
    return 0
