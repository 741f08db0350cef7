# GNU General Public License v3.0+ (see COPYING)
"""An upgrade of TensorRT, staged so that both directions work with no network."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

from .._errors import Cause, FleetError
from .._system import apt
from .._system.dpkg import installed_packages
from .._system.files import MIB, make_directory, read_json, remove, require_room, sync, write_json
from .._system.process import run, run_checked
from . import packages


class Upgrade:
    def __init__(self, directory: Path, lock_timeout: float) -> None:
        self._directory = directory
        self._apt = apt.Apt(lock_timeout)
        self._plan = directory / "plan.json"

    def stage(self, version: str, l4t: str | None, *, allow_no_way_back: bool) -> None:
        changes = packages.simulate(self._apt, packages.pins(version, l4t))
        offers = {change.name: apt.offers(change.name) for change in changes}
        gone = [f"{name} {old}" for name, old, _ in changes if old and old not in offers[name]]
        if gone and not allow_no_way_back:
            raise FleetError(
                f"There would be no way back: apt no longer offers {', '.join(gone)}. "
                "Add a source that has them, or set tensorrt_allow_no_way_back: true.",
                Cause.NO_WAY_BACK,
            )
        plan: dict[str, Any] = {"version": version, "changes": list(map(list, changes)), "way_back": not gone}
        if read_json(self._plan) == plan:
            return
        wanted = [("new", name, new) for name, _, new in changes if new]
        wanted += [("old", name, old) for name, old, _ in changes if old and not gone]
        sizes = [offers[name][pin] for _, name, pin in wanted]
        needed = sum(int(size.get("Size", 0)) + 512 * int(size.get("Installed-Size", 0)) for size in sizes)
        self.discard()
        require_room(self._directory, needed + 16 * MIB, "The upgrade")
        for side, name, pin in wanted:
            self._apt.download(name, pin, make_directory(self._directory / side))
        for path in (*self._directory.glob("*/*.deb"), *self._directory.glob("*")):
            sync(path)
        write_json(make_directory(self._directory) / self._plan.name, plan)

    def discard(self) -> None:
        self._plan.unlink(missing_ok=True)
        remove(self._directory)

    def has_way_back(self) -> bool:
        return bool(read_json(self._plan).get("way_back"))

    def _changes(self) -> list[apt.Change]:
        return [apt.Change(*change) for change in read_json(self._plan).get("changes", [])]

    def require_staged(self, version: str) -> None:
        changes = self._changes()
        now = installed_packages(*(change.name for change in changes))
        moved = [name for name, old, new in changes if (now[name].version if name in now else None) not in (old, new)]
        if read_json(self._plan).get("version") != version or moved:
            raise FleetError("The device's packages changed after the upgrade was staged. Run it again.", Cause.APT)

    def _move(self, side: str, unwanted: Sequence[str]) -> None:
        run(["dpkg", "--configure", "-a"], timeout=600)  # a reset may have cut the last change short
        debs = sorted(map(str, (self._directory / side).glob("*.deb")))
        if unwanted:
            self._apt.run(["dpkg", "--remove", "--force-depends,hold,remove-reinstreq", *unwanted])
        if debs:
            self._apt.run(["dpkg", "--install", "--force-confold,hold", *debs])
        run_checked(["ldconfig"])

    def apply(self, *, hold: bool) -> None:
        self._move("new", [change.name for change in self._changes() if not change.new])
        packages.set_holds(self._apt, hold)

    def revert(self, held: Sequence[str]) -> None:
        self._move("old", [change.name for change in self._changes() if not change.old])
        packages.set_holds(self._apt, False)
        self._apt.mark("hold", held)
