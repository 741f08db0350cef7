# GNU General Public License v3.0+ (see COPYING)
"""Files in an application's own directories, where root follows no link."""

from __future__ import annotations

import contextlib
import grp
import hashlib
import os
import pwd
import stat
from pathlib import Path
from typing import Callable, Iterable, Iterator

from .._contract.order import Placement
from .._errors import Cause, FleetError
from .._system.digests import DigestCache
from .._system.files import BLOCK

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def _no_link(path: Path) -> FleetError:
    return FleetError(
        f"Cannot publish to {path}: it is a directory, or leads through a link or a file, and root follows no link "
        f"there. Give the real path ({path.parent.resolve() / path.name}).",
        Cause.PUBLISH,
    )


def require_publishable(path: Path) -> None:
    if any(parent.is_symlink() or parent.is_file() for parent in path.parents):
        raise _no_link(path)
    if path.is_dir() and not path.is_symlink():
        raise _no_link(path)


def is_writable(path: Path) -> bool:
    nearest = next(parent for parent in path.parents if parent.exists())
    return os.access(nearest, os.W_OK)


def require_writable(path: Path) -> None:
    if not is_writable(path):
        raise FleetError(
            f"Cannot publish to {path}: its directory cannot be written. Correct that, or give another path.",
            Cause.PUBLISH,
        )


def _numeric_id(name: str | None, look_up: Callable[[str], int]) -> int:
    if name is None:
        return -1
    return int(name) if name.isdecimal() else look_up(name)


def owner_ids(placement: Placement) -> tuple[int, int]:
    """The user's id and the group's, as chown takes them: -1 for what is unset."""
    try:
        uid = _numeric_id(placement.owner, lambda name: pwd.getpwnam(name).pw_uid)
        gid = _numeric_id(placement.group, lambda name: grp.getgrnam(name).gr_gid)
    except KeyError:
        owner = placement.owner or ""
        group = placement.group or ""
        raise FleetError(
            f"Cannot publish for {owner}:{group}: the device has no such user or group. "
            "Create it first, or correct owner and group.",
            Cause.PUBLISH,
        ) from None
    return uid, gid


def is_published(path: Path, sha256: str | None, placement: Placement, digests: DigestCache) -> bool:
    with contextlib.suppress(OSError, FleetError):
        status = path.lstat()
        uid, gid = owner_ids(placement)
        is_owned = uid in (-1, status.st_uid) and gid in (-1, status.st_gid)
        has_mode = placement.mode in (None, stat.S_IMODE(status.st_mode))
        return stat.S_ISREG(status.st_mode) and is_owned and has_mode and digests.digest(path) == sha256
    return False


@contextlib.contextmanager
def directory_of(path: Path) -> Iterator[int]:
    """Open the directory of ``path`` without following a link, and create what is missing of it."""
    directory = os.open("/", _DIRECTORY)
    try:
        for name in path.parent.parts[1:]:
            created = status_in(directory, name) is None
            if created:
                os.mkdir(name, 0o755, dir_fd=directory)
                os.fsync(directory)
            try:
                inner = os.open(name, _DIRECTORY, dir_fd=directory)
            except NotADirectoryError:
                raise _no_link(path) from None
            os.close(directory)
            directory = inner
            if created:
                os.fchmod(directory, 0o755)
        yield directory
        os.fsync(directory)
    finally:
        os.close(directory)


def status_in(directory: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=directory, follow_symlinks=False)
    except FileNotFoundError:
        return None


def digest_in(directory: int, name: str) -> str | None:
    """Returns None if nothing is there, and an empty string for something that is not a plain file."""
    status = status_in(directory, name)
    if status is None:
        return None
    if not stat.S_ISREG(status.st_mode):
        return ""
    digest = hashlib.sha256()
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    with open(descriptor, "rb") as source:
        while block := source.read(BLOCK):
            digest.update(block)
    return digest.hexdigest()


def replace_in(
    directory: int, name: str, blocks: Iterable[bytes], placement: Placement, kept_as: str | None = None
) -> None:
    """With ``kept_as``, the file that is there now is kept under that name."""
    temporary = f".{name[:200]}.edgefleet.tmp"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(temporary, dir_fd=directory)
    try:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
        with open(descriptor, "wb") as copy:
            copy.writelines(blocks)
            copy.flush()
            os.fchown(copy.fileno(), *owner_ids(placement))
            os.fchmod(copy.fileno(), 0o644 if placement.mode is None else placement.mode)
            os.fsync(copy.fileno())
        if kept_as:
            os.replace(name, kept_as, src_dir_fd=directory, dst_dir_fd=directory)
        os.replace(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=directory)
