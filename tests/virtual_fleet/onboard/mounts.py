"""The mount system calls. Starting mount(8) thirty times would be most of a boot."""

from __future__ import annotations

import ctypes
import os

READ_ONLY, REMOUNT, BIND, SHARED = 1, 32, 4096, 1 << 20
DETACH = 2
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), what)


def mount(kind: str, target: str, options: str = "", flags: int = 0, source: str = "") -> None:
    arguments = os.fsencode(source or kind), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    _check(_libc.mount(*arguments), target)


def bind(source: str, target: str, *, read_only: bool = False) -> None:
    mount("none", target, flags=BIND, source=source)
    if read_only:
        mount("none", target, flags=BIND | REMOUNT | READ_ONLY)


def unmount(target: str) -> None:
    _check(_libc.umount2(os.fsencode(target), DETACH), target)


def become_root(directory: str) -> None:
    """Make the directory `/`, and let go of the machine's own tree."""
    os.chdir(directory)
    _check(_libc.pivot_root(b".", b"."), directory)
    unmount(".")
    os.chdir("/")
