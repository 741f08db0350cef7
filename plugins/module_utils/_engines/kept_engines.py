# GNU General Public License v3.0+ (see COPYING)
"""Why a device cannot give a model of an order's release from its own store."""

from __future__ import annotations

from typing import Any

from .._contract.order import Action
from .._contract.release import PinnedModel
from .._errors import Cause, FleetError
from .claims import claims_in_force
from .judgement import StoreJudgement


def _lack(device: StoreJudgement[Any], name: str, wanted: PinnedModel) -> FleetError:
    is_rollback = device.order.action == Action.ROLLBACK
    cure = "A rollback builds nothing. Run rebuild_engines to build it." if is_rollback else "Declare it again."
    if kept := device.keeping(name, wanted):
        why = "; ".join(device.judge_alone(kept[0], name).reasons)
        told = f"Version {wanted.version} cannot run: {name} is invalid ({why}). {cure}"
        return FleetError(told, Cause.INVALID_RELEASE)
    versions = dict.fromkeys(release.engines[name].version for release in device.kept if name in release.engines)
    told = f"{name} {wanted.version} is not kept on this device (it has {', '.join(versions) or 'none'}). {cure}"
    return FleetError(told, Cause.NO_PREVIOUS_RELEASE)


def require_kept(device: StoreJudgement[Any]) -> None:
    records = {}
    for name, wanted in device.order.release.models.items() if device.order.release else ():
        verdict = device.verdicts[name]
        if verdict.model:
            continue
        if name in device.uses_builder():
            raise _lack(device, name, wanted)
        records[name] = device.source(verdict).engines[name]

    for claim in claims_in_force(device.claims, records).values():
        if claim.placement.has_header and not records[claim.model].with_header:
            raise FleetError(
                f"{claim.path} needs Ultralytics' header, and {claim.model} {records[claim.model].version} is kept "
                "without one. Declare that version and run rebuild_engines: it switches with no build.",
                Cause.PUBLISH,
            )
