# GNU General Public License v3.0+ (see COPYING)
"""An upgrade of TensorRT, staged so that both directions work with no network."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Sequence

from .._errors import Cause, FleetError
from .._system.apt import Apt, Change
from .._system.dpkg import installed_packages
from .._system.files import MIB, entries, make_directory, read_json, remove, require_room, sync, write_json
from .._system.process import run
from . import packages, prerequisites


def _package_of(deb: Path) -> tuple[str, str]:
    """By the name that `apt-get download` gives it."""
    name, version, _ = deb.name.split("_")
    return name, version.replace("%3a", ":")


def keep_installed(kept: Path, debs: Sequence[Path]) -> None:
    """No source of the system's offers what came from tensorrt_source, and the next upgrade needs a way back."""
    for deb in (each for each in debs if not (kept / each.name).exists()):
        os.link(deb, make_directory(kept) / deb.name)
    for deb in entries(kept):
        name, version = _package_of(deb)
        if [each.version for each in installed_packages(name).values()] != [version]:
            remove(deb)


class Upgrade:
    def __init__(self, directory: Path, kept: Path, tool: Apt) -> None:
        self._directory, self._kept, self._apt = directory, kept, tool
        self._plan, self._marks = directory / "plan.json", directory / "marks.json"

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
        wanted = [("new", name, new) for name, _, new in changes if new]
        wanted += [("old", name, old) for name, old, _ in changes if old and not gone]
        sizes = [offers[name].get(pin, {}) for _, name, pin in wanted]
        needed = sum(int(size.get("Size", 0)) + 512 * int(size.get("Installed-Size", 0)) for size in sizes)
        self._discard()
        require_room(self._directory, needed + 16 * MIB, "The upgrade")
        for side, name, pin in wanted:
            directory = make_directory(self._directory / side)
            if deb := at_hand.get((name, pin)):
                os.link(deb, directory / deb.name)
            else:
                self._apt.download(name, pin, directory)
        for path in (*self._directory.glob("*/*.deb"), *self._directory.glob("*")):
            sync(path)
        write_json(make_directory(self._directory) / self._plan.name, plan)
        return changes

    def _discard(self) -> None:
        self._plan.unlink(missing_ok=True)
        remove(self._directory)

    def _debs(self, side: str) -> list[Path]:
        return sorted((self._directory / side).glob("*.deb"))

    def finish(self) -> None:
        keep_installed(self._kept, self._debs("new") if read_json(self._plan).get("keeps") else [])
        self._discard()

    def has_way_back(self) -> bool:
        return bool(read_json(self._plan).get("way_back"))

    def _changes(self) -> list[Change]:
        return [Change(*change) for change in read_json(self._plan).get("changes", [])]

    def require_prefetched(self, version: str) -> None:
        changes = self._changes()
        now = installed_packages(*(change.name for change in changes))
        moved = [name for name, old, new in changes if (now[name].version if name in now else None) not in (old, new)]
        if read_json(self._plan).get("version") != version or moved:
            raise FleetError("The device's packages changed after the upgrade was staged. Run it again.", Cause.APT)

    def note_marks(self) -> list[str]:
        """For the way back. Returns the holds."""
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
            self._move("new", "--remove", [change.name for change in self._changes() if not change.new])
        packages.set_holds(self._apt, hold)

    def revert(self, held: Sequence[str]) -> None:
        added = [change.name for change in self._changes() if not change.old]
        self._move("old", "--purge", added)
        self._apt.mark("unhold", sorted(set(packages.family(installed_packages())) - set(held)))
        self._apt.mark("hold", held)
        if (before := read_json(self._marks).get("auto")) is not None:  # release 0.1.0 noted none
            now = set(self._apt.marked("auto"))
            self._apt.mark("auto", sorted(set(before) - now))
            self._apt.mark("manual", sorted(now - set(before)))
