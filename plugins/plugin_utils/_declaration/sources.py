# GNU General Public License v3.0+ (see COPYING)
"""The files that a declaration names, on the controller."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...module_utils._contract.codec import Record, digest_value
from ...module_utils._contract.order import Model
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.files import make_directory
from ...module_utils._system.web import public_url
from ...module_utils._tensorrt.header import read_header
from .._accuracy.findings import image_files
from .._cache import Cache
from .._onnx.findings import Graph, InputArray
from .._waiting import Tell, tell_nobody, telling
from .calibration import require_usable
from .remote import Address, is_address
from .values import Mistakes

_ENGINE_SUFFIXES = (".engine", ".plan", ".trt")
_LFS_POINTER = b"version https://git-lfs"
_DVC_POINTER = re.compile(rb"^(?:\xef\xbb\xbf)?outs:\s+- [^\0]*\b(?:md5|etag|checksum): ", re.MULTILINE)
_POINTER_BYTES = 4096


class Pins(Record):
    digests: dict[str, str] = field(default_factory=dict)  # by path
    addresses: dict[str, Address] = field(default_factory=dict)  # by digest. Such a file is fetched when it is needed


class LoggedOnnx(NamedTuple):
    """What the release log knows of an ONNX that has an address."""

    graph: Graph
    external_data: dict[str, str]
    addresses: dict[str, Address]  # by digest, without credentials


Recall = Callable[[str], LoggedOnnx | None]


class Sources:
    def __init__(self, pins: Pins, project_dir: str | None = None, *, tell: Tell = tell_nobody) -> None:
        self.cache = Cache()
        self.pins = pins
        self.tell = tell
        self._project = Path(project_dir or ".").expanduser().absolute()

    def digest_at(self, path: Path) -> str | None:
        """The digest of a file, or of a folder of images. None if neither is there."""
        digests = self.cache.digests
        if path.is_dir():
            by_name = {image.relative_to(path).as_posix(): digests.digest(image) for image in image_files(path)}
            return digest_value(by_name)
        return digests.digest(path) if path.is_file() else None

    def require_unchanged(self, *digests: str) -> None:
        """Raises if a pinned file with one of these digests has changed. With no digests, every file is checked."""
        for name, digest in self.pins.digests.items():
            path = Path(name)
            is_asked_for = not digests or digest in digests
            if is_asked_for and self.digest_at(path) != digest:
                became = "has changed" if path.exists() else "was removed"
                raise FleetError(f"{path} {became} since this run made its plan. Run again.", Cause.SOURCE_CHANGED)

    def _pinned_paths(self, digest: str) -> list[Path]:
        return [Path(name) for name, pinned_digest in self.pins.digests.items() if pinned_digest == digest]

    def path(self, digest: str) -> Path:
        self.require_unchanged(digest)
        if paths := self._pinned_paths(digest):
            return paths[0]
        address = self.pins.addresses.get(digest)
        return self.fetch(address, digest) if address else self.cache.files / digest

    def is_at_hand(self, digest: str) -> bool:
        """Whether the file can be had with no download."""
        return digest in self.pins.digests.values() or self.cache.has(digest)

    def loadable(self, model: Model) -> Path:
        """The ONNX beside this model's weights. Two models may have the same graph, and other external data."""
        self.require_unchanged(model.onnx, *model.external_data.values())
        if not model.external_data:
            return self.path(model.onnx)
        for onnx in self._pinned_paths(model.onnx):
            if all(self._lies_beside(onnx, location, digest) for location, digest in model.external_data.items()):
                return onnx
        return self._assembled(model)

    def _lies_beside(self, onnx: Path, location: str, digest: str) -> bool:
        """It must be a plain file: onnx and onnxruntime refuse external data behind a link of either kind."""
        path = onnx.parent / location
        if self.pins.digests.get(str(path)) != digest:
            return False
        return path.resolve() == onnx.parent.resolve() / location and path.stat().st_nlink == 1

    def _assembled(self, model: Model) -> Path:
        directory = make_directory(self.cache.assembled / digest_value([model.onnx, model.external_data]))
        directory.touch()  # the cache keeps what is in use
        for location, digest in {f"{model.onnx}.onnx": model.onnx, **model.external_data}.items():
            target = directory / location
            if not target.exists():
                scratch = make_directory(target.parent) / f".{os.getpid()}"
                shutil.copyfile(self.path(digest), scratch)
                self.require_unchanged(digest)
                scratch.rename(target)
        return directory / f"{model.onnx}.onnx"

    def place_of(self, name: str) -> Path:
        return self._project / os.path.expanduser(name)

    def locate(self, name: str) -> Path:
        if is_address(name):
            raise FleetError("this is an address, not a path. Only onnx, files and samples can be fetched.")
        path = self.place_of(name)
        if path.suffix.lower() in _ENGINE_SUFFIXES:
            raise _is_an_engine(path)
        if path.is_file():
            return path
        if path.with_name(f"{path.name}.dvc").is_file():
            raise FleetError(f"there is no file {path}, only its DVC pointer. Run `dvc pull`.")
        message = f"there is no file {path}. Correct the path."
        if not Path(name).is_absolute():
            message += " A relative path starts in the project, where Ansible runs, or at trt_engines_project_dir."
        raise FleetError(message)

    def add(self, path: Path) -> str:
        """Pin a file that may travel to a device. Returns its digest."""
        require_plain_file(path, str(path))
        return self.pins.digests.setdefault(str(path), self.cache.digests.digest(path))

    def add_images(self, folder: Path) -> str:
        digest = self.digest_at(folder)
        if digest is None or digest == digest_value({}):
            raise FleetError(f"{folder} has no images. Give a folder of JPEG, PNG or the like, or an .npz.")
        return self.pins.digests.setdefault(str(folder), digest)

    def _partial_download(self, address: Address) -> Path:
        return self.cache.files / f"{digest_value(address.shown)}.part"

    def download(self, address: Address) -> str:
        """Download a file into the cache, and return its digest. After a cut, the next try resumes."""
        partial = self._partial_download(address)
        phase = f"on the controller, downloading {address.shown}"
        with telling(self.tell, None, phase) as note, self.cache.lock(address.shown):
            address.save(partial, note)
            require_plain_file(partial, address.shown)
            return self.cache.add(partial)

    def _download_verified(self, address: Address, sha256: str) -> str:
        was_begun = self._partial_download(address).exists()
        digest = sha256 if self.cache.has(sha256) else self.download(address)
        if digest != sha256 and was_begun:  # what was there before may be what spoils it
            digest = self.download(address)
        if digest != sha256:
            message = f"{address.shown} has sha256 {digest}, not {sha256}. Correct the address or sha256."
            raise FleetError(message, Cause.DOWNLOAD)
        return self.cache.use(sha256)

    def fetch(self, address: Address, sha256: str) -> Path:
        digest = self.cache.once("download-2", sha256, lambda: self._download_verified(address, sha256))
        path = self.cache.files / digest
        self.pins.addresses[sha256] = address.replace(size=path.stat().st_size)
        return path

    def size_at(self, url: str) -> int:
        """The size of the file at that URL, or 0 if only the devices can reach it."""
        with contextlib.suppress(FleetError):
            return self.cache.once("size-1", public_url(url), lambda: Address(url).look().size)
        return 0

    def graph(self, digest: str, known: Graph | None = None) -> Graph:
        def describe() -> Graph:
            return known or _reader().describe_graph(self.path(digest))

        return self.cache.once("graph-8", digest, describe, Graph.from_json)

    def node_names(self, digest: str) -> list[str]:
        return self.cache.once("nodes-2", digest, lambda: _reader().node_names(self.path(digest)))

    def index_layers(self, digest: str) -> list[str]:
        return self.cache.once("indices-1", digest, lambda: _reader().index_layers(self.path(digest)))

    def arrays(self, digest: str) -> dict[str, InputArray]:
        described = self.cache.once("inputs-4", digest, lambda: _reader().describe_inputs(self.path(digest)))
        return {array.name: array for array in map(InputArray.from_json, described)}

    def require_calibration(self, cache: str, onnx: str) -> None:
        self.cache.once(
            "calibration-2",
            [cache, onnx],
            lambda: require_usable(self.path(cache), _reader().tensor_names(self.path(onnx))),
        )

    def external_data(self, onnx: Path, lengths: Mapping[str, int]) -> dict[str, str]:
        """Pin the files of an ONNX's external data. Returns their digests, by location."""
        mistakes = Mistakes()
        digests = {}
        # A link may lead into a store of files, as Hugging Face's, DVC's and git-annex's do, but not just anywhere.
        allowed = [onnx.parent.resolve(), onnx.resolve().parent, self._project.resolve()]
        for location, length in lengths.items():
            path = onnx.parent / location
            name = PurePosixPath(location)
            with mistakes.at():
                if name.is_absolute() or ".." in name.parts or not any(map(path.resolve().is_relative_to, allowed)):
                    raise FleetError(
                        f"external data {location} lies outside the folder of {onnx}. Save it beside the ONNX."
                    )
                if not path.is_file():
                    raise FleetError(f"external data {location} is missing. Put it beside {onnx}, under that name.")
                digests[location] = self.add(path)
                if path.stat().st_size < length:
                    raise FleetError(f"external data {path} is truncated: it needs {length} bytes. Copy it again.")
        mistakes.raise_any()
        return digests


def require_plain_file(path: Path, name: str) -> None:
    """Raises for an engine, and for the pointer that Git LFS or DVC leaves in place of a file."""
    if read_header(path):
        raise _is_an_engine(name)
    with path.open("rb") as source:
        start = source.read(_POINTER_BYTES)
    if start.removeprefix(codecs.BOM_UTF8).startswith(_LFS_POINTER):
        raise FleetError(
            f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull`, or give the file's address."
        )
    if len(start) < _POINTER_BYTES and _DVC_POINTER.search(start):
        raise FleetError(
            f"{name} is a DVC pointer, not the file itself. Run `dvc pull`, and give the file that it brings."
        )


def _reader() -> Any:
    from .._onnx import graph  # it imports onnx, which is slow to load

    return graph


def _is_an_engine(path: Path | str) -> FleetError:
    return FleetError(
        f"{path} is a TensorRT engine, which works only on the TensorRT build and GPU that made it, "
        "so none is ever copied. Give the ONNX that it was built from."
    )
