# GNU General Public License v3.0+ (see COPYING)
"""Put engines and their companions together as a release."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Mapping, NamedTuple

from .._contract.engine import EngineRecord, WithHeader
from .._contract.order import Model
from .._store.releases import StoredRelease
from .._system.digests import digest_file
from .._system.files import make_directory, read_blocks, write_file
from .._tensorrt.header import framed
from .context import Context


class Engine(NamedTuple):
    path: Path
    record: EngineRecord
    recipe: Model | None = None

    @classmethod
    def of(cls, release: StoredRelease, name: str) -> Engine:
        return cls(release.file(name), release.engines[name], release.recipes().get(name))

    def _with_header(self, model: Model) -> WithHeader | None:
        known, core = self.record.with_header, self.record.built_with.dla_core
        metadata = json.dumps({**model.metadata, **({} if core is None else {"dla": core})})
        if not model.metadata or (known and known.metadata == metadata):
            return known
        return WithHeader(metadata, digest_file(self.path, framed(metadata)))

    def declared_as(self, model: Model) -> Engine:
        if model.is_unprepared and self.recipe:  # or it could not build it again by itself
            model = model.prepared_as(self.recipe)
        record = self.record.replace(label=model.label, files=model.companion_digests, publish=model.publish)
        return Engine(self.path, record.replace(with_header=self._with_header(model)), model.without_samples())


def companion_source(context: Context, digest: str) -> Path:
    """As it was sent, or else from any release that has it whole."""
    for release in [] if context.blobs.has(digest) else context.contents.all_releases():
        for name, record in release.engines.items():
            for file, each in record.files.items():
                if each == digest and release.is_intact(name, file, context.digests):
                    return release.file(name, file)
    return context.blobs.require(digest)


def restore_companions(context: Context, release: StoredRelease) -> None:
    for name, record in release.engines.items():
        for file, digest in record.files.items():
            if not release.is_intact(name, file, context.digests):
                source, target = companion_source(context, digest), release.file(name, file)
                write_file(make_directory(target.parent) / target.name, read_blocks(source))


def _holds(context: Context, release: StoredRelease, engines: Mapping[str, Engine]) -> bool:
    def is_same(name: str, engine: Engine) -> bool:
        record = release.engines[name]
        is_whole = engine.path == release.file(name) or release.is_intact(name, None, context.digests)
        return (record.sha256, record.files) == (engine.record.sha256, engine.record.files) and is_whole

    return release.engines.keys() == engines.keys() and all(is_same(*each) for each in engines.items())


def release_with(context: Context, engines: Mapping[str, Engine]) -> StoredRelease:
    """One that has these very files already, or else a new one. The same files are never kept twice."""
    contents = context.contents
    for release in (contents.live, *contents.kept, *filter(lambda each: each.name, [contents.staged])):
        if _holds(context, release, engines):
            restore_companions(context, release)
            return release
    files: dict[tuple[str, str | None], Path] = {}
    for name, engine in engines.items():
        files.update({(name, None): engine.path} if engine.path.is_file() else {})
        files.update({(name, file): companion_source(context, each) for file, each in engine.record.files.items()})
    return contents.create({name: engine.record for name, engine in engines.items()}, files)


def describe_release(release: StoredRelease, engines: Mapping[str, Engine]) -> None:
    recipes = {name: engine.recipe for name, engine in engines.items() if engine.recipe}
    release.describe({name: engine.record for name, engine in engines.items()}, recipes)
