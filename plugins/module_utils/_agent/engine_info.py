# GNU General Public License v3.0+ (see COPYING)
"""What is known of an engine file, ours or not."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._builders.choice import builder_of
from .._contract.order import Order
from .._contract.report import EngineState
from .._engines.staleness import judge_alone
from .._errors import Cause, FleetError
from .._store.contents import StoreContents
from .._store.layout import Store
from .._store.releases import StoredRelease
from .._system.digests import DigestCache
from .._tensorrt.header import read_header, read_metadata
from .inspection import Inspection


def _ours(device: Inspection, release: StoredRelease, name: str) -> dict[str, Any]:
    record = release.engines[name]
    verdict = judge_alone(name, record, None, device.platform)
    origin = {part: record.parts.get(part) for part in device.platform._fields}
    return {
        **record.to_facts(),
        "managed": True,
        "name": name,
        "origin": {**origin, "onnx_sha256": record.onnx_sha256, "release": release.name},
        "loadable": False if verdict.state == EngineState.INVALID else record.verified or None,
        "reasons": verdict.reasons,
    }


def _foreign(device: Inspection, path: Path, metadata_bytes: int) -> dict[str, Any]:
    if metadata_bytes:
        reason = f"{metadata_bytes} bytes of an exporter's metadata come first: TensorRT itself cannot load this"
        return {"managed": False, "loadable": False, "reasons": [reason]}
    if not device.installation:
        return {"managed": False, "loadable": False, "reasons": ["TensorRT is not installed"]}
    loadable, report = builder_of(device.installation).can_load(path)
    reasons = [*report.errors, report.advice] if report else [] if loadable else ["there is no GPU to try it on"]
    return {"managed": False, "loadable": loadable, "reasons": reasons}


def describe(device: Inspection, path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FleetError(f"There is no engine file {path}.", Cause.NO_SUCH_ENGINE)
    header, sha256 = read_header(path), device.digests.digest(path)
    found = {"path": str(path), "sha256": sha256, "size": path.stat().st_size, "header": header and header._asdict()}
    found.update(metadata=read_metadata(path, header))
    for release in device.contents.all_releases():
        for name, record in release.engines.items():
            if sha256 in record.engine_digests:
                return {**_ours(device, release, name), **found}
    return {**_foreign(device, path, header.metadata_bytes if header else 0), **found}


def engine_info(store: Store, order: Order, *, name: str | None, path: str | None) -> list[dict[str, Any]]:
    store.require_readable()
    device = Inspection(store, order, DigestCache(store.digests), StoreContents(store))
    if path:
        return [describe(device, Path(path))]
    if name and name not in device.live.engines:
        raise FleetError(
            f"No engine {name} is live. There are: {', '.join(device.live.engines) or 'none'}.", Cause.NO_SUCH_ENGINE
        )
    return [describe(device, store.current / f"{each}.engine") for each in ([name] if name else device.live.engines)]
