# GNU General Public License v3.0+ (see COPYING)
"""An upgrade of TensorRT, prefetched so that both directions work with no network."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from .._errors import Cause, FleetError
from .._system.apt import Apt, Change
from .._system.dpkg import installed_packages
from .._system.files import MIB, entries, make_directory, read_json, remove, require_room, sync, write_json
from .._system.process import run
from . import packages, prerequisites


class _Download(NamedTuple):
    side: str  # "new" for the upgrade, "old" for the way back
    name: str
    version: str


def _bytes_needed(offer: Mapping[str, str]) -> int:
    """The package's file, and half of its installed size, which apt gives in KiB."""
    return int(offer.get("Size", 0)) + 512 * int(offer.get("Installed-Size", 0))


def _package_of(deb: Path) -> tuple[str, str]:
    """The package's name and version, from the name that `apt-get download` gives its file."""
    name, version, _ = deb.name.split("_")
    return name, version.replace("%3a", ":")


def keep_installed(kept: Path, debs: Sequence[Path]) -> None:
    """No source of the system's offers what came from tensorrt_source, and the next upgrade needs a way back."""
    for deb in debs:
        if not (kept / deb.name).exists():
            os.link(deb, make_directory(kept) / deb.name)
    for deb in entries(kept):
        name, version = _package_of(deb)
        installed_versions = [package.version for package in installed_packages(name).values()]
        if installed_versions != [version]:
            remove(deb)


class Upgrade:
    def __init__(self, directory: Path, kept: Path, apt: Apt) -> None:
        self._directory = directory
        self._kept = kept
        self._apt = apt
        self._plan = directory / "plan.json"
        self._marks = directory / "marks.json"

    def prefetch(self, version: str, l4t: str | None, *, allow_no_way_back: bool, keeps: bool) -> list[Change]:
        changes = packages.simulate(self._apt, packages.pins(self._apt, version, l4t))
        offers = {change.name: self._apt.offers(change.name) for change in changes}
        at_hand = {_package_of(deb): deb for deb in entries(self._kept)}
        gone = [
            f"{name} {old}"
            for name, old, _ in changes
            if old not in (None, *offers[name]) and (name, old) not in at_hand
        ]
        if gone and not allow_no_way_back:
            raise FleetError(
                f"There would be no way back: apt no longer offers {', '.join(gone)}. "
                "Add a source that has them, or set tensorrt_allow_no_way_back: true.",
                Cause.NO_WAY_BACK,
            )
        plan: dict[str, Any] = {
            "version": version,
            "changes": list(map(list, changes)),
            "way_back": not gone,
            "keeps": keeps,
        }
        if read_json(self._plan) == plan:
            return changes
        downloads = [_Download("new", name, new) for name, _, new in changes if new]
        if not gone:
            downloads += [_Download("old", name, old) for name, old, _ in changes if old]
        needed = sum(_bytes_needed(offers[name].get(pin, {})) for _, name, pin in downloads)
        self._discard()
        require_room(self._directory, needed + 16 * MIB, "The upgrade")
        self._fetch(downloads, at_hand)
        make_directory(self._directory)
        write_json(self._plan, plan)
        return changes

    def _fetch(self, downloads: Sequence[_Download], at_hand: Mapping[tuple[str, str], Path]) -> None:
        for side, name, version in downloads:
            directory = make_directory(self._directory / side)
            if deb := at_hand.get((name, version)):
                os.link(deb, directory / deb.name)
            else:
                self._apt.download(name, version, directory)
        for path in (*self._directory.glob("*/*.deb"), *self._directory.glob("*")):
            sync(path)

    def _discard(self) -> None:
        self._plan.unlink(missing_ok=True)
        remove(self._directory)

    def _debs(self, side: str) -> list[Path]:
        return sorted((self._directory / side).glob("*.deb"))

    def finish(self) -> None:
        debs_to_keep = self._debs("new") if read_json(self._plan).get("keeps") else []
        keep_installed(self._kept, debs_to_keep)
        self._discard()

    def has_way_back(self) -> bool:
        return bool(read_json(self._plan).get("way_back"))

    def _changes(self) -> list[Change]:
        return [Change(*change) for change in read_json(self._plan).get("changes", [])]

    def require_prefetched(self, version: str) -> None:
        changes = self._changes()
        installed = installed_packages(*(change.name for change in changes))
        versions = {name: package.version for name, package in installed.items()}
        moved = [name for name, old, new in changes if versions.get(name) not in (old, new)]
        if read_json(self._plan).get("version") != version or moved:
            raise FleetError("The device's packages changed after the upgrade was prefetched. Run it again.", Cause.APT)

    def note_marks(self) -> list[str]:
        """Note, for the way back, which packages were installed automatically. Returns those that are on hold."""
        write_json(self._marks, {"auto": self._apt.marked("auto")})
        return self._apt.marked("hold")

    def _move(self, side: str, verb: str, unwanted: Sequence[str]) -> None:
        run(["dpkg", "--configure", "-a"], timeout=600)  # a reset may have cut the last change short
        if unwanted:
            self._apt.run(["dpkg", verb, "--force-depends,hold,remove-reinstreq", *unwanted])
        if debs := self._debs(side):
            self._apt.run(["dpkg", "--install", "--force-confold,hold", *map(str, debs)])
        prerequisites.tell_the_loader()

    def apply(self, *, hold: bool) -> None:
        with packages.keeping_orphans(self._apt):
            removed = [change.name for change in self._changes() if not change.new]
            self._move("new", "--remove", removed)
        packages.set_holds(self._apt, hold)

    def revert(self, on_hold: Sequence[str]) -> None:
        added = [change.name for change in self._changes() if not change.old]
        self._move("old", "--purge", added)
        family = set(packages.family(installed_packages()))
        self._apt.mark("unhold", sorted(family - set(on_hold)))
        self._apt.mark("hold", on_hold)
        auto_before = read_json(self._marks).get("auto")
        if auto_before is not None:  # a store of 0.1.0 has no marks
            auto_now = set(self._apt.marked("auto"))
            self._apt.mark("auto", sorted(set(auto_before) - auto_now))
            self._apt.mark("manual", sorted(auto_now - set(auto_before)))
