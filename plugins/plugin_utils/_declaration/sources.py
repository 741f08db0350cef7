# GNU General Public License v3.0+ (see COPYING)
"""The files that a declaration names, on the controller."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path, PurePosixPath
from typing import Any

from ...module_utils._contract.codec import Record, digest_value
from ...module_utils._contract.order import Model
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.download import download
from ...module_utils._system.files import make_directory
from ...module_utils._system.web import Client, public_url
from ...module_utils._tensorrt.header import read_header
from .._accuracy.findings import image_files
from .._cache import Cache
from .._onnx.findings import Graph, InputArray
from .._waiting import Tell, tell_nobody, telling
from .calibration import require_usable
from .values import Mistakes

_ENGINE_SUFFIXES = (".engine", ".plan", ".trt")
_LFS_POINTER = b"version https://git-lfs"


class Pins(Record):
    digests: dict[str, str] = field(default_factory=dict)  # by path


class Sources:
    def __init__(
        self, pins: Pins, project_dir: str | None = None, *, downloads: bool = True, tell: Tell = tell_nobody
    ) -> None:
        self.cache, self.pins, self._downloads = Cache(), pins, downloads
        self.tell = tell
        self._project = Path(project_dir or ".").expanduser().absolute()
        self.has_declined = False  # to download a file

    def digest_at(self, path: Path) -> str | None:
        """Of a file, or of a folder of images. None if neither is there."""
        if path.is_dir():
            digests = self.cache.digests
            return digest_value({each.relative_to(path).as_posix(): digests.digest(each) for each in image_files(path)})
        return self.cache.digests.digest(path) if path.is_file() else None

    def require_unchanged(self, *digests: str) -> None:
        """With no digests, of every file."""
        for name, digest in self.pins.digests.items():
            path = Path(name)
            if digest in (digests or [digest]) and self.digest_at(path) != digest:
                became = "has changed" if path.exists() else "was removed"
                raise FleetError(f"{path} {became} since this run made its plan. Run again.", Cause.SOURCE_CHANGED)

    def path(self, digest: str) -> Path:
        self.require_unchanged(digest)
        pinned = (name for name, each in self.pins.digests.items() if each == digest)
        return Path(next(pinned, self.cache.files / digest))

    def loadable(self, model: Model) -> Path:
        """The ONNX beside this model's weights. Two models may have the same graph, and other external data."""
        self.require_unchanged(model.onnx, *model.external_data.values())
        if not model.external_data:
            return self.path(model.onnx)
        for onnx in (Path(name) for name, digest in self.pins.digests.items() if digest == model.onnx):
            if all(self._lies_beside(onnx, location, digest) for location, digest in model.external_data.items()):
                return onnx
        return self._assembled(model)

    def _lies_beside(self, onnx: Path, location: str, digest: str) -> bool:
        """As a plain file: onnx and onnxruntime refuse external data behind a link of either kind."""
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
        if "://" in name:
            raise FleetError("this is an address, not a path. Only the ONNX can be downloaded: give url and sha256.")
        path = self.place_of(name)
        if path.suffix.lower() in _ENGINE_SUFFIXES:
            raise _is_an_engine(path)
        if not path.is_file():
            rule = " A relative path starts where ansible-playbook was started, or at trt_engines_project_dir."
            raise FleetError(f"there is no file {path}. Correct the path.{'' if Path(name).is_absolute() else rule}")
        return path

    def add(self, path: Path) -> str:
        """The digest of a file that may travel."""
        if read_header(path):
            raise _is_an_engine(path)
        with path.open("rb") as source:
            if source.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise FleetError(f"{path} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
        return self.pins.digests.setdefault(str(path), self.cache.digests.digest(path))

    def add_images(self, folder: Path) -> str:
        digest = self.digest_at(folder)
        if digest is None or digest == digest_value({}):
            raise FleetError(f"{folder} has no images. Give a folder of JPEG, PNG or the like, or an .npz.")
        return self.pins.digests.setdefault(str(folder), digest)

    def can_fetch(self, sha256: str) -> bool:
        if self._downloads or self.cache.holds(sha256):
            return True
        self.has_declined = True
        return False

    def fetch(self, url: str, headers: Mapping[str, str], sha256: str) -> Path:
        def fetch() -> str:
            if not self.cache.holds(sha256):
                with telling(self.tell, None, f"on the controller, downloading {public_url(url)}") as note:
                    download(Client(headers), url, sha256, self.cache.files / sha256, tell=note)
            return self.cache.add(self.cache.files / sha256)

        return self.cache.files / self.cache.once("download-2", sha256, fetch)

    def graph(self, digest: str) -> Graph:
        return self.cache.once("graph-8", digest, lambda: _reader().describe_graph(self.path(digest)), Graph.from_json)

    def node_names(self, digest: str) -> list[str]:
        return self.cache.once("nodes-2", digest, lambda: _reader().node_names(self.path(digest)))

    def index_layers(self, digest: str) -> list[str]:
        return self.cache.once("indices-1", digest, lambda: _reader().index_layers(self.path(digest)))

    def arrays(self, digest: str) -> dict[str, InputArray]:
        found = self.cache.once("inputs-4", digest, lambda: _reader().describe_inputs(self.path(digest)))
        return {each.name: each for each in map(InputArray.from_json, found)}

    def require_calibration(self, cache: str, onnx: str) -> None:
        self.cache.once(
            "calibration-2",
            [cache, onnx],
            lambda: require_usable(self.path(cache), _reader().tensor_names(self.path(onnx))),
        )

    def external_data(self, onnx: Path, lengths: Mapping[str, int]) -> dict[str, str]:
        mistakes, found = Mistakes(), {}
        # A link may lead into a store of files, as Hugging Face's, DVC's and git-annex's do, but not just anywhere.
        allowed = [onnx.parent.resolve(), onnx.resolve().parent, self._project.resolve()]
        for location, length in lengths.items():
            path, name = onnx.parent / location, PurePosixPath(location)
            with mistakes.at():
                if name.is_absolute() or ".." in name.parts or not any(map(path.resolve().is_relative_to, allowed)):
                    raise FleetError(
                        f"external data {location} lies outside the folder of {onnx}. Save it beside the ONNX."
                    )
                if not path.is_file():
                    raise FleetError(f"external data {location} is missing. Put it beside {onnx}, under that name.")
                found[location] = self.add(path)
                if path.stat().st_size < length:
                    raise FleetError(f"external data {path} is truncated: it needs {length} bytes. Copy it again.")
        mistakes.raise_any()
        return found


def _reader() -> Any:
    from .._onnx import graph

    return graph


def _is_an_engine(path: Path) -> FleetError:
    return FleetError(
        f"{path} is a TensorRT engine, which works only on the TensorRT build and GPU that made it, "
        "so none is ever copied. Give the ONNX that it was built from."
    )
