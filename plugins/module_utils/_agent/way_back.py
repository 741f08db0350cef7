# GNU General Public License v3.0+ (see COPYING)
"""The kept releases from which a rollback takes its models."""

from __future__ import annotations

from .._contract.engine import EngineRecord
from .._contract.history import ModelVersion, Reason
from .._contract.survey import EngineState
from .._engines.claims import standing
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


def _after_an_upgrade(device: Inspection, matching: list[Release], name: str) -> FleetError:
    earlier = next((each.engines[name].parts.get("version") for each in matching), None)
    return FleetError(
        f"The newest change was of TensorRT, to {device.platform.version}, and the earlier engine of {name} is invalid "
        f"there. A rollback changes no package. To go back, set tensorrt_version to {earlier or 'the earlier one'} "
        "and run upgrade_tensorrt.",
        Cause.INVALID_RELEASE,
    )


def _source(device: Inspection, name: str, target: ModelVersion) -> Release:
    kept, live = [each for each in device.holdings.kept if name in each.engines], device.live.engines.get(name)
    matching = [each for each in kept if _is(each.engines[name], target, live)]
    for release in matching:
        if release is device.live or (verdict := device.judge_alone(release, name)).state != EngineState.INVALID:
            return release
    is_upgraded = any(each.engines[name].parts.get("version") != device.platform.version for each in matching) or (
        not matching and [each.reason for each in device.state.history[-1:]] == [Reason.UPGRADE]
    )
    if is_upgraded and live and live.as_version().identity == target.identity:
        raise _after_an_upgrade(device, matching, name)
    if not matching:
        versions = ", ".join(dict.fromkeys(release.versions[name] for release in kept)) or "none"
        raise FleetError(
            f"{name} {target.version} is not kept on this device (it has {versions}). "
            "Choose another with --to, or declare it again and run rebuild_engines.",
            Cause.NO_PREVIOUS_RELEASE,
        )
    raise FleetError(
        f"Version {target.version} cannot run: {name} is invalid ({'; '.join(verdict.reasons)}). A rollback builds "
        "nothing. Declare that version, and run rebuild_engines to build it again.",
        Cause.INVALID_RELEASE,
    )


def _require_headers(device: Inspection, sources: dict[str, Release]) -> None:
    records = {name: release.engines[name] for name, release in sources.items()}
    for claim in standing(device.state.claims, records).values():
        if claim.placement.has_header and not records[claim.model].with_header:
            raise FleetError(
                f"{claim.path} needs Ultralytics' header, and {claim.model} {records[claim.model].version} is kept "
                "without one. Declare that version and run rebuild_engines: it switches with no build.",
                Cause.PUBLISH,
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
    _require_headers(device, sources)
    return sources
