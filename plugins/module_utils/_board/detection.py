# GNU General Public License v3.0+ (see COPYING)
"""Which Jetson module this is, and which L4T release it runs."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._errors import Cause, FleetError
from .._system.files import read_text

# Part number: name, DLA cores. The device tree's `model` is no guide: carriers and OEMs reword it.
_MODULES = {
    "p3448": ("nano", 0),
    "p3668": ("xavier-nx", 2),
    "p2888": ("agx-xavier", 2),
    "p3767-0000": ("orin-nx-16gb", 2),
    "p3767-0001": ("orin-nx-8gb", 1),
    "p3767-0003": ("orin-nano-8gb", 0),
    "p3767-0004": ("orin-nano-4gb", 0),
    "p3767-0005": ("orin-nano-8gb", 0),
    "p3701-0000": ("agx-orin-devkit", 2),
    "p3701-0004": ("agx-orin-32gb", 2),
    "p3701-0005": ("agx-orin-64gb", 2),
    "p3701-0008": ("agx-orin-industrial", 2),
    "p3834-0000": ("thor-t4000", 0),
    "p3834-0008": ("thor-t5000", 0),
}
_COMPUTE_CAPABILITY = {"tegra210": "5.3", "tegra194": "7.2", "tegra234": "8.7", "tegra264": "11.0"}
# An L4T release, or the start of one: JetPack.
_JETPACK = {
    "32.6.1": "4.6",
    **{f"32.7.{patch}": f"4.6.{patch}" for patch in range(1, 7)},
    "35.1": "5.0.2",
    "35.2.1": "5.1",
    "35.3.1": "5.1.1",
    "35.4.1": "5.1.2",
    "35.5.0": "5.1.3",
    "35.6.0": "5.1.4",
    **{f"35.6.{patch}": "5.1.5" for patch in (1, 2, 3)},
    **{f"35.6.{patch}": "5.1.6" for patch in (4, 5)},
    "36.2": "6.0",
    "36.3": "6.0",
    "36.4.0": "6.1",
    "36.4.2": "6.1",
    "36.4.3": "6.2",
    "36.4.4": "6.2.1",
    "36.4.7": "6.2.1",
    "36.5.0": "6.2.2",
    "36.5.2": "6.2.3",
    "38.2": "7.0",
    "38.4": "7.1",
    "39.2.0": "7.2",
    "39.2.1": "7.2.1",
    "39.2.2": "7.2.2",
}


class Board(NamedTuple):
    module: str
    part_number: str | None
    soc: str
    compute_capability: str | None
    dla_cores: int | None
    super_config: bool


def parse_compatible(text: str) -> Board | None:
    """A module that is not in the table goes by its part number, or else by its SoC."""
    soc = re.search(r"nvidia,(tegra\d+)", text)
    if not soc:
        return None
    # In "carrier+module" the module comes second; an entry with a single part is the module's own.
    parts = re.findall(r"\+(p\d{4}(?:-\d{4})?)", text) + re.findall(r"[,+](p\d{4}(?:-\d{4})?)", text)
    part_number = parts[0] if parts else None
    module = part_number or soc[1]
    dla_cores = None
    known = [(part, _MODULES[name]) for part in parts for name in (part, part[:5]) if name in _MODULES]
    if known:
        part_number, (module, dla_cores) = known[0]
    return Board(
        module=module,
        part_number=part_number,
        soc=soc[1],
        compute_capability=_COMPUTE_CAPABILITY.get(soc[1]),
        dla_cores=dla_cores,
        super_config="-super" in text,
    )


def parse_l4t(text: str) -> str | None:
    match = re.search(r"R(\d+) \(release\), REVISION: (\d+(?:\.\d+)*)", text)
    return f"{match[1]}.{match[2]}" if match else None


def jetpack_of(l4t: str | None) -> str | None:
    if not l4t:
        return None
    without_patch = l4t.rpartition(".")[0]
    return _JETPACK.get(l4t) or _JETPACK.get(without_patch)


def read_device_tree(name: str) -> str:
    return read_text(f"/proc/device-tree/{name}") or read_text(f"/sys/firmware/devicetree/base/{name}") or ""


def read_board() -> Board | None:
    return parse_compatible(read_device_tree("compatible"))


def require_jetson(what: str) -> None:
    if not read_board():
        raise FleetError(f"This host is no Jetson, so it has no {what}. Leave it out of the play.", Cause.NOT_A_JETSON)
