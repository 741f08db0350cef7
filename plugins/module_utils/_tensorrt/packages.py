# GNU General Public License v3.0+ (see COPYING)
"""TensorRT's Debian packages: which are needed, installing them, and putting them on hold."""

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
# What may go when TensorRT changes: the metapackages, which contain no file, and TensorRT 8's converters.
_DISPENSABLE = re.compile(r"nvidia-(jetpack|tensorrt)|(onnx-graphsurgeon|graphsurgeon-tf|uff-converter-tf)$")
_TELL_THE_LOADER = "tell the loader where libcudla is"


def family(packages: Mapping[str, Package]) -> dict[str, Package]:
    return {name: package for name, package in packages.items() if _FAMILY.match(name)}


def _wrongly_marked(packages: Mapping[str, Package], hold: bool) -> list[str]:
    """TensorRT's packages that are on hold and should not be, or the other way round."""
    return sorted(name for name, package in family(packages).items() if package.is_on_hold != hold)


def _pending_settings(packages: Mapping[str, Package], hold: bool) -> list[str]:
    changes = []
    if prerequisites.unseen_cudla(packages):
        changes.append(_TELL_THE_LOADER)
    if _wrongly_marked(packages, hold):
        changes.append("hold TensorRT's packages" if hold else "release TensorRT's packages")
    return changes


def pending_changes(packages: Mapping[str, Package], l4t: str | None, hold: bool) -> list[str]:
    """What an installed TensorRT still needs."""
    missing = prerequisites.lacking(packages, packaged_version(packages) or "", l4t)
    installs = [f"install {prerequisite.package}" for prerequisite in missing if prerequisite.is_absent]
    return installs + _pending_settings(packages, hold)


def _names(depends: str) -> list[str]:
    return re.findall(r"(?:^|[,|] *)([a-z0-9][a-z0-9+.-]+)", depends)


def _goes_with_tensorrt(dependency: str, removed: Sequence[str]) -> bool:
    if _names(dependency)[0] in removed:
        return True
    return bool(_FAMILY.match(dependency)) and "(=" in dependency


def _loses_a_dependency(depends: str, removed: Sequence[str]) -> bool:
    for clause in filter(None, depends.split(", ")):
        if all(_goes_with_tensorrt(alternative, removed) for alternative in clause.split(" | ")):
            return True
    return False


def likely_removals(depends: Mapping[str, str]) -> list[str]:
    """The packages that need this very TensorRT, and those that need them. ``depends`` has each one's Depends."""
    others = [name for name in depends if not _FAMILY.match(name)]
    removed: list[str] = []
    while more := [name for name in others if name not in removed and _loses_a_dependency(depends[name], removed)]:
        removed += more
    return sorted(removed)


def _family_at(apt: Apt, version: str, packages: Mapping[str, Package]) -> list[str]:
    """trtexec, TensorRT's installed packages and those that they depend on, as far as apt has them at ``version``."""
    chosen: set[str] = set()
    waiting = [TOOL, *family(packages)]
    while waiting:
        name = waiting.pop()
        if name in chosen:
            continue
        if offer := apt.offers(name).get(version):
            chosen.add(name)
            waiting += filter(_FAMILY.match, _names(offer.get("Depends", "")))
    return sorted(chosen)


def pins(apt: Apt, version: str | None, l4t: str | None) -> list[str]:
    """Every package by name and version: apt takes only the newest for what it picks by itself."""
    packages = installed_packages()
    pinned = []
    if version:
        pinned += [f"{name}={version}" for name in _family_at(apt, version, packages)]
    for missing in prerequisites.lacking(packages, version or packaged_version(packages) or "", l4t):
        is_needed = version or missing.is_absent
        if is_needed and (pin := prerequisites.pin(apt, missing, l4t)):
            pinned.append(pin)
    return pinned


def _require_no_hold_in_the_way(apt: Apt) -> None:
    on_hold = set(apt.marked("hold"))
    in_the_way = sorted(on_hold.intersection(likely_removals(dependencies())))
    if in_the_way:
        raise FleetError(
            f"apt would have to remove {', '.join(in_the_way)}, which is on hold. Release it with `apt-mark unhold`.",
            Cause.REMOVES_PACKAGES,
        ) from None


def _require_harmless(changes: Sequence[Change]) -> None:
    if critical := [change.name for change in changes if BOOT_CRITICAL.match(change.name)]:
        raise FleetError(
            f"apt would also change {', '.join(critical)}. That is an upgrade of JetPack, with its kernel or "
            "bootloader: use the upgrade_jetpack playbook.",
            Cause.TOUCHES_KERNEL,
        )
    removed = [change.name for change in changes if not change.new]
    if lost := [name for name in removed if not (_FAMILY.match(name) or _DISPENSABLE.match(name))]:
        raise FleetError(
            f"apt would remove {', '.join(lost)}, which needs the installed TensorRT or JetPack's metapackages. "
            "Remove it yourself first, or install a build of it that does not.",
            Cause.REMOVES_PACKAGES,
        )


def simulate(apt: Apt, wanted: Sequence[str]) -> list[Change]:
    if not wanted:
        return []
    try:
        changes = apt.install(wanted, simulate=True)
    except FleetError as error:
        if error.cause == Cause.APT:
            _require_no_hold_in_the_way(apt)
        raise
    _require_harmless(changes)
    return changes


def set_holds(apt: Apt, hold: bool) -> None:
    apt.mark("hold" if hold else "unhold", _wrongly_marked(installed_packages(), hold))


@contextlib.contextmanager
def keeping_orphans(apt: Apt) -> Iterator[None]:
    """Once JetPack's metapackages are gone, the next autoremove would take CUDA, cuDNN and TensorRT itself."""
    before = apt.orphans()
    yield
    apt.mark("manual", sorted(apt.orphans() - before))


def _in_words(change: Change) -> str:
    return f"install {change.name} {change.new}" if change.new else f"remove {change.name}"


def install(apt: Apt, wanted: Sequence[str], *, hold: bool, check_mode: bool) -> list[str]:
    """Returns the changes, in words."""
    changes = simulate(apt, wanted)
    if changes and not check_mode:
        with keeping_orphans(apt):
            apt.install(wanted)
    settings = _pending_settings(installed_packages(), hold)
    if not check_mode:
        if changes or _TELL_THE_LOADER in settings:
            prerequisites.tell_the_loader()
        set_holds(apt, hold)
    return [_in_words(change) for change in changes] + settings
