# GNU General Public License v3.0+ (see COPYING)
"""Power modes: nvpmodel's configuration and answers, and the choice of a mode by name."""

from __future__ import annotations

import re
from typing import Any, Sequence

from .._contract.report import PowerMode
from .._errors import Cause, FleetError

_SECTION = re.compile(r"<\s*(\w+)(.*?)>")
_MASK_ROW = re.compile(r"\w+\s+(?:TPC|GPU)_PG_MASK\s+(\S+)")
_MASK_NOT_SET = "4294967295"


def parse_modes(conf: str) -> list[PowerMode]:
    modes: list[PowerMode] = []
    in_mode = False
    for line in map(str.strip, conf.splitlines()):
        section = _SECTION.match(line)
        mask = _MASK_ROW.match(line)
        if section:
            fields = dict(re.findall(r"(\w+)=(\S+)", section[2]))
            numbered = re.fullmatch(r"\d{1,9}", fields.get("ID", "")) is not None
            in_mode = section[1] == "POWER_MODEL" and numbered and "NAME" in fields
            if in_mode:
                modes.append(PowerMode(int(fields["ID"]), fields["NAME"]))
        elif mask and in_mode:
            modes[-1] = modes[-1].replace(gpu_mask=parse_mask(mask[1]))
    return modes


def parse_query(text: str) -> PowerMode | None:
    """Warnings come before the answer and, without root, errors after it."""
    match = re.search(r"NV Power Mode: *(\S+)[ \r]*\n(?:(?:NVPM .*|[ \r]*)\n)* *(\d{1,9})[ \r]*$", text, re.MULTILINE)
    return PowerMode(int(match[2]), match[1]) if match else None


def parse_mask(text: str) -> str | None:
    """Thor's file has a name before the number, and until nvpmodel has written it, the driver's default."""
    mask = text.rpartition("=")[2].strip()
    return None if mask in ("", _MASK_NOT_SET) else mask


def asks_for_reboot(text: str) -> bool:
    return "Reboot required" in text


def _plain(name: str) -> str:
    return re.sub(r"^MODE_", "", re.sub(r"[\s-]+", "_", name.strip().upper()))


def mode_names(wanted: Any) -> list[str]:
    """``wanted`` is a name, an id, or a list of them. The result is empty if no mode is wanted."""
    if wanted in (None, ""):
        return []
    names = wanted if isinstance(wanted, (list, tuple)) else [wanted]
    for name in names:
        if isinstance(name, bool) or not isinstance(name, (str, int)):
            raise FleetError(f"A power mode is a name such as MAXN_SUPER, or an id, not {name!r}.", Cause.DECLARATION)
    return [str(name) for name in names]


def choose_mode(modes: Sequence[PowerMode], wanted: Any, variable: str = "jetson_power_mode") -> PowerMode:
    """The first named mode that the board has. Letter case and AGX's prefix MODE_ do not matter."""
    names = mode_names(wanted)
    for name in names:
        exact = [mode for mode in modes if name.strip() in (mode.name, str(mode.id))]
        matching = exact or [mode for mode in modes if _plain(mode.name) == _plain(name)]
        if matching:
            return matching[0]
    if not modes:
        raise FleetError(f"/etc/nvpmodel.conf lists no power modes. Repair it, or unset {variable}.", Cause.POWER_MODE)
    advice = f"Set {variable} to a list, of which the first that a board has is taken"
    if "MAXN_SUPER" in map(_plain, names):
        advice = (
            f"An Orin Nano or NX has it only if flashed with the Super configuration: reflash it, or set {variable}"
        )
    asked = " or ".join(names)
    available = ", ".join(mode.name for mode in modes)
    example = ", ".join([*names, modes[0].name])
    raise FleetError(
        f"The board has no power mode {asked} (it has {available}). {advice}: [{example}].",
        Cause.POWER_MODE,
    )
