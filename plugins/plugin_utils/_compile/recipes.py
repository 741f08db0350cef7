# GNU General Public License v3.0+ (see COPYING)
"""How each model of the log was declared, so that a host can still build an earlier release.

A recipe contains no secret, and names each file by its digest, with the place where it was.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...module_utils._contract.codec import Record, digest_value
from ...module_utils._contract.order import Model
from ...module_utils._contract.release import PinnedModel
from ...module_utils._engines.key import pinned
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.web import public_url
from .._declaration.host import Declaration
from .._declaration.remote import MAX_DATA_BYTES, Address
from .._declaration.sources import LoggedOnnx, Pins, Sources
from .._fleet.directory import read_document, write_document
from .._fleet.entries import FORMAT, ID_LENGTH, damaged_error, require_known_format
from .._fleet.log import Log
from .._onnx.findings import Graph

FOLDER = "models"
_NAME = re.compile(rf"{FOLDER}/[0-9a-f]+-\d{{6,}}-(?P<id>[0-9a-f]{{{ID_LENGTH}}})")


class Place(Record):
    path: str  # from the inventory's directory; or its address, without credentials
    size: int
    stamp: str = ""  # as its Address has it


class Recipe(Record):
    model: Model  # its environment has the names alone
    places: dict[str, Place]  # by digest
    graph: Graph | None = None  # of an ONNX that has an address, so that its declaration can be read without it

    @property
    def content(self) -> dict[str, Any]:
        return {"format": FORMAT, **self.to_json()}

    @property
    def id(self) -> str:
        return digest_value(self.content)[:ID_LENGTH]


def decode_recipe(name: str, content: Mapping[str, Any], where: str) -> Recipe:
    require_known_format(content, where)
    with contextlib.suppress(TypeError, AttributeError, ValueError):
        recipe = Recipe.from_json({key: value for key, value in content.items() if key != "format"})
        if (match := _NAME.fullmatch(name)) and match["id"] == recipe.id:
            return recipe
    raise damaged_error(where)


def _files_of(model: Model) -> set[str]:
    check = model.check
    digests = {*model.files(), *check.reference_data.values()}
    digests.update(digest for digest in (check.inputs, check.reference) if digest)
    digests.update(samples.digest for samples in (check.samples, model.quantize) if samples)
    return digests


def _unscored(model: Model) -> Model:
    """The model without the samples that score it. It passed them when it shipped, and its engine needs none."""
    check = model.check.replace(samples=None, reference=None, reference_data={})
    return model.replace(check=check, quantize=model.quantize if model.is_quantized_here else None)


def _recipe(model: Model, sources: Sources, directory: Path) -> Recipe:
    places = {}
    for digest in sorted(_files_of(model)):
        if address := sources.pins.addresses.get(digest):
            places[digest] = Place(address.shown, address.size, address.stamp)
        else:
            path = sources.path(digest)
            size = path.stat().st_size if path.is_file() else 0
            places[digest] = Place(os.path.relpath(path, directory.parent), size)
    without_secrets = model.without_credentials().replace(environment=dict.fromkeys(model.environment, ""))
    graph = sources.graph(model.onnx) if model.onnx in sources.pins.addresses else None
    return Recipe(without_secrets, places, graph)


def _read_recipe(path: Path) -> Recipe:
    return decode_recipe(f"{FOLDER}/{path.stem}", read_document(path), str(path))


def _height_and_id(path: Path) -> str:
    """The part of a recipe's file name after the identity. It sorts by age."""
    return path.name.partition("-")[2]


def _needed(log: Log, hosts: Iterable[str]) -> set[tuple[str, str]]:
    """The models that a host may have to build: down to the release that a rollback would bring back."""
    releases = {}
    for host in hosts:
        newest = len(log.recent(host))
        for position, step in enumerate(log.timeline(host)):
            if not log.is_rejected(host, step):
                releases[step.release.digest] = step.release
                if position >= newest:
                    break
    return {(name, model.identity) for release in releases.values() for name, model in release.models.items()}


class RecipeModel(NamedTuple):
    model: Model
    pins: Pins


class _LoggedRecipe(NamedTuple):
    directory: Path  # of the log that has it
    recipe: Recipe


class Recipes:
    def __init__(self, directories: Sequence[Path]) -> None:
        self._directories = directories

    def _newest(self, name: str, identity: str) -> _LoggedRecipe | None:
        """The newest recipe of the first log that has one. All are read, so that a damaged one is always reported."""
        matching = []
        for directory in self._directories:
            for path in sorted(directory.glob(f"{FOLDER}/{identity}-*.json"), reverse=True):
                recipe = _read_recipe(path)
                if recipe.model.name == name:
                    matching.append(_LoggedRecipe(directory, recipe))
        return matching[0] if matching else None

    def _write(self, model: Model, identity: str, sources: Sources, height: int) -> None:
        for directory in self._directories:
            recipe = _recipe(model, sources, directory)
            if not any(directory.glob(f"{FOLDER}/{identity}-*-{recipe.id}.json")):
                write_document(directory / FOLDER / f"{identity}-{height:06d}-{recipe.id}.json", recipe.content)

    def keep(self, log: Log, declarations: Iterable[Declaration], hosts: Collection[str]) -> None:
        """Write down the declared models that the log needs, and have the cache keep the files of all that it needs."""
        needed = _needed(log, hosts)
        cache = Sources(Pins()).cache
        for declaration in declarations:
            sources = Sources(declaration.pins)
            for model in declaration.order.models:
                identity = pinned(model).identity
                if (model.name, identity) not in needed:
                    continue
                with contextlib.suppress(FleetError):  # a file has changed since; the next run writes that one down
                    self._write(model, identity, sources, log.height)
        cache.keep([str(directory) for directory in self._directories], self._files(needed))

    def _files(self, models: Iterable[tuple[str, str]]) -> dict[str, Path]:
        files = {}
        for name, identity in models:
            if logged := self._newest(name, identity):
                for digest, place in logged.recipe.places.items():
                    files[digest] = logged.directory.parent / place.path
        return files

    def digests_needed(self, log: Log, hosts: Collection[str]) -> set[str]:
        return set(self._files(_needed(log, hosts)))

    def recall(self, onnx: str) -> LoggedOnnx | None:
        paths = [path for directory in self._directories for path in directory.glob(f"{FOLDER}/*.json")]
        for path in sorted(paths, key=_height_and_id, reverse=True):
            recipe = _read_recipe(path)
            if recipe.model.onnx == onnx and recipe.graph:
                addresses = {
                    digest: Address(place.path, size=place.size, stamp=place.stamp)
                    for digest, place in recipe.places.items()
                }
                return LoggedOnnx(recipe.graph, recipe.model.external_data, addresses)
        return None

    def as_declared(self, name: str, wanted: PinnedModel) -> Model | None:
        """The model without its secrets and its files. None if the log has no recipe for it."""
        logged = self._newest(name, wanted.identity)
        return logged.recipe.model if logged else None

    def find(self, name: str, wanted: PinnedModel, today: Model | None) -> RecipeModel:
        """``today`` is the model that is declared under that name. Raises FleetError if something is nowhere."""
        logged = self._newest(name, wanted.identity)
        if logged is None:
            raise _missing(name, wanted, "The release log does not say how it was declared")
        directory, recipe = logged
        secrets = today.environment if today else {}
        model = recipe.model.replace(environment={key: secrets.get(key, "") for key in recipe.model.environment})
        if pinned(model) != wanted:
            raise _missing(name, wanted, "Its environment had other values than today's, and the log keeps no secret")
        sources = Sources(Pins())
        for digest, place in recipe.places.items():
            if path := _locate(sources, digest, place, directory.parent, today):
                sources.pins.digests[str(path)] = digest
            elif digest not in _files_of(_unscored(model)):  # only the score needs the file that is gone
                model = _unscored(model)
            else:
                why = f"{place.path} (sha256 {digest}) is neither in the project nor in the cache"
                raise _missing(name, wanted, why)
        return RecipeModel(model.replace(label=wanted.version if model.label else None), sources.pins)


def _missing(name: str, wanted: PinnedModel, why: str) -> FleetError:
    return FleetError(
        f"It should run {name} {wanted.version}, and cannot be given that. {why}. "
        "Put the file back, or declare a version that it may get.",
        Cause.MISSING_FILE,
    )


def _of_size(directory: Path, size: int) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(directory):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for name in names:
            path = Path(folder, name)
            if path.is_file() and path.stat().st_size == size:
                yield path


def _is_same_server(url: str, other_url: str) -> bool:
    first = urlsplit(url)
    second = urlsplit(other_url)
    return first.scheme == second.scheme and first.netloc == second.netloc


def _locate(sources: Sources, digest: str, place: Place, inventory: Path, today: Model | None) -> Path | None:
    """Look for the file where it was, in the cache, elsewhere in the project, or at its address."""
    former = inventory / place.path
    if sources.digest_at(former) == digest:
        return former
    if sources.cache.has(digest):
        return sources.cache.files / digest
    for directory in dict.fromkeys([former.parent.resolve(), Path.cwd()]):
        for path in _of_size(directory, place.size):
            if sources.cache.digests.digest(path) == digest:
                return path
    if "://" not in place.path:
        return None
    headers = today.url_headers if today and _is_same_server(public_url(today.url or ""), place.path) else {}
    with contextlib.suppress(FleetError):
        return sources.fetch(Address(place.path, headers, MAX_DATA_BYTES), digest)
    return None
