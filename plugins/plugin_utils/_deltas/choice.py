# GNU General Public License v3.0+ (see COPYING)
"""Which files a device gets as deltas, and from what. The cache keeps what was shipped, for the project may not."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
_MOST_SHARE_OF_A_DOWNLOAD = 0.5  # since the delta comes over the controller's link, which the url was to relieve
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

    @property
    def needed_digests(self) -> list[str]:
        """The files that the controller must have, to make a delta from this one."""
        return [digest for digest in (self.digest, self.onnx) if digest]


def _of_graph(role: str, graph: Conversion) -> Iterator[Shipped]:
    yield Shipped(graph.onnx, role, onnx=graph.onnx)
    for location, digest in graph.external_data.items():
        yield Shipped(digest, f"data of {role}", location, graph.onnx)


def _files_of(model: Model) -> list[Shipped]:
    files = list(_of_graph("onnx", Conversion(model.onnx, model.external_data)))
    for conversion in model.converted.values():
        files += _of_graph("conversion", conversion)
    if model.renamed_onnx:
        files.append(Shipped(model.renamed_onnx, "renamed", onnx=model.renamed_onnx))
    if model.int8 and model.int8.onnx:
        files.append(Shipped(model.int8.onnx, "int8", onnx=model.int8.onnx))
    files += [Shipped(companion.sha256, f"file {companion.name}") for companion in model.companions]
    for name, output in model.reference.outputs.items():
        files.append(Shipped(output.file, f"output {name}"))
        if output.tolerances:
            files.append(Shipped(output.tolerances, f"tolerances {name}"))
    version = digest_value([model.onnx, model.external_data])
    return [file.replace(version=version) for file in files]


def _owner(model: Model) -> list[str]:
    return ["shipped", model.name]


def _remember_model(model: Model, sources: Sources) -> None:
    cache = sources.cache
    earlier = list(map(Shipped.from_json, cache.notes(_owner(model))))
    at_hand = [file for file in _files_of(model) if sources.is_at_hand(file.digest) and file not in earlier]
    paths = {file.digest: sources.path(file.digest) for file in at_hand}
    new = [file for file in at_hand if paths[file.digest].stat().st_size >= _LEAST_BYTES]
    if not new:
        return
    newest_first = [*new, *earlier]
    versions = list(dict.fromkeys(file.version for file in newest_first))[:_VERSIONS_KEPT]
    kept = [file for file in newest_first if file.version in versions]
    digests = {digest for file in kept for digest in file.needed_digests}
    kept_paths = {digest: paths.get(digest, cache.files / digest) for digest in digests}
    cache.keep(_owner(model), kept_paths, notes=encode(kept))


def remember_shipped(models: Iterable[Model], sources: Sources) -> None:
    """Keep the files that are on their way, as bases for later deltas.

    It costs a copy in the cache, unless the release log has had one made.
    """
    for model in models:
        with contextlib.suppress(FleetError, OSError), sources.cache.lock(_owner(model)):
            _remember_model(model, sources)


class Choice(NamedTuple):
    deltas: dict[str, Delta]
    least_rate: float  # a file goes whole only since the link is taken to be faster than this. 0 if none does


class _Unlikeness(NamedTuple):
    """The rank of a possible base: the lowest is tried first."""

    has_another_name: bool
    has_another_size: bool


class _Estimate(NamedTuple):
    delta_bytes: int
    changed_bytes: int


class Chooser:
    def __init__(self, sources: Sources, report: Report) -> None:
        self._sources = sources
        self._cache = sources.cache
        self._report = report

    def _candidates(self, model: Model) -> list[Shipped]:
        """The possible bases, the newest first. What another controller has shipped is known only from the report."""
        pins = [release.models[model.name].onnx for release in self._report.releases if model.name in release.models]
        on_device = [digest for pin in pins for digest in self._report.files if pin and digest.startswith(pin)]
        shipped = [Shipped.from_json(note) for note in self._cache.notes(_owner(model))]
        return shipped + [Shipped(digest, "onnx", onnx=digest) for digest in on_device if digest.isalnum()]

    def _is_on_both_sides(self, file: Shipped) -> bool:
        if not all(map(self._cache.has, file.needed_digests)):
            return False
        return self._report.files.get(file.digest) == (self._cache.files / file.digest).stat().st_size

    def _base(self, file: Shipped, size: int, candidates: Iterable[Shipped]) -> Shipped | None:
        def unlikeness(other: Shipped) -> _Unlikeness:
            return _Unlikeness(other.name != file.name, self._report.files[other.digest] != size)

        alike = [other for other in candidates if other.role == file.role and other.digest in self._report.files]
        alike.sort(key=unlikeness)
        return next(filter(self._is_on_both_sides, alike), None)

    @contextlib.contextmanager
    def _opened(self, base: Shipped, file: Shipped) -> Iterator[tuple[File, File]]:
        from .encoding import File  # numpy is slow to load

        def side(shipped: Shipped, open_files: contextlib.ExitStack) -> File:
            path = self._sources.path(shipped.digest)
            onnx = self._sources.path(shipped.onnx) if shipped.onnx else None
            return File(open_files.enter_context(path.open("rb")), spans_of(path, onnx, shipped.name or None))

        with contextlib.ExitStack() as open_files:
            yield side(base, open_files), side(file, open_files)
        self._sources.require_unchanged(file.digest)

    def _estimate(self, base: Shipped, file: Shipped) -> _Estimate:
        def compute() -> tuple[int, int]:
            from .encoding import estimate

            with self._opened(base, file) as sides:
                return estimate(*sides)

        return _Estimate(*self._cache.once("estimate-1", [base.digest, file.digest], compute))

    def _delta(self, model: Model, base: Shipped, file: Shipped) -> Delta:
        def compute() -> str:
            from .encoding import encode

            progress = telling(self._sources.tell, model.name, "on the controller, making a delta")
            with progress, self._opened(base, file) as sides:
                return self._cache.add_bytes(encode(*sides))

        digest = self._cache.once("delta-1", [base.digest, file.digest], compute)
        return Delta(base.digest, digest, (self._cache.files / digest).stat().st_size)

    def _left_of(self, digest: str, size: int) -> int:
        """The bytes of that file that the device still lacks."""
        return size - self._report.files.get(digest, 0)

    def choose(self, models: Iterable[Model], files: Mapping[str, Path], downloads: Mapping[str, Path]) -> Choice:
        """Choose deltas for the ``files`` that would be sent, and for those that the device would download."""
        paths = {**downloads, **files}
        deltas = {}
        least_rate = 0.0
        for model in models:
            candidates = self._candidates(model)
            for file in _files_of(model):
                if file.digest not in paths:
                    continue
                size = paths[file.digest].stat().st_size
                choice = self._choose_for(model, file, size, candidates, is_sent=file.digest in files)
                deltas.update(choice.deltas)
                least_rate = max(least_rate, choice.least_rate)
        return Choice(deltas, least_rate)

    def _choose_for(
        self, model: Model, file: Shipped, size: int, candidates: Sequence[Shipped], *, is_sent: bool
    ) -> Choice:
        whole_file = Choice(deltas={}, least_rate=0)
        left = self._left_of(file.digest, size)
        if left < _LEAST_BYTES:
            return whole_file
        base = self._base(file, size, candidates)
        if base is None:
            return whole_file

        most = left * (_MOST_SHARE if is_sent else _MOST_SHARE_OF_A_DOWNLOAD)
        estimate = self._estimate(base, file)
        if estimate.delta_bytes > most:
            return whole_file
        # On a link of this rate, the bytes that the delta saves take as long as making and applying it.
        break_even = (left - estimate.delta_bytes) / max(1, estimate.changed_bytes) * _PATCH_RATE
        if estimate.changed_bytes > _NOTICEABLE_BYTES and (self._report.link_rate or 0) > break_even:
            return Choice(deltas={}, least_rate=break_even) if is_sent else whole_file

        delta = self._delta(model, base, file)
        if self._left_of(delta.file, delta.size) > most:
            return whole_file
        return Choice(deltas={file.digest: delta}, least_rate=0)
