# GNU General Public License v3.0+ (see COPYING)
"""Releases: sets of engines that go live together, by one rename."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Mapping

from .._contract.codec import encode
from .._contract.engine import EngineRecord
from .._contract.job import Model
from .._errors import FleetError
from .._system.digests import DigestCache
from .._system.files import entries, make_directory, read_json, remove, rename, sync, write_json
from .layout import Store
from .state import DeviceState

_MANIFEST = "manifest.json"
_RECIPES = "recipes.json"


class Release:
    """A name of None stands for no release: it has no engines."""

    def __init__(self, store: Store, name: str | None) -> None:
        self.name = name
        self.directory = store.releases / (name or "none")
        self._manifest = manifest = self._read(_MANIFEST)
        self.engines = {name: EngineRecord.from_json(each) for name, each in manifest.get("engines", {}).items()}
        self.previous: str | None = manifest.get("previous")

    def _read(self, file_name: str) -> dict[str, Any]:
        # With its manifest damaged, a release proves nothing of its engines, and they are built again.
        with contextlib.suppress(FleetError):
            return read_json(self.directory / file_name)
        return {}

    def engine(self, name: str) -> Path:
        return self.directory / f"{name}.engine"

    def recipes(self) -> dict[str, Model]:
        """The models as they were declared, from which the device can build again by itself."""
        found = self._read(_RECIPES).items()
        return {name: Model.from_json(each) for name, each in found if isinstance(each, dict) and "onnx" in each}

    def damage(self, name: str, digests: DigestCache) -> str | None:
        if not self.engine(name).is_file():
            return "the engine file is missing"
        intact = digests.digest(self.engine(name)) == self.engines[name].sha256
        return None if intact else "the engine file is damaged or was overwritten"

    def describe(self, records: Mapping[str, EngineRecord], recipes: Mapping[str, Model]) -> None:
        self.engines = dict(records)
        stored = {name: model.replace(url=None, url_headers={}).to_json() for name, model in recipes.items()}
        write_json(self.directory / _RECIPES, stored, 0o600)
        write_json(
            self.directory / _MANIFEST, {**self._manifest, "previous": self.previous, "engines": encode(self.engines)}
        )


def live_release(store: Store) -> Release:
    return Release(store, Path(os.readlink(store.current)).name if store.current.is_symlink() else None)


def create_release(
    store: Store,
    state: DeviceState,
    files: Mapping[str, Path],
    records: Mapping[str, EngineRecord],
    recipes: Mapping[str, Model],
) -> Release:
    """Nothing points at the new release yet, so a crash leaves only a directory to prune."""
    live = live_release(store)
    release = Release(store, state.new_release_name(live.name))
    make_directory(release.directory)
    for name, source in files.items():
        os.link(source, release.engine(name))
    release.previous = live.name
    release.describe(records, recipes)
    return release


def point_current(store: Store, name: str | None) -> None:
    """The link is relative, so that it holds wherever a container mounts the store."""
    if name is None:
        store.current.unlink(missing_ok=True)
        sync(store.root)
        return
    link = store.root / ".current.tmp"
    link.unlink(missing_ok=True)
    link.symlink_to(Path(store.releases.name) / name)
    rename(link, store.current)


def prune_releases(store: Store, keep: int) -> list[Release]:
    kept = [live_release(store)]
    while len(kept) < keep and kept[-1].previous:
        kept.append(Release(store, kept[-1].previous))
    for path in entries(store.releases):
        if path.name not in [release.name for release in kept]:
            remove(path / _MANIFEST)  # first, so that half a release is never taken for a whole one
            remove(path)
    return kept
