# GNU General Public License v3.0+ (see COPYING)
"""Which files a device gets as deltas, and from what. The cache keeps what was shipped, for the project may not."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...module_utils._contract.codec import Record, digest_value, encode
from ...module_utils._contract.order import Conversion, Delta, Model
from ...module_utils._contract.report import Report
from ...module_utils._errors import FleetError
from ...module_utils._system.files import MIB
from .._declaration.sources import Sources
from .._waiting import telling
from .layout import spans_of

if TYPE_CHECKING:
    from .encoding import File

_LEAST_BYTES = 16384
_VERSIONS_KEPT = 5
_MOST_SHARE = 0.9  # of the file. A delta that saves less is not worth its work
_MOST_SHARE_OF_A_DOWNLOAD = 0.5  # since the delta comes over the controller's link, which the url was to spare
# Changed bytes that are encoded and decoded in a second, and how many must have changed for that time to matter.
_PATCH_RATE = 50e6
_NOTICEABLE_BYTES = 32 * MIB


class Shipped(Record):
    """One file of a model."""

    digest: str
    role: str  # files of one role are versions of each other
    name: str = ""  # among several of that role
    onnx: str | None = None  # the graph that tells where its tensors lie
    version: str = ""  # the digest of the declared ONNX with its data


def _of_graph(role: str, graph: Conversion) -> Iterator[Shipped]:
    yield Shipped(graph.onnx, role, onnx=graph.onnx)
    for location, digest in graph.external_data.items():
        yield Shipped(digest, f"data of {role}", location, graph.onnx)


def _files_of(model: Model) -> list[Shipped]:
    files = list(_of_graph("onnx", Conversion(model.onnx, model.external_data)))
    for conversion in model.converted.values():
        files += _of_graph("conversion", conversion)
    derived = {"renamed": model.renamed_onnx, "int8": model.int8.onnx if model.int8 else None}
    files += [Shipped(digest, role, onnx=digest) for role, digest in derived.items() if digest]
    files += [Shipped(companion.sha256, f"file {companion.name}") for companion in model.companions]
    for name, output in model.reference.outputs.items():
        files.append(Shipped(output.file, f"output {name}"))
        files += [Shipped(output.tolerances, f"tolerances {name}")] if output.tolerances else []
    version = digest_value([model.onnx, model.external_data])
    return [file.replace(version=version) for file in files]


def _owner(model: Model) -> list[str]:
    return ["shipped", model.name]


def remember(models: Iterable[Model], sources: Sources) -> None:
    """Once they are on their way. It costs a copy in the cache, unless the release log has had one made."""
    cache = sources.cache
    for model in models:
        with contextlib.suppress(FleetError, OSError), cache.lock(_owner(model)):
            earlier = list(map(Shipped.from_json, cache.notes(_owner(model))))
            at_hand = [file for file in _files_of(model) if sources.is_at_hand(file.digest) and file not in earlier]
            paths = {file.digest: sources.path(file.digest) for file in at_hand}
            new = [file for file in at_hand if paths[file.digest].stat().st_size >= _LEAST_BYTES]
            if not new:
                continue
            versions = list(dict.fromkeys(file.version for file in (*new, *earlier)))[:_VERSIONS_KEPT]
            kept = [file for file in (*new, *earlier) if file.version in versions]
            digests = {digest for file in kept for digest in (file.digest, file.onnx) if digest}
            cache.keep(
                _owner(model), {digest: paths.get(digest, cache.files / digest) for digest in digests}, encode(kept)
            )


class Choice(NamedTuple):
    deltas: dict[str, Delta]
    least_rate: float  # a file goes whole only since the link is taken to be faster than this. 0 if none does


class Chooser:
    def __init__(self, sources: Sources, report: Report) -> None:
        self._sources = sources
        self._cache = sources.cache
        self._report = report

    def _candidates(self, model: Model) -> list[Shipped]:
        """The newest first. What another controller has shipped is known only by the device's word."""
        pins = [release.models[model.name].onnx for release in self._report.releases if model.name in release.models]
        held = [digest for pin in pins for digest in self._report.files if pin and digest.startswith(pin)]
        shipped = map(Shipped.from_json, self._cache.notes(_owner(model)))
        return [*shipped, *(Shipped(digest, "onnx", onnx=digest) for digest in held if digest.isalnum())]

    def _is_on_both_sides(self, file: Shipped) -> bool:
        if not all(self._cache.has(digest) for digest in (file.digest, file.onnx) if digest):
            return False
        return self._report.files.get(file.digest) == (self._cache.files / file.digest).stat().st_size

    def _base(self, file: Shipped, size: int, candidates: Iterable[Shipped]) -> Shipped | None:
        alike = [other for other in candidates if other.role == file.role and other.digest in self._report.files]
        alike.sort(key=lambda other: (other.name != file.name, self._report.files[other.digest] != size))
        return next(filter(self._is_on_both_sides, alike), None)

    @contextlib.contextmanager
    def _opened(self, base: Shipped, file: Shipped) -> Iterator[tuple[File, File]]:
        from .encoding import File  # numpy is slow to load

        def side(shipped: Shipped, held: contextlib.ExitStack) -> File:
            path, onnx = self._sources.path(shipped.digest), self._sources.path(shipped.onnx) if shipped.onnx else None
            return File(held.enter_context(path.open("rb")), spans_of(path, onnx, shipped.name or None))

        with contextlib.ExitStack() as held:
            yield side(base, held), side(file, held)
        self._sources.require_unchanged(file.digest)

    def _estimate(self, base: Shipped, file: Shipped) -> tuple[int, int]:
        def compute() -> tuple[int, int]:
            from .encoding import estimate

            with self._opened(base, file) as sides:
                return estimate(*sides)

        expected, changed = self._cache.once("estimate-1", [base.digest, file.digest], compute)
        return expected, changed

    def _delta(self, model: Model, base: Shipped, file: Shipped) -> Delta:
        def compute() -> str:
            from .encoding import encode

            told = telling(self._sources.tell, model.name, "on the controller, making a delta")
            with told, self._opened(base, file) as sides:
                return self._cache.add_bytes(encode(*sides))

        digest = self._cache.once("delta-1", [base.digest, file.digest], compute)
        return Delta(base.digest, digest, (self._cache.files / digest).stat().st_size)

    def _left_of(self, digest: str, size: int) -> int:
        return size - self._report.files.get(digest, 0)

    def choose(self, models: Iterable[Model], files: Mapping[str, Path], downloads: Mapping[str, Path]) -> Choice:
        """Of the ``files`` that would be sent, and those that would be downloaded."""
        deltas, least_rate, paths = {}, 0.0, {**downloads, **files}
        for model in models:
            candidates = self._candidates(model)
            for file in (file for file in _files_of(model) if file.digest in paths):
                size = paths[file.digest].stat().st_size
                left = self._left_of(file.digest, size)
                if left < _LEAST_BYTES or (base := self._base(file, size, candidates)) is None:
                    continue
                most = left * (_MOST_SHARE if file.digest in files else _MOST_SHARE_OF_A_DOWNLOAD)
                expected, changed = self._estimate(base, file)
                if expected > most:
                    continue
                break_even = (left - expected) / max(1, changed) * _PATCH_RATE
                if changed > _NOTICEABLE_BYTES and (self._report.link_rate or 0) > break_even:
                    least_rate = max(least_rate, break_even if file.digest in files else 0)
                    continue
                delta = self._delta(model, base, file)
                if self._left_of(delta.file, delta.size) <= most:
                    deltas[file.digest] = delta
        return Choice(deltas, least_rate)
