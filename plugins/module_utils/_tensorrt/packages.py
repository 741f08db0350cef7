# GNU General Public License v3.0+ (see COPYING)
"""TensorRT's Debian packages: which are needed, installing them, and holding them."""

from __future__ import annotations

import contextlib
import re
from typing import Iterator, Mapping, Sequence

from .._errors import Cause, FleetError
from .._system.apt import Apt, Change
from .._system.dpkg import Package, dependencies, installed_packages
from . import prerequisites
from .installation import packaged_version

TOOL = "libnvinfer-bin"
BOOT_CRITICAL = re.compile(r"nvidia-l4t-(.*kernel|bootloader|initrd|core$)|linux-(image|modules)|grub|u-boot")
_FAMILY = re.compile(r"(python3-)?libnv(infer|onnxparsers|parsers)|tensorrt")
# What may go when TensorRT changes: the metapackages, which hold no file, and TensorRT 8's converters.
_DISPENSABLE = re.compile(r"nvidia-(jetpack|tensorrt)|(onnx-graphsurgeon|graphsurgeon-tf|uff-converter-tf)$")
_TELL_THE_LOADER = "tell the loader where libcudla is"


def family(packages: Mapping[str, Package]) -> dict[str, Package]:
    return {name: package for name, package in packages.items() if _FAMILY.match(name)}


def _wrongly_held(packages: Mapping[str, Package], hold: bool) -> list[str]:
    return sorted(name for name, package in family(packages).items() if package.held != hold)


def _settings(packages: Mapping[str, Package], hold: bool) -> list[str]:
    holds = [f"{'hold' if hold else 'release'} TensorRT's packages"] * bool(_wrongly_held(packages, hold))
    return [_TELL_THE_LOADER] * bool(prerequisites.unseen_cudla(packages)) + holds


def pending_changes(packages: Mapping[str, Package], l4t: str | None, hold: bool) -> list[str]:
    """What an installed TensorRT still needs."""
    lacks = prerequisites.lacking(packages, packaged_version(packages) or "", l4t)
    return [f"install {lack.package}" for lack in lacks if lack.is_absent] + _settings(packages, hold)


def _names(depends: str) -> list[str]:
    return re.findall(r"(?:^|[,|] *)([a-z0-9][a-z0-9+.-]+)", depends)


def likely_removals(depends: Mapping[str, str]) -> list[str]:
    """Of the installed packages, by their Depends: those that need this very TensorRT, and those that need them."""

    def needs(name: str, gone: Sequence[str]) -> bool:
        return any(
            all(_names(each)[0] in gone or (_FAMILY.match(each) and "(=" in each) for each in clause.split(" | "))
            for clause in filter(None, depends[name].split(", "))
        )

    found: list[str] = []
    while more := [name for name in depends if name not in found and not _FAMILY.match(name) and needs(name, found)]:
        found += more
    return sorted(found)


def pins(tool: Apt, version: str | None, l4t: str | None) -> list[str]:
    """Every package by name and version: apt takes only the newest for what it picks by itself."""
    packages, chosen = installed_packages(), set()
    waiting = [TOOL, *family(packages)] if version else []
    while waiting:
        name = waiting.pop()
        if offer := None if name in chosen else tool.offers(name).get(version or ""):
            chosen.add(name)
            waiting += filter(_FAMILY.match, _names(offer.get("Depends", "")))
    lacks = prerequisites.lacking(packages, version or packaged_version(packages) or "", l4t)
    beside = (prerequisites.pin(tool, lack, l4t) for lack in lacks if version or lack.is_absent)
    return [*(f"{name}={version}" for name in sorted(chosen)), *filter(None, beside)]


def simulate(tool: Apt, wanted: Sequence[str]) -> list[Change]:
    try:
        changes = tool.install(wanted, simulate=True) if wanted else []
    except FleetError as error:
        if error.cause == Cause.APT and (held := sorted({*tool.marked("hold")} & {*likely_removals(dependencies())})):
            raise FleetError(
                f"apt would have to remove {', '.join(held)}, which is held. Release it with `apt-mark unhold`.",
                Cause.REMOVES_PACKAGES,
            ) from None
        raise
    if critical := [change.name for change in changes if BOOT_CRITICAL.match(change.name)]:
        raise FleetError(
            f"apt would also change {', '.join(critical)}. That is an upgrade of JetPack, with its kernel or "
            "bootloader: use the upgrade_jetpack playbook.",
            Cause.TOUCHES_KERNEL,
        )
    if lost := [name for name, _, new in changes if not (new or _FAMILY.match(name) or _DISPENSABLE.match(name))]:
        raise FleetError(
            f"apt would remove {', '.join(lost)}, which needs the installed TensorRT or JetPack's metapackages. "
            "Remove it yourself first, or install a build of it that does not.",
            Cause.REMOVES_PACKAGES,
        )
    return changes


def set_holds(tool: Apt, hold: bool) -> None:
    tool.mark("hold" if hold else "unhold", _wrongly_held(installed_packages(), hold))


@contextlib.contextmanager
def keeping_orphans(tool: Apt) -> Iterator[None]:
    """Once JetPack's metapackages are gone, the next autoremove would take CUDA, cuDNN and TensorRT itself."""
    before = tool.orphans()
    yield
    tool.mark("manual", sorted(tool.orphans() - before))


def install(tool: Apt, wanted: Sequence[str], *, hold: bool, check_mode: bool) -> list[str]:
    """Returns the changes, in words."""
    changes = simulate(tool, wanted)
    if changes and not check_mode:
        with keeping_orphans(tool):
            tool.install(wanted)
    settings = _settings(installed_packages(), hold)
    if not check_mode:
        if changes or _TELL_THE_LOADER in settings:
            prerequisites.tell_the_loader()
        set_holds(tool, hold)
    return [f"install {name} {new}" if new else f"remove {name}" for name, _, new in changes] + settings
