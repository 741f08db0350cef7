# GNU General Public License v3.0+ (see COPYING)
"""Why a device cannot give a model of an order's release from its own store."""

from __future__ import annotations

from typing import Any

from .._contract.order import Action
from .._contract.release import PinnedModel
from .._errors import Cause, FleetError
from .claims import claims_in_force
from .judgement import StoreJudgement


def _why_lacking(device: StoreJudgement[Any], name: str, wanted: PinnedModel) -> FleetError:
    is_rollback = device.order.action == Action.ROLLBACK
    cure = "A rollback builds nothing. Run rebuild_engines to build it." if is_rollback else "Declare it again."
    if releases := device.releases_with(name, wanted):
        reasons = "; ".join(device.judge_alone(releases[0], name).reasons)
        return FleetError(
            f"Version {wanted.version} cannot run: {name} is invalid ({reasons}). {cure}", Cause.INVALID_RELEASE
        )
    versions = dict.fromkeys(release.engines[name].version for release in device.kept if name in release.engines)
    kept = ", ".join(versions) or "none"
    return FleetError(
        f"{name} {wanted.version} is not kept on this device (it has {kept}). {cure}", Cause.NO_PREVIOUS_RELEASE
    )


def require_kept(device: StoreJudgement[Any]) -> None:
    if not device.order.release:
        return
    records = {}
    for name, wanted in device.order.release.models.items():
        verdict = device.verdicts[name]
        if verdict.model:
            continue
        if name in device.models_needing_builder():
            raise _why_lacking(device, name, wanted)
        records[name] = device.source(verdict).engines[name]

    for claim in claims_in_force(device.claims, records).values():
        if claim.placement.has_header and not records[claim.model].with_header:
            raise FleetError(
                f"{claim.path} needs Ultralytics' header, and {claim.model} {records[claim.model].version} is kept "
                "without one. Declare that version and run rebuild_engines: it switches with no build.",
                Cause.PUBLISH,
            )
