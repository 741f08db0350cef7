# GNU General Public License v3.0+ (see COPYING)
"""The operator's health command, before it is needed."""

from __future__ import annotations

from pathlib import Path

from .._contract.order import Action
from .._errors import Cause, FleetError
from .._system.search_paths import find_program
from .inspection import Inspection


def require_health_command(device: Inspection) -> None:
    """One that cannot start would have a good release rolled back."""
    command = device.order.options.health_command
    may_switch = device.order.action != Action.STAGE and not device.order.goes_back
    if not (command and may_switch and any(verdict.action for verdict in device.verdicts.values())):
        return
    program = command[0]
    comes_with_the_release = device.store.root in Path(program).parents or any(
        program in (claim.path, Path(claim.path).name) for claim in device.claims
    )
    if not (comes_with_the_release or find_program(program)):
        raise FleetError(
            f"trt_engines_health_command starts {program}, which is not on this device or is not executable, so no "
            "release could pass. Install it, or use another. JetPack 5 and 6 have wget and python3, but no curl.",
            Cause.HEALTH_COMMAND,
        )
