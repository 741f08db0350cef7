# GNU General Public License v3.0+ (see COPYING)
"""Ask how the application is: its units, and the operator's health command."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Collection

from .._contract.health import Condition, Health
from .._contract.order import Action, Options
from .._errors import Cause, FleetError
from .._system import systemd
from .._system.process import run
from .._system.search_paths import find_program
from .inspection import Inspection

_INTERVAL_SECONDS = 1
_SURVEY_PATIENCE_SECONDS = 3  # one answer that goes missing makes no host unhealthy


def _comes_with_the_release(device: Inspection, program: str) -> bool:
    if device.store.root in Path(program).parents:
        return True
    return any(program in (claim.path, Path(claim.path).name) for claim in device.claims)


def require_health_command(device: Inspection) -> None:
    """A health command that cannot start would have a good release rolled back."""
    command = device.order.options.health_command
    may_switch = device.order.action != Action.STAGE and not device.order.goes_back
    if not (command and may_switch and any(verdict.action for verdict in device.verdicts.values())):
        return
    program = command[0]
    if not (_comes_with_the_release(device, program) or find_program(program)):
        raise FleetError(
            f"trt_engines_health_command starts {program}, which is not on this device or is not executable, so no "
            "release could pass. Install it, or use another. JetPack 5 and 6 have wget and python3, but no curl.",
            Cause.HEALTH_COMMAND,
        )


def command_failure(options: Options, patience: float) -> str | None:
    """How the health command fails, if it still does after ``patience`` seconds."""
    if not options.health_command:
        return None
    started = time.monotonic()
    while True:
        seconds_left = started + options.health_timeout - time.monotonic()
        done = run(options.health_command, timeout=max(1, seconds_left))
        if not done.status:
            return None
        if time.monotonic() + _INTERVAL_SECONDS >= started + patience:
            return f"The health check failed with {done.describe()}."
        time.sleep(_INTERVAL_SECONDS)


def _crash_of(name: str, unit: systemd.Unit) -> str:
    if unit.is_down:
        return f"{name} has crashed, and does not run ({unit.ending})."
    times = "once" if unit.crashes == 1 else f"{unit.crashes} times"
    return f"{name} has crashed {times} since it was started. `systemctl restart {name}` clears that."


def ask(options: Options, parked: Collection[str], patience: float = 0) -> Health:
    """The units that are ``parked`` did not run at the switch, so the application does without them."""
    units = {name: systemd.unit(name) for name in options.units}
    crashes = {name: unit.crashes for name, unit in units.items() if unit.crashes}
    crash_text = " ".join(_crash_of(name, units[name]) for name in crashes)

    if any(unit.is_down for unit in units.values()):
        failure = command_failure(options, patience=0)
        reason = f"{crash_text} {failure}" if failure else crash_text
        return Health(Condition.FAILING, reason, crashes)

    stopped = [name for name, unit in units.items() if unit.is_stopped]
    nothing_else_to_ask = len(stopped) == len(units) and not options.health_command
    missed = [name for name in stopped if nothing_else_to_ask or name not in parked]
    if missed:
        return Health(Condition.STOPPED, crash_text or f"{', '.join(missed)} is stopped.", crashes)

    if failure := command_failure(options, patience):
        return Health(Condition.FAILING, f"{failure} {crash_text}".strip(), crashes)
    return Health(Condition.RUNNING, crash_text, crashes)


def surveyed(device: Inspection) -> Health | None:
    """The health that a survey reports. None if there is nothing to ask, or no engine for an application to run on."""
    options = device.order.options
    application = device.state.application
    if not (device.live.engines and (options.health_command or options.units)):
        return None
    health = ask(options, application.parked, min(_SURVEY_PATIENCE_SECONDS, options.health_timeout))
    return health.replace(was_unhealthy=application.was_unhealthy)
