# GNU General Public License v3.0+ (see COPYING)
"""TensorRT's Debian packages: which are needed, installing them, and holding them."""

from __future__ import annotations

import re
from typing import Mapping, Sequence

from .._errors import Cause, FleetError
from .._system import apt
from .._system.dpkg import Package, installed_packages
from .._system.process import run, run_checked

TOOL = "libnvinfer-bin"
# On JetPack 6, TensorRT does not load without it, yet does not depend on it.
_DLA_COMPILER = "nvidia-l4t-dla-compiler"
_FAMILY = re.compile(r"(python3-)?libnv(infer|onnxparsers|parsers)|tensorrt")
_BOOT_CRITICAL = re.compile(r"nvidia-l4t-(.*kernel|bootloader|initrd|core$)|linux-(image|modules)|grub|u-boot")


def family(packages: Mapping[str, Package]) -> dict[str, Package]:
    return {name: package for name, package in packages.items() if _FAMILY.match(name)}


def lacks_dla_compiler(packages: Mapping[str, Package], l4t: str | None) -> bool:
    if not (l4t or "").startswith("36.") or _DLA_COMPILER in packages:
        return False
    return "libnvdla_compiler.so" not in run(["ldconfig", "-p"]).output  # another package may have brought it


def wrongly_held(packages: Mapping[str, Package], hold: bool) -> list[str]:
    return sorted(name for name, package in family(packages).items() if package.held != hold)


def pending_changes(packages: Mapping[str, Package], l4t: str | None, hold: bool) -> list[str]:
    """What an installed TensorRT still needs."""
    changes = [f"install {_DLA_COMPILER}"] if lacks_dla_compiler(packages, l4t) else []
    return changes + ([f"{'hold' if hold else 'release'} TensorRT's packages"] if wrongly_held(packages, hold) else [])


def pins(version: str | None, l4t: str | None) -> list[str]:
    """Every package by name and version: apt takes only the newest for what it picks by itself."""
    packages, chosen = installed_packages(), {}
    waiting = [TOOL, *family(packages)] if version else []
    while waiting:
        name = waiting.pop()
        offer = None if name in chosen else apt.offers(name).get(version or "")
        if offer:
            chosen[name] = version
            needed = re.findall(r"(?:^|[,|] *)([a-z0-9][a-z0-9+.-]+)", offer.get("Depends", ""))
            waiting += filter(_FAMILY.match, needed)
    if lacks_dla_compiler(packages, l4t):
        # At the board's own L4T release: a newer one would pull the rest of L4T along.
        matching = [offer for offer in apt.offers(_DLA_COMPILER) if offer.startswith(f"{l4t}-")]
        chosen[_DLA_COMPILER] = next(iter(matching), None)
    return [f"{name}={pin}" if pin else name for name, pin in sorted(chosen.items())]


def simulate(tool: apt.Apt, wanted: Sequence[str]) -> list[apt.Change]:
    changes = tool.install(wanted, simulate=True) if wanted else []
    critical = [change.name for change in changes if _BOOT_CRITICAL.match(change.name)]
    if critical:
        raise FleetError(
            f"apt would also change {', '.join(critical)}. That is an upgrade of JetPack, with its kernel or "
            "bootloader: do it by your own procedure, then run rebuild_engines.",
            Cause.TOUCHES_KERNEL,
        )
    return changes


def set_holds(tool: apt.Apt, hold: bool) -> None:
    tool.mark("hold" if hold else "unhold", wrongly_held(installed_packages(), hold))


def install(tool: apt.Apt, version: str | None, l4t: str | None, *, hold: bool, check_mode: bool) -> list[str]:
    """Install ``version`` (None: keep what is there) with what it needs. Returns the changes, in words."""
    if lacks_dla_compiler(installed_packages(), l4t) and not apt.offers(_DLA_COMPILER):
        if check_mode:
            return [f"install {_DLA_COMPILER}"]
        # It comes from the source for the board's SoC, which can be broken while TensorRT's own works.
        problem = tool.update()
        if problem and not apt.offers(_DLA_COMPILER):
            raise problem
    wanted = pins(version, l4t)
    changes = simulate(tool, wanted)
    done = [f"install {change.name} {change.new}" if change.new else f"remove {change.name}" for change in changes]
    if changes and not check_mode:
        tool.install(wanted)
        run_checked(["ldconfig"])
    if wrongly_held(installed_packages(), hold):
        done.append(f"{'hold' if hold else 'release'} TensorRT's packages")
        if not check_mode:
            set_holds(tool, hold)
    return done
