# GNU General Public License v3.0+ (see COPYING)
"""Fetch the files of a model that are declared by their address. A file that a release has pinned can do without."""

from __future__ import annotations

import contextlib
import enum
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...module_utils._contract.codec import digest_value
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.files import make_directory
from ...module_utils._system.web import WebError
from .._addresses import Listed
from .._onnx.findings import Graph
from .remote import MAX_DATA_BYTES, Address, is_address
from .sources import LoggedOnnx, Recall, Sources

_MOST_IMAGES = 20_000


class Downloads(enum.Enum):
    NEVER = enum.auto()  # a rollback must not wait for one
    IF_NEEDED = enum.auto()
    AND_CHECK = enum.auto()  # that the address works, even where the file is in the cache


class NotFetched(Exception):
    """A file was not fetched, so its model is left out. The message says why."""


class FetchedModel(NamedTuple):
    digest: str
    graph: Graph
    external_data: Callable[[], dict[str, str]]


def _needs_sha256(address: Address, line: str) -> FleetError:
    return FleetError(f"{address.shown} needs its sha256, so that every run gets the same file. Write: {line}")


class Fetcher:
    def __init__(self, sources: Sources, downloads: Downloads, recall: Recall) -> None:
        self.sources = sources
        self._downloads = downloads
        self._recall = recall
        self.is_whole = True  # until a file is not fetched, which leaves its model unchecked

    def _decline(self, why: str) -> NotFetched:
        self.is_whole = False
        return NotFetched(why)

    def _require_fetchable(self, address: Address, sha256: str | None) -> None:
        if self._downloads == Downloads.NEVER and not (sha256 and self.sources.is_at_hand(sha256)):
            raise self._decline(f"{address.shown} would have to be downloaded")
        try:
            if self._downloads == Downloads.AND_CHECK:
                address.look()
        except WebError as error:
            if error.status is None:  # as in CI with no network
                raise self._decline(error.message) from None
            raise

    def file(self, address: Address, sha256: str | None, line: str) -> Path:
        """``line`` is what to declare, with {} for the digest."""
        self._require_fetchable(address, sha256)
        if sha256 is None:
            raise _needs_sha256(address, line.replace("{}", self.sources.download(address)))
        return self.sources.fetch(address, sha256)

    def locate(self, name: str, sha256: str | None, limit: int = MAX_DATA_BYTES) -> Path:
        """A file that is declared by its path or by its address."""
        if is_address(name):
            address = Address(name, limit=limit)
            return self.file(address, sha256, f'{{src: "{address.shown}", sha256: {{}}}}')
        path = self.sources.locate(name)
        digest = self.sources.add(path)
        if sha256 is not None and sha256 != digest:
            raise FleetError(f"{path} has sha256 {digest}, not {sha256}. Correct one of them.")
        return path

    def _download_folder(self, address: Address) -> str:
        cache = self.sources.cache
        files = address.files()
        if len(files) > _MOST_IMAGES:
            raise FleetError(f"{address.shown} has {len(files)} files, and the limit is {_MOST_IMAGES}.")
        with cache.lock(address.shown):
            scratch = cache.assembled / digest_value(address.shown)
            shutil.rmtree(scratch, ignore_errors=True)
            for name, file in files.items():
                directory = make_directory((scratch / name).parent)
                file.save(directory / PurePosixPath(name).name, lambda line: None)
            digest = self.sources.digest_at(scratch)
            if digest in (None, digest_value({})):
                raise FleetError(f"{address.shown} has no images. Give a folder of JPEG, PNG or the like, or an .npz.")
            with contextlib.suppress(OSError):  # it is there already
                scratch.rename(cache.assembled / str(digest))
        return str(digest)

    def folder(self, address: Address, sha256: str | None) -> Path:
        """A folder of images, in the cache. Its digest covers their names and contents."""
        assembled = self.sources.cache.assembled
        if sha256 is None or self.sources.digest_at(assembled / sha256) != sha256:
            if self._downloads == Downloads.NEVER:
                raise self._decline(f"{address.shown} would have to be downloaded")
            digest = self._download_folder(address)
            if sha256 is None:
                raise _needs_sha256(address, f"sha256: {digest}")
            if digest != sha256:
                raise FleetError(
                    f"{address.shown} has sha256 {digest}, not {sha256}. Correct one of them.", Cause.DOWNLOAD
                )
        (assembled / sha256).touch()  # the cache keeps what is in use
        return assembled / sha256

    def _look_at_data(self, address: Address, *, is_logged: bool) -> Listed | None:
        """None where the log knows the file, and its address need not or cannot be asked."""
        if is_logged and self._downloads == Downloads.NEVER:
            return None
        try:
            return address.look()
        except FleetError:
            if not is_logged or self._downloads == Downloads.AND_CHECK:
                raise
            return None

    def _pin_data(self, address: Address, location: str, recalled: LoggedOnnx | None) -> str:
        """Returns the digest of one file of external data. None is declared, so a changed file is fetched again."""
        sources = self.sources
        logged_digest = recalled.external_data.get(location) if recalled else None
        logged = recalled.addresses.get(logged_digest or "") if recalled else None
        listed = self._look_at_data(address, is_logged=logged is not None)
        if logged_digest and logged and (listed is None or listed.stamp == logged.stamp):
            sources.pins.addresses[logged_digest] = address.replace(size=logged.size, stamp=logged.stamp)
            return logged_digest
        stamp = listed.stamp if listed else ""
        digest = sources.cache.once("data-1", [address.shown, stamp], lambda: sources.download(address))
        size = (sources.cache.files / digest).stat().st_size
        sources.pins.addresses[digest] = address.replace(size=size, stamp=stamp)
        return digest

    def _external_data(self, onnx: Address, lengths: Mapping[str, int], recalled: LoggedOnnx | None) -> dict[str, str]:
        digests = {}
        for location, length in lengths.items():
            if PurePosixPath(location).is_absolute() or ".." in PurePosixPath(location).parts:
                raise FleetError(
                    f"external data {location} lies outside the folder of {onnx.shown}. Save it beside that."
                )
            address = onnx.beside(location)
            digest = self._pin_data(address, location, recalled)
            if self.sources.pins.addresses[digest].size < length:
                raise FleetError(
                    f"external data {address.shown} is truncated: it needs {length} bytes. Upload it again."
                )
            digests[location] = digest
        return digests

    def model(self, address: Address, sha256: str | None) -> FetchedModel:
        sources = self.sources
        recalled = None
        if sha256 and not sources.is_at_hand(sha256) and self._downloads != Downloads.AND_CHECK:
            recalled = self._recall(sha256)
        if sha256 and recalled:
            sources.pins.addresses[sha256] = address.replace(size=recalled.addresses[sha256].size)
            digest = sha256
            graph = sources.graph(sha256, known=recalled.graph)
        else:
            digest = sources.add(self.file(address, sha256, "sha256: {}"))
            graph = sources.graph(digest)
        if graph.external_data and recalled is None:
            recalled = self._recall(digest)
        return FetchedModel(digest, graph, lambda: self._external_data(address, graph.external_data, recalled))
