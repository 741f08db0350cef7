# GNU General Public License v3.0+ (see COPYING)
"""Copies of the live engines and their companions, at the paths that are claimed for them."""

from __future__ import annotations

import contextlib
import itertools
import os
from functools import partial
from pathlib import Path

from .._engines.claims import Claim, claims_in_force
from .._errors import Cause, FleetError, failures_of
from .._system.digests import DigestCache
from .._system.files import BLOCK, free_bytes, read_blocks
from .._tensorrt.header import framed
from .contents import StoreContents
from .foreign_paths import digest_in, directory_of, is_published, replace_in, require_publishable, status_in
from .state import Copy


def _name_for_displaced(directory: int, name: str) -> str:
    candidates = (f"{name}.displaced-{number}" for number in itertools.count(1))
    return next(candidate for candidate in candidates if status_in(directory, candidate) is None)


class Publisher:
    """Makes the copies agree with the live release. Each step is safe to repeat from any point."""

    def __init__(self, contents: StoreContents, digests: DigestCache) -> None:
        self._contents = contents
        self._digests = digests
        self._copies = contents.state.published
        self._live = contents.live
        self._wanted = claims_in_force(contents.state.claims, self._live.engines)
        self.notes: list[str] = []

    def _is_ours(self, path: Path, digest: str | None) -> bool:
        """Whether the file is the copy that was noted for this path, or any file of a release."""
        if digest is not None and digest == self._copies[str(path)].sha256:
            return True
        records = (record for release in self._contents.all_releases() for record in release.engines.values())
        return any(digest in record.engine_digests or digest in record.files.values() for record in records)

    def _wanted_digest(self, claim: Claim) -> str | None:
        """Returns None if the copy needs a header, and the live engine has none."""
        if not claim.placement.has_header:
            return self._live.digest(*claim.file)
        with_header = self._live.engines[claim.model].with_header
        return with_header.sha256 if with_header else None

    def _header(self, claim: Claim) -> bytes:
        if not claim.placement.has_header:
            return b""
        with_header = self._live.engines[claim.model].with_header
        if not with_header:
            raise FleetError(f"the live {claim.model} has no metadata of Ultralytics'. Declare it, and rebuild.")
        return framed(with_header.metadata)

    def clear_full_disks(self) -> None:
        """Where a new copy would not fit beside our old one, remove the old one first."""
        for claim in self.outdated():
            path = Path(claim.path)
            source = self._live.file(*claim.file)
            if claim.path in self._copies and source.is_file() and free_bytes(path) < source.stat().st_size + BLOCK:
                with contextlib.suppress(FleetError, OSError), directory_of(path) as directory:
                    if self._is_ours(path, digest_in(directory, path.name)):
                        os.unlink(path.name, dir_fd=directory)

    def outdated(self) -> list[Claim]:
        """The claims whose copy is missing or wrong."""
        return [
            claim
            for path, claim in self._wanted.items()
            if not is_published(Path(path), self._wanted_digest(claim), claim.placement, self._digests)
        ]

    def unwanted(self) -> list[Path]:
        return [Path(path) for path in self._copies if path not in self._wanted]

    def _place(self, claim: Claim) -> None:
        path = Path(claim.path)
        sha256 = self._wanted_digest(claim)
        header = self._header(claim)
        require_publishable(path)
        copy = self._copies.setdefault(claim.path, Copy())
        with directory_of(path) as directory:
            present_digest = digest_in(directory, path.name)
            kept_as = None
            if present_digest is not None and not self._is_ours(path, present_digest):
                kept_as = _name_for_displaced(directory, path.name)
                copy = copy.replace(displaced=copy.displaced or kept_as)
                self._copies[claim.path] = copy
            self._contents.save()
            if copy.placement != claim.placement or not is_published(path, sha256, claim.placement, self._digests):
                blocks = itertools.chain([header], read_blocks(self._live.file(*claim.file)))
                replace_in(directory, path.name, blocks, claim.placement, kept_as)
        self._copies[claim.path] = copy.replace(sha256=sha256, placement=claim.placement)
        self._contents.save()
        if kept_as:
            self.notes.append(f"{path} was not ours; it is kept as {kept_as}")

    def withdraw(self, path: Path) -> None:
        """Take our copy away, and put back what it had displaced."""
        displaced = self._copies[str(path)].displaced
        if path.parent.is_dir():
            with contextlib.suppress(FleetError), directory_of(path) as directory:
                if self._is_ours(path, digest_in(directory, path.name)):
                    os.unlink(path.name, dir_fd=directory)
                if displaced and status_in(directory, displaced) and not status_in(directory, path.name):
                    os.replace(displaced, path.name, src_dir_fd=directory, dst_dir_fd=directory)
        del self._copies[str(path)]
        self._contents.save()

    def place_all(self) -> FleetError | None:
        """A path that fails does not keep the others from getting their copy."""
        outdated = self.outdated()
        problems = []
        for path, claim in self._wanted.items():
            copy = self._copies.get(path, Copy())
            is_noted = copy.sha256 == self._wanted_digest(claim) and copy.placement == claim.placement
            if (claim in outdated or not is_noted) and self._live.is_intact(*claim.file, self._digests):
                for failure in failures_of(partial(self._place, claim)):
                    names_the_path = failure.cause == Cause.PUBLISH
                    problems.append(
                        failure.message if names_the_path else f"Cannot publish to {path}: {failure.message}"
                    )
        return FleetError("\n".join(problems), Cause.PUBLISH) if problems else None

    def withdraw_all(self) -> None:
        """A copy that cannot be taken away stops nothing, and later jobs try again."""
        for path in self.unwanted():
            for failure in failures_of(partial(self.withdraw, path)):
                self.notes.append(f"{path} is no longer kept up to date, and could not be removed: {failure.message}")
