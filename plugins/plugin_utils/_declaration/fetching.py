# GNU General Public License v3.0+ (see COPYING)
"""The files of a model that are declared by their address. What a release has pinned needs that no more."""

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
from .._onnx.findings import Graph
from .remote import MAX_DATA_BYTES, Address, is_address
from .sources import LoggedOnnx, Recall, Sources

_MOST_IMAGES = 20_000


class Downloads(enum.Enum):
    NEVER = enum.auto()  # a rollback must not wait for one
    IF_NEEDED = enum.auto()
    AND_CHECK = enum.auto()  # that the address works, even where the file is in the cache


class NotFetched(Exception):
    """So the model is left out. The message says why."""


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
        self.is_whole = True  # not so, if something was left unchecked

    def _decline(self, why: str) -> NotFetched:
        self.is_whole = False
        return NotFetched(why)

    def _require_leave(self, address: Address, sha256: str | None) -> None:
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
        self._require_leave(address, sha256)
        if sha256 is None:
            raise _needs_sha256(address, line.replace("{}", self.sources.download(address)))
        return self.sources.fetch(address, sha256)

    def locate(self, name: str, sha256: str | None, limit: int = MAX_DATA_BYTES) -> Path:
        """A file that is declared by its path or by its address."""
        if is_address(name):
            address = Address(name, limit=limit)
            return self.file(address, sha256, f'{{src: "{address.shown}", sha256: {{}}}}')
        path = self.sources.locate(name)
        if sha256 not in (None, digest := self.sources.add(path)):
            raise FleetError(f"{path} has sha256 {digest}, not {sha256}. Correct one of them.")
        return path

    def _download_folder(self, address: Address) -> str:
        cache, files = self.sources.cache, address.files()
        if len(files) > _MOST_IMAGES:
            raise FleetError(f"{address.shown} has {len(files)} files, and the limit is {_MOST_IMAGES}.")
        with cache.lock(address.shown):
            scratch = cache.assembled / digest_value(address.shown)
            shutil.rmtree(scratch, ignore_errors=True)
            for name, file in files.items():
                file.save(make_directory((scratch / name).parent) / PurePosixPath(name).name, lambda line: None)
            digest = self.sources.digest_at(scratch)
            if digest in (None, digest_value({})):
                raise FleetError(f"{address.shown} has no images. Give a folder of JPEG, PNG or the like, or an .npz.")
            with contextlib.suppress(OSError):  # it is there already
                scratch.rename(cache.assembled / str(digest))
        return str(digest)

    def folder(self, address: Address, sha256: str | None) -> Path:
        """Of images. Its digest is of their names and contents."""
        assembled = self.sources.cache.assembled
        if sha256 is None or self.sources.digest_at(assembled / sha256) != sha256:
            if self._downloads == Downloads.NEVER:
                raise self._decline(f"{address.shown} would have to be downloaded")
            found = self._download_folder(address)
            if sha256 is None:
                raise _needs_sha256(address, f"sha256: {found}")
            if found != sha256:
                raise FleetError(
                    f"{address.shown} has sha256 {found}, not {sha256}. Correct one of them.", Cause.DOWNLOAD
                )
        (assembled / sha256).touch()  # the cache keeps what is in use
        return assembled / sha256

    def _data(self, address: Address, pinned: str | None, recalled: LoggedOnnx | None) -> str:
        """It has no declared digest, so it is fetched again if it has changed where it is."""
        sources, known = self.sources, recalled.addresses.get(pinned or "") if recalled else None
        try:
            listed = address.look() if known is None or self._downloads != Downloads.NEVER else None
        except FleetError:
            if known is None or self._downloads == Downloads.AND_CHECK:
                raise
            listed = None
        if pinned and known and (listed is None or listed.stamp == known.stamp):
            sources.pins.addresses[pinned] = address.replace(size=known.size, stamp=known.stamp)
            return pinned
        stamp = listed.stamp if listed else ""
        digest = sources.cache.once("data-1", [address.shown, stamp], lambda: sources.download(address))
        sources.pins.addresses[digest] = address.replace(
            size=(sources.cache.files / digest).stat().st_size, stamp=stamp
        )
        return digest

    def _external_data(self, onnx: Address, lengths: Mapping[str, int], recalled: LoggedOnnx | None) -> dict[str, str]:
        found = {}
        for location, length in lengths.items():
            if PurePosixPath(location).is_absolute() or ".." in PurePosixPath(location).parts:
                raise FleetError(
                    f"external data {location} lies outside the folder of {onnx.shown}. Save it beside that."
                )
            address = onnx.beside(location)
            found[location] = self._data(address, recalled.external_data.get(location) if recalled else None, recalled)
            if self.sources.pins.addresses[found[location]].size < length:
                raise FleetError(
                    f"external data {address.shown} is truncated: it needs {length} bytes. Upload it again."
                )
        return found

    def model(self, address: Address, sha256: str | None) -> FetchedModel:
        sources = self.sources
        is_at_hand = sha256 is not None and sources.is_at_hand(sha256)
        recalled = (
            self._recall(sha256) if sha256 and not is_at_hand and self._downloads != Downloads.AND_CHECK else None
        )
        if sha256 and recalled:
            sources.pins.addresses[sha256] = address.replace(size=recalled.addresses[sha256].size)
            digest, graph = sha256, sources.graph(sha256, known=recalled.graph)
        else:
            digest = sources.add(self.file(address, sha256, "sha256: {}"))
            graph = sources.graph(digest)
        if graph.external_data and recalled is None:
            recalled = self._recall(digest)
        return FetchedModel(digest, graph, lambda: self._external_data(address, graph.external_data, recalled))
