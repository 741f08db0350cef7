# GNU General Public License v3.0+ (see COPYING)
"""Copies of engines and companions in an application's own directories, where root follows no link."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import stat
from functools import partial
from pathlib import Path
from typing import Iterator

from .._engines.claims import Claim, standing
from .._errors import Cause, FleetError, failures_of
from .._system.digests import DigestCache
from .._system.files import BLOCK, read_blocks
from .holdings import Holdings
from .state import Copy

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
    return os.access(next(parent for parent in path.parents if parent.exists()), os.W_OK)


def require_writable(path: Path) -> None:
    if not is_writable(path):
        raise FleetError(
            f"Cannot publish to {path}: its directory cannot be written. Correct that, or give another path.",
            Cause.PUBLISH,
        )


def is_published(path: Path, sha256: str, digests: DigestCache) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file() and not path.is_symlink() and digests.digest(path) == sha256
    return False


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


def _replace(source: Path, directory: int, name: str, kept_as: str | None) -> None:
    temporary = f".{name[:200]}.edgefleet.tmp"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(temporary, dir_fd=directory)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=directory), "wb") as copy:
            os.fchmod(copy.fileno(), 0o644)
            copy.writelines(read_blocks(source))
            copy.flush()
            os.fsync(copy.fileno())
        if kept_as:
            os.replace(name, kept_as, src_dir_fd=directory, dst_dir_fd=directory)
        os.replace(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(temporary, dir_fd=directory)


class Publisher:
    """Makes the copies agree with the live release. Each step is safe to repeat from any point."""

    def __init__(self, holdings: Holdings, digests: DigestCache) -> None:
        self._holdings, self._digests, self._copies = holdings, digests, holdings.state.published
        self._live = holdings.live
        self._wanted = standing(holdings.state.claims, self._live.engines)
        self.notes: list[str] = []

    def _is_ours(self, path: Path, digest: str | None) -> bool:
        records = (record for release in self._holdings.all_releases() for record in release.engines.values())
        is_noted = digest is not None and digest == self._copies[str(path)].sha256
        return is_noted or any(digest in (each.sha256, *each.files.values()) for each in records)

    def outdated(self) -> list[Claim]:
        """Those whose copy is missing or wrong."""
        return [
            claim
            for path, claim in self._wanted.items()
            if not is_published(Path(path), self._live.digest(claim.model, claim.companion), self._digests)
        ]

    def unwanted(self) -> list[Path]:
        return [Path(path) for path in self._copies if path not in self._wanted]

    def _place(self, claim: Claim) -> None:
        path, sha256 = Path(claim.path), self._live.digest(claim.model, claim.companion)
        require_publishable(path)
        copy = self._copies.setdefault(claim.path, Copy())
        with _directory_of(path) as directory:
            found, kept_as = _digest(directory, path.name), None
            if found is not None and not self._is_ours(path, found):
                names = (f"{path.name}.displaced-{number}" for number in itertools.count(1))
                kept_as = next(name for name in names if _status(directory, name) is None)
                copy = self._copies[claim.path] = copy.replace(displaced=copy.displaced or kept_as)
            self._holdings.save()
            if found != sha256:
                _replace(self._live.file(claim.model, claim.companion), directory, path.name, kept_as)
        self._copies[claim.path] = copy.replace(sha256=sha256)
        self._holdings.save()
        self.notes += [f"{path} was not ours; it is kept as {kept_as}"] if kept_as else []

    def _withdraw(self, path: Path) -> None:
        """Take our copy away, and put back what it had displaced."""
        displaced = self._copies[str(path)].displaced
        if path.parent.is_dir():
            with contextlib.suppress(FleetError), _directory_of(path) as directory:
                if self._is_ours(path, _digest(directory, path.name)):
                    os.unlink(path.name, dir_fd=directory)
                if displaced and _status(directory, displaced) and not _status(directory, path.name):
                    os.replace(displaced, path.name, src_dir_fd=directory, dst_dir_fd=directory)
        del self._copies[str(path)]
        self._holdings.save()

    def place_all(self) -> FleetError | None:
        """A path that fails does not keep the others from getting their copy."""
        outdated, problems = self.outdated(), []
        for path, claim in self._wanted.items():
            is_noted = self._copies.get(path, Copy()).sha256 == self._live.digest(claim.model, claim.companion)
            if (claim in outdated or not is_noted) and self._live.is_intact(
                claim.model, claim.companion, self._digests
            ):
                for failure in failures_of(partial(self._place, claim)):
                    is_named = failure.cause == Cause.PUBLISH
                    problems.append(failure.message if is_named else f"Cannot publish to {path}: {failure.message}")
        return FleetError("\n".join(problems), Cause.PUBLISH) if problems else None

    def withdraw_all(self) -> None:
        """A copy that cannot be taken away stops nothing, and later jobs try again."""
        for path in self.unwanted():
            for failure in failures_of(partial(self._withdraw, path)):
                self.notes.append(f"{path} is no longer kept up to date, and could not be removed: {failure.message}")
