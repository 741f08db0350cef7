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
    loadable: bool | None = True if record.verified else None  # None: it was never tried
    if verdict.state == EngineState.INVALID:
        loadable = False
    return {
        **record.to_facts(),
        "managed": True,
        "name": name,
        "origin": {**origin, "onnx_sha256": record.onnx_sha256, "release": release.name},
        "loadable": loadable,
        "reasons": verdict.reasons,
    }


def _foreign(device: Inspection, path: Path, metadata_bytes: int) -> dict[str, Any]:
    if metadata_bytes:
        reason = f"{metadata_bytes} bytes of an exporter's metadata come first: TensorRT itself cannot load this"
        return {"managed": False, "loadable": False, "reasons": [reason]}
    if not device.installation:
        return {"managed": False, "loadable": False, "reasons": ["TensorRT is not installed"]}
    loadable, report = builder_of(device.installation).can_load(path)
    if report:
        reasons = [*report.errors, report.advice]
    elif loadable:
        reasons = []
    else:
        reasons = ["there is no GPU to try it on"]
    return {"managed": False, "loadable": loadable, "reasons": reasons}


def describe(device: Inspection, path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FleetError(f"There is no engine file {path}.", Cause.NO_SUCH_ENGINE)
    header = read_header(path)
    sha256 = device.digests.digest(path)
    file_facts = {
        "path": str(path),
        "sha256": sha256,
        "size": path.stat().st_size,
        "header": header._asdict() if header else None,
        "metadata": read_metadata(path, header),
    }
    for release in device.contents.all_releases():
        for name, record in release.engines.items():
            if sha256 in record.engine_digests:
                return {**_ours(device, release, name), **file_facts}
    metadata_bytes = header.metadata_bytes if header else 0
    return {**_foreign(device, path, metadata_bytes), **file_facts}


def engine_info(store: Store, order: Order, *, name: str | None, path: str | None) -> list[dict[str, Any]]:
    store.require_readable()
    device = Inspection(store, order, DigestCache(store.digests), StoreContents(store))
    if path:
        return [describe(device, Path(path))]
    if name and name not in device.live.engines:
        live = ", ".join(device.live.engines) or "none"
        raise FleetError(f"No engine {name} is live. There are: {live}.", Cause.NO_SUCH_ENGINE)
    models = [name] if name else list(device.live.engines)
    return [describe(device, store.current / f"{model}.engine") for model in models]
