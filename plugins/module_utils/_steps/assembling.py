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
        known = self.record.with_header
        if not model.metadata:
            return known
        fields = dict(model.metadata)
        if self.record.built_with.dla_core is not None:
            fields["dla"] = self.record.built_with.dla_core
        metadata = json.dumps(fields)
        if known and known.metadata == metadata:
            return known
        return WithHeader(metadata, digest_file(self.path, framed(metadata)))

    def declared_as(self, model: Model) -> Engine:
        if model.is_unprepared and self.recipe:  # or the device could not build the engine again by itself
            model = model.prepared_as(self.recipe)
        record = self.record.replace(label=model.label, files=model.companion_digests, publish=model.publish)
        return Engine(self.path, record.replace(with_header=self._with_header(model)), model.without_samples())


def _intact_companion(context: Context, release: StoredRelease, digest: str) -> Path | None:
    for name, record in release.engines.items():
        for companion, companion_digest in record.files.items():
            if companion_digest == digest and release.is_intact(name, companion, context.digests):
                return release.file(name, companion)
    return None


def companion_source(context: Context, digest: str) -> Path:
    """The file as it was sent, or else its copy in any release that has it whole."""
    if not context.blobs.has(digest):
        for release in context.contents.all_releases():
            if path := _intact_companion(context, release, digest):
                return path
    return context.blobs.require(digest)


def restore_companions(context: Context, release: StoredRelease) -> None:
    for name, record in release.engines.items():
        for companion, digest in record.files.items():
            if not release.is_intact(name, companion, context.digests):
                source = companion_source(context, digest)
                target = release.file(name, companion)
                make_directory(target.parent)
                write_file(target, read_blocks(source))


def _consists_of(context: Context, release: StoredRelease, engines: Mapping[str, Engine]) -> bool:
    def is_same(name: str, engine: Engine) -> bool:
        record = release.engines[name]
        is_whole = engine.path == release.file(name) or release.is_intact(name, None, context.digests)
        return record.sha256 == engine.record.sha256 and record.files == engine.record.files and is_whole

    return release.engines.keys() == engines.keys() and all(is_same(name, engine) for name, engine in engines.items())


def release_with(context: Context, engines: Mapping[str, Engine]) -> StoredRelease:
    """A release that has these very files already, or else a new one. The same files are never kept twice."""
    contents = context.contents
    existing = [contents.live, *contents.kept]
    if contents.staged.name:
        existing.append(contents.staged)
    for release in existing:
        if _consists_of(context, release, engines):
            restore_companions(context, release)
            return release

    files: dict[tuple[str, str | None], Path] = {}
    for name, engine in engines.items():
        if engine.path.is_file():
            files[name, None] = engine.path
        for companion, digest in engine.record.files.items():
            files[name, companion] = companion_source(context, digest)
    return contents.create({name: engine.record for name, engine in engines.items()}, files)


def describe_release(release: StoredRelease, engines: Mapping[str, Engine]) -> None:
    records = {name: engine.record for name, engine in engines.items()}
    recipes = {name: engine.recipe for name, engine in engines.items() if engine.recipe}
    release.describe(records, recipes)
