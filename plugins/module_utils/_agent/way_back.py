# GNU General Public License v3.0+ (see COPYING)
"""The kept releases from which a rollback takes its models."""

from __future__ import annotations

from .._contract.engine import EngineRecord
from .._contract.history import ModelVersion
from .._contract.survey import EngineState
from .._errors import Cause, FleetError
from .._store.releases import Release
from .inspection import Inspection


def _is(record: EngineRecord, target: ModelVersion, live: EngineRecord | None) -> bool:
    found = record.as_version()
    if not target.identity:
        return target.version == found.version or (
            len(target.version) > 5 and record.onnx_sha256.startswith(target.version)
        )
    # If only the engine was made anew, only the engine before it will do.
    is_rebuild = live and live.as_version().identity == target.identity
    return found.engine == target.engine if is_rebuild else found.identity == target.identity


def _source(device: Inspection, name: str, target: ModelVersion) -> Release:
    kept = [release for release in device.holdings.kept if name in release.engines]
    matching = [each for each in kept if _is(each.engines[name], target, device.live.engines.get(name))]
    if not matching:
        versions = ", ".join(dict.fromkeys(release.versions[name] for release in kept)) or "none"
        raise FleetError(
            f"{name} {target.version} is not kept on this device (it has {versions}). "
            "Choose another with --to, or declare it again and run rebuild_engines.",
            Cause.NO_PREVIOUS_RELEASE,
        )
    for release in matching:
        if release is device.live or (verdict := device.judge_alone(release, name)).state != EngineState.INVALID:
            return release
    raise FleetError(
        f"Version {target.version} cannot run: {name} is invalid ({'; '.join(verdict.reasons)}). A rollback builds "
        "nothing and changes no package. Declare what you want, and run rebuild_engines or upgrade_tensorrt.",
        Cause.INVALID_RELEASE,
    )


def way_back(device: Inspection) -> dict[str, Release] | None:
    """The release that each model is to come from. None if the job's targets are live already."""
    job, live = device.job, device.live
    sources = {name: live for name in live.engines if name not in job.targets}
    sources.update({name: _source(device, name, target) for name, target in job.targets.items() if target})
    if sources == dict.fromkeys(live.engines, live):
        return None
    if job.seen != live.name:
        raise FleetError(
            "Another release has gone live since this rollback was planned, so nothing was undone. "
            "Look at `edgefleet history`, then run it again if you still want it.",
            Cause.CHANGED_MEANWHILE,
        )
    if not sources:
        raise FleetError("There is no earlier release to go back to.", Cause.NO_PREVIOUS_RELEASE)
    return sources
