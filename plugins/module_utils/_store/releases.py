# GNU General Public License v3.0+ (see COPYING)
"""Releases: sets of engines and their companions, which go live together."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any, Mapping

from .._contract.codec import Record
from .._contract.engine import EngineRecord
from .._contract.order import Model
from .._contract.release import Release
from .._engines.key import build_digest
from .._system.digests import DigestCache, digest_file
from .._system.files import entries, make_directory, read_blocks, remove, rename, sync, write_file, write_json
from .layout import Store
from .spare import FileWithSpare

_MANIFEST = "manifest.json"


class Manifest(Record):
    previous: str | None
    engines: dict[str, EngineRecord]


def _read_recipes(content: Mapping[str, Any]) -> dict[str, Model]:
    return {
        name: Model.from_json(recipe)
        for name, recipe in content.items()
        if isinstance(recipe, dict) and "onnx" in recipe
    }


def release_names(store: Store) -> list[str]:
    """The oldest comes first. Whatever else lies among the releases is not ours."""
    return [path.name for path in entries(store.releases) if path.name.isdecimal() and path.is_dir()]


class StoredRelease:
    """A name of None stands for no release: it has no engines."""

    def __init__(self, store: Store, name: str | None) -> None:
        self.name = name
        self.directory = store.releases / (name or "none")
        self._store = store
        self._manifest_file = store.with_spare(self.directory / _MANIFEST, Manifest.from_json)
        self._manifest = self._manifest_file.content or self._salvage()

    @functools.cached_property
    def _recipes_file(self) -> FileWithSpare[dict[str, Model]]:
        return self._store.with_spare(self.directory / "recipes.json", _read_recipes, 0o600)

    @property
    def engines(self) -> dict[str, EngineRecord]:
        return self._manifest.engines

    @property
    def previous(self) -> str | None:
        return self._manifest.previous

    @property
    def versions(self) -> dict[str, str]:
        return {name: record.version for name, record in self.engines.items()}

    def pinned(self) -> Release:
        models = {name: record.pinned() for name, record in self.engines.items()}
        built_with = [record.parts["version"] for record in self.engines.values() if "version" in record.parts]
        return Release(models, tensorrt=min(built_with, default=""))

    def file(self, name: str, companion: str | None = None) -> Path:
        return self.directory / (f"{name}.files/{companion}" if companion else f"{name}.engine")

    def digest(self, name: str, companion: str | None = None) -> str:
        return self.engines[name].files[companion] if companion else self.engines[name].sha256

    def is_intact(self, name: str, companion: str | None, digests: DigestCache) -> bool:
        path = self.file(name, companion)
        return path.is_file() and digests.digest(path) == self.digest(name, companion)

    def damage(self, name: str, digests: DigestCache) -> str | None:
        if not self.file(name).is_file():
            return "the engine file is missing"
        return None if self.is_intact(name, None, digests) else "the engine file is damaged or was overwritten"

    def recipes(self) -> dict[str, Model]:
        """The models as they were declared, from which the device can build again by itself."""
        return self._recipes_file.content or {}

    def _salvage(self) -> Manifest:
        """With no manifest to read, the files tell what the release contains."""
        engines = {}
        for path in sorted(self.directory.glob("*.engine")):
            recipe = self.recipes().get(path.stem, Model(path.stem, ""))
            engines[path.stem] = EngineRecord(
                sha256=digest_file(path),
                size=path.stat().st_size,
                key="",
                parts={},
                declaration=build_digest(recipe),
                onnx_sha256=recipe.onnx,
                precision=recipe.settings.precision,
                built_with=recipe.settings,
                fallback=None,
                degraded=False,
                command=[],
                job=0,
                warnings=[],
                publish=recipe.publish,
                label=recipe.label,
                files={companion.name: digest_file(companion) for companion in entries(path.with_suffix(".files"))},
            )
        earlier = [name for name in release_names(self._store) if name < (self.name or "")]
        return Manifest(max(earlier, default=None), engines)

    @property
    def has_manifest(self) -> bool:
        return self._manifest_file.content is not None

    def damaged_records(self) -> list[Path]:
        manifest_is_lost = bool(self.engines) and not self.has_manifest
        damaged = []
        if manifest_is_lost or self._manifest_file.is_damaged:
            damaged.append(self._manifest_file.path)
        if self._recipes_file.is_damaged:
            damaged.append(self._recipes_file.path)
        return damaged

    def mend(self) -> None:
        if self.engines or self.directory.is_dir():
            make_directory(self.directory)
            self._recipes_file.mend({})
            self._manifest_file.mend(self._manifest)

    def describe(self, records: Mapping[str, EngineRecord], recipes: Mapping[str, Model]) -> None:
        stored = {name: model.without_credentials() for name, model in recipes.items()}
        if stored != self.recipes():
            self._recipes_file.write(stored)
        if records != self.engines:
            self._manifest = self._manifest.replace(engines=dict(records))
            self._manifest_file.write(self._manifest)


def create_release(
    store: Store, name: str, manifest: Manifest, files: Mapping[tuple[str, str | None], Path]
) -> StoredRelease:
    """The release arrives whole, by one rename. ``files`` are by model and companion."""
    remove(store.unfinished)
    directory = make_directory(store.unfinished)
    for (model, companion), source in files.items():
        if companion:
            write_file(make_directory(directory / f"{model}.files") / companion, read_blocks(source))
        else:
            os.link(source, directory / f"{model}.engine")
    write_json(directory / _MANIFEST, manifest.to_json())
    rename(directory, store.releases / name)
    return StoredRelease(store, name)


def delete_release(store: Store, name: str) -> None:
    """The release leaves whole, so that half a release is never taken for a damaged one."""
    remove(store.unfinished)
    os.replace(store.releases / name, store.unfinished)
    sync(store.releases)
    for path in (store.unfinished, *store.spares.glob(f"releases-{name}-*.json")):
        remove(path)


def point_current(store: Store, name: str | None) -> None:
    """The link is relative, so that it works wherever a container mounts the store."""
    if name is None:
        store.current.unlink(missing_ok=True)
        sync(store.root)
        return
    link = store.root / ".current.tmp"
    link.unlink(missing_ok=True)
    link.symlink_to(Path(store.releases.name) / name)
    rename(link, store.current)
