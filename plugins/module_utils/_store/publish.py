# GNU General Public License v3.0+ (see COPYING)
"""Copies of engines in an application's own directories, where root follows no link."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import stat
from pathlib import Path
from typing import Collection, Iterator

from .._errors import Cause, FleetError
from .._system.digests import DigestCache
from .._system.files import BLOCK, entries, read_blocks
from .layout import Store
from .releases import Release
from .state import DeviceState

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def _no_link(path: Path) -> FleetError:
    return FleetError(
        f"Cannot publish to {path}: it is a directory, or leads through a link or a file, and root follows no link "
        f"there. Give the engine's real path ({path.parent.resolve() / path.name}).",
        Cause.PUBLISH,
    )


def require_publishable(path: Path) -> None:
    if any(parent.is_symlink() or parent.is_file() for parent in path.parents):
        raise _no_link(path)
    if path.is_dir() and not path.is_symlink():
        raise _no_link(path)


def is_published(path: Path, sha256: str, digests: DigestCache) -> bool:
    return path.is_file() and not path.is_symlink() and digests.digest(path) == sha256


@contextlib.contextmanager
def _directory_of(path: Path) -> Iterator[int]:
    directory = os.open("/", _DIRECTORY)
    try:
        for name in path.parent.parts[1:]:
            created = _status(directory, name) is None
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


def _status(directory: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=directory, follow_symlinks=False)
    except FileNotFoundError:
        return None


def _digest(directory: int, name: str) -> str | None:
    """None for nothing there, and empty for something that is not a plain file."""
    status = _status(directory, name)
    if status is None or not stat.S_ISREG(status.st_mode):
        return None if status is None else ""
    digest = hashlib.sha256()
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory), "rb") as source:
        for block in iter(lambda: source.read(BLOCK), b""):
            digest.update(block)
    return digest.hexdigest()


def _place(engine: Path, directory: int, name: str, kept_as: str | None) -> None:
    temporary = f".{name[:200]}.edgefleet.tmp"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(temporary, dir_fd=directory)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=directory), "wb") as copy:
            os.fchmod(copy.fileno(), 0o644)
            copy.writelines(read_blocks(engine))
            copy.flush()
            os.fsync(copy.fileno())
        if kept_as:
            os.replace(name, kept_as, src_dir_fd=directory, dst_dir_fd=directory)
        os.replace(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=directory)


def _publish(engine: Path, sha256: str, path: Path, ours: Collection[str], state: DeviceState) -> str | None:
    require_publishable(path)
    entry = state.published.setdefault(str(path), {})
    with _directory_of(path) as directory:
        found, kept_as = _digest(directory, path.name), None
        if found is not None and found not in (*ours, entry.get("sha256")):
            names = (f"{path.name}.displaced-{number}" for number in itertools.count(1))
            kept_as = next(name for name in names if _status(directory, name) is None)
            entry.setdefault("displaced", kept_as)
        state.save()
        if found != sha256:
            _place(engine, directory, path.name, kept_as)
    entry["sha256"] = sha256
    return f"{path} was not ours; it is kept as {kept_as}" if kept_as else None


def _withdraw(path: Path, ours: Collection[str], state: DeviceState) -> None:
    """Take our copy away, and put back what it had displaced."""
    entry = state.published[str(path)]
    if path.parent.is_dir():
        with contextlib.suppress(FleetError), _directory_of(path) as directory:
            if _digest(directory, path.name) in (*ours, entry.get("sha256", "none")):
                os.unlink(path.name, dir_fd=directory)
            if "displaced" in entry and _status(directory, entry["displaced"]) and not _status(directory, path.name):
                os.replace(entry["displaced"], path.name, src_dir_fd=directory, dst_dir_fd=directory)
    del state.published[str(path)]


def publish_release(store: Store, release: Release, state: DeviceState, digests: DigestCache) -> list[str]:
    """Make the copies agree with a release. Safe to repeat from any point. Returns what to tell the operator."""
    wanted = {path: name for name, record in release.engines.items() for path in record.publish}
    if not wanted and not state.published:
        return []
    ours = {each.sha256 for path in entries(store.releases) for each in Release(store, path.name).engines.values()}
    notes = []
    for path in set(state.published) - set(wanted):
        _withdraw(Path(path), ours, state)
    for path, name in wanted.items():
        sha256 = release.engines[name].sha256
        settled = state.published.get(path, {}).get("sha256") == sha256 and is_published(Path(path), sha256, digests)
        if not settled and not release.damage(name, digests):
            notes.append(_publish(release.engine(name), sha256, Path(path), ours, state))
    state.save()
    return list(filter(None, notes))
