# GNU General Public License v3.0+ (see COPYING)
"""What a freshly flashed board lacks beside TensorRT: GPU access, a journal that lasts, and swap."""

from __future__ import annotations

import functools
import grp
import os
import pwd
from pathlib import Path
from typing import Callable, Iterator, NamedTuple, Sequence

from .._errors import Cause, FleetError
from . import systemd
from .files import MIB, free_bytes, make_directory, read_text, rename, write_file
from .process import run_checked

_GPU_GROUPS = ("video", "render")
_JOURNAL_CONF = Path("/etc/systemd/journald.conf.d/edgefleet.conf")
_JOURNAL = Path("/var/log/journal")
_FSTAB = Path("/etc/fstab")


class Step(NamedTuple):
    description: str
    apply: Callable[[], object]


def _gpu_access(users: Sequence[str]) -> Iterator[Step]:
    groups = [group for group in grp.getgrall() if group.gr_name in _GPU_GROUPS]
    for user in users:
        try:
            primary_gid = pwd.getpwnam(user).pw_gid
        except KeyError:
            raise FleetError(
                f"There is no user {user!r}. Create it first, or correct jetson_base_gpu_users.", Cause.NO_SUCH_USER
            ) from None
        for group in groups:
            if user not in group.gr_mem and group.gr_gid != primary_gid:
                add = functools.partial(run_checked, ["usermod", "-a", "-G", group.gr_name, "--", user])
                yield Step(f"add {user} to group {group.gr_name}", add)


def _journal(max_mib: int) -> Iterator[Step]:
    text = f"[Journal]\nStorage=persistent\nSystemMaxUse={max_mib}M\n"

    def apply() -> None:
        make_directory(_JOURNAL)
        write_file(make_directory(_JOURNAL_CONF.parent) / _JOURNAL_CONF.name, [text.encode()])
        if systemd.is_usable():
            systemd.control("restart", ["systemd-journald"])
            run_checked(["journalctl", "--flush"])

    if max_mib and (read_text(_JOURNAL_CONF) != text or not _JOURNAL.is_dir()):
        yield Step(f"keep the journal across boots, in at most {max_mib} MiB", apply)


def _is_listed_in(table: str | Path, path: Path) -> bool:
    return any(row.split()[:1] == [str(path)] for row in (read_text(table) or "").splitlines())


def _create_swap(path: Path, size_mib: int) -> None:
    temporary = path.with_name(f".{path.name}.tmp")
    write_file(temporary, [], 0o600)
    run_checked(["fallocate", "-l", str(size_mib * MIB), str(temporary)], timeout=600)
    run_checked(["mkswap", str(temporary)])
    rename(temporary, path)


def _swap(path: Path, size_mib: int) -> Iterator[Step]:
    if not size_mib:
        return
    if not path.is_absolute() or len(str(path).split()) != 1:
        raise FleetError(
            f"jetson_base_swap_file must be an absolute path without spaces, not {str(path)!r}.", Cause.SWAP
        )
    if not os.path.lexists(path):
        if free_bytes(path) < 2 * size_mib * MIB:
            raise FleetError(f"{size_mib} MiB of swap would take over half of the free disk. Ask for less.", Cause.SWAP)
        yield Step(f"create {size_mib} MiB of swap in {path}", functools.partial(_create_swap, path, size_mib))
    elif path.stat().st_size != size_mib * MIB:
        raise FleetError(
            f"{path} exists with {path.stat().st_size // MIB} MiB, not {size_mib}. "
            "Turn it off and remove it, or set jetson_base_swap_file to another path.",
            Cause.SWAP,
        )
    if not _is_listed_in("/proc/swaps", path):
        yield Step(f"swap to {path}", functools.partial(run_checked, ["swapon", str(path)]))
    if not _is_listed_in(_FSTAB, path):
        rows = [*(read_text(_FSTAB) or "").splitlines(), f"{path} none swap sw,nofail 0 0", ""]
        yield Step(f"list {path} in fstab", functools.partial(write_file, _FSTAB, ["\n".join(rows).encode()]))


def pending_steps(*, gpu_users: Sequence[str], journal_max_mib: int, swap_mib: int, swap_file: str) -> list[Step]:
    if min(journal_max_mib, swap_mib) < 0:
        raise FleetError("jetson_base_journal_max_mib and jetson_base_swap_mib must be 0 or more.", Cause.DECLARATION)
    return [*_gpu_access(gpu_users), *_journal(journal_max_mib), *_swap(Path(swap_file), swap_mib)]
