# GNU General Public License v3.0+ (see COPYING)
"""Read and switch the power mode."""

from __future__ import annotations

from .._contract.report import PowerMode
from .._errors import Cause, FleetError
from .._system.files import read_text
from .._system.process import run
from . import clocks
from .modes import asks_for_reboot, parse_mask, parse_modes, parse_query

NVPMODEL = "/usr/sbin/nvpmodel"
_MASK_FILES = (
    "/sys/devices/platform/gpu.0/tpc_pg_mask",
    "/sys/devices/gpu.0/tpc_pg_mask",
    "/opt/nvidia/l4t-gpusetup/gpu_pg_mask",
)


def read_modes() -> list[PowerMode]:
    return parse_modes(read_text("/etc/nvpmodel.conf") or "")


def read_mode() -> PowerMode | None:
    return parse_query(run([NVPMODEL, "-q"]).output)


def read_mask_file() -> str:
    return next(filter(None, map(read_text, _MASK_FILES)), "")


def read_gpu_mask() -> str | None:
    """A mask that is not set yet is taken to be the power mode's, so that setting it outdates no engine."""
    text = read_mask_file()
    if not text:
        return None
    if mask := parse_mask(text):
        return mask
    current = read_mode()
    if not current:
        return None
    return next((mode.gpu_mask for mode in read_modes() if mode.id == current.id), None)


def switch_mode(mode: PowerMode) -> None:
    """Switch without a reboot, and leave the clocks locked if they were."""
    was_locked = clocks.are_locked()
    # Saved clocks carry the old mode's caps, and NVIDIA wants them unlocked for a switch.
    if clocks.can_restore():
        clocks.restore()
    try:
        done = run([NVPMODEL, "-m", str(mode.id)])
        current = read_mode()
    finally:
        if was_locked:
            clocks.lock()
    if asks_for_reboot(done.output):
        raise FleetError(
            f"The change to power mode {mode.name} needs a reboot. Set jetson_power_allow_reboot: true to allow it.",
            Cause.REBOOT_REQUIRED,
        )
    has_switched = current is not None and current.id == mode.id
    if done.status or "failed to set power mode" in done.output or not has_switched:
        raise FleetError(
            f"nvpmodel did not switch to {mode.name} ({done.describe()}). Check that it runs as root, "
            "then reboot the board: its GPU driver may not have started.",
            Cause.POWER_MODE,
        )


def reboot_into(mode: PowerMode) -> None:
    """Answer nvpmodel's prompt, which every version has, unlike --force. The board goes down at once."""
    done = run([NVPMODEL, "-m", str(mode.id)], stdin="yes\n")
    if done.status > 0 and "rebooting" not in done.output:
        raise FleetError(f"nvpmodel did not reboot into {mode.name} ({done.describe()}).", Cause.POWER_MODE)
