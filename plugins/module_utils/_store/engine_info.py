# GNU General Public License v3.0+ (see COPYING)
"""What is known of an engine file, ours or not."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._engines.job import Job
from .._engines.staleness import judge_alone
from .._errors import FleetError
from .._system.digests import DigestCache
from .._system.files import entries
from .._tensorrt.header import read_header
from .._tensorrt.probe import can_load
from .inspection import Inspection
from .layout import Store
from .releases import Release, public_record


def _ours(seen: Inspection, release: Release, name: str) -> dict[str, Any]:
    record = release.engines[name]
    verdict = judge_alone(name, record, None, seen.platform)
    origin = {part: record["parts"].get(part) for part in seen.platform._fields}
    return {
        **public_record(record),
        "managed": True,
        "name": name,
        "origin": {**origin, "onnx_sha256": record["onnx_sha256"], "release": release.name},
        "loadable": False if verdict.state == "invalid" else record["verified"] or None,
        "reasons": verdict.reasons,
    }


def _foreign(seen: Inspection, path: Path, metadata_bytes: int) -> dict[str, Any]:
    if metadata_bytes:
        reason = f"{metadata_bytes} bytes of an exporter's metadata come first: TensorRT itself cannot load this"
        return {"managed": False, "loadable": False, "reasons": [reason]}
    if not seen.installation:
        return {"managed": False, "loadable": False, "reasons": ["TensorRT is not installed"]}
    loadable, report = can_load(seen.installation, path)
    reasons = [*report.errors, report.advice] if report else [] if loadable else ["there is no GPU to try it on"]
    return {"managed": False, "loadable": loadable, "reasons": reasons}


def describe(seen: Inspection, path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FleetError(f"There is no engine file {path}.", "no_such_engine")
    header, sha256 = read_header(path), seen.digests.digest(path)
    found = {"path": str(path), "sha256": sha256, "size": path.stat().st_size, "header": header and header._asdict()}
    for release in (seen.live, *(Release(seen.store, each.name) for each in entries(seen.store.releases))):
        for name, record in release.engines.items():
            if record["sha256"] == sha256:
                return {**_ours(seen, release, name), **found}
    return {**_foreign(seen, path, header.metadata_bytes if header else 0), **found}


def engine_info(store: Store, job: Job, *, name: str | None, path: str | None) -> list[dict[str, Any]]:
    store.require_readable()
    seen = Inspection(store, job, DigestCache(store.digests))
    if path:
        return [describe(seen, Path(path))]
    if name and name not in seen.live.engines:
        raise FleetError(
            f"No engine {name} is live. There are: {', '.join(seen.live.engines) or 'none'}.", "no_such_engine"
        )
    return [describe(seen, store.current / f"{each}.engine") for each in ([name] if name else seen.live.engines)]
