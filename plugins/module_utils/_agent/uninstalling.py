# GNU General Public License v3.0+ (see COPYING)
"""Take a device out of service. Each step is safe to repeat, and the store goes last: it knows what is ours."""

from __future__ import annotations

import contextlib
import os
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from .._board import clocks, power
from .._errors import Cause, FleetError
from .._store.contents import StoreContents
from .._store.layout import Store
from .._store.publish import Publisher
from .._store.releases import delete_release, release_names
from .._system import systemd
from .._system.apt import Apt
from .._system.base import Step
from .._system.busy import require_idle
from .._system.digests import DigestCache
from .._system.dpkg import installed_packages
from .._system.files import entries, locked, remove, sync
from .._tensorrt import packages
from . import boot_unit, metrics
from .pulling import units


def _board(store: Store, contents: StoreContents, lock_timeout: int) -> Iterator[Step]:
    for unit in (boot_unit.unit_name(store), clocks.UNIT):
        if systemd.unit_text(unit) is not None:
            yield Step(f"remove the unit {unit}", partial(systemd.uninstall, unit))
    if clocks.can_restore():
        yield Step("release the clocks", clocks.restore)
    if mode := contents.state.pending.power_mode:
        yield Step(f"go back to the power mode {mode.name}", partial(power.switch_mode, mode))
    if any(each.held for each in packages.family(installed_packages()).values()):
        yield Step("release the holds on TensorRT's packages", partial(packages.set_holds, Apt(lock_timeout), False))


def _application(store: Store, contents: StoreContents) -> Iterator[Step]:
    publisher = Publisher(contents, DigestCache(store.digests))
    for path, copy in contents.state.published.items():
        what = f"put {copy.displaced} back as {path}" if copy.displaced else f"remove the copy {path}"
        yield Step(what, partial(publisher.withdraw, Path(path)))
    if (name := contents.options.metrics_file) and os.path.lexists(name):
        yield Step(f"remove {name}", partial(metrics.discard, name))
    if stopped := contents.state.pending.services:
        told = f"start {', '.join(stopped)}, which an interrupted job had stopped"
        yield Step(told, partial(systemd.control, "start", stopped, wait=False))


def _remove_store(store: Store) -> None:
    """The root may be a directory of the application's, so what is not ours stays."""
    remove(store.current)
    for name in release_names(store):
        delete_release(store, name)
    remove(store.private)
    sync(store.root)
    with contextlib.suppress(OSError):
        if store.releases.exists():
            store.releases.rmdir()
        remove(store.marker)
        store.root.rmdir()


def _steps(store: Store, lock_timeout: int) -> list[Step]:
    contents = StoreContents(store)
    if store.worker_runs():
        raise FleetError("It is building. Run again when that is done.", Cause.BUSY)
    if contents.state.pending.packages:
        raise FleetError(
            "An upgrade of TensorRT was interrupted, and the store holds its way back. Reboot the device, or run "
            "upgrade_tensorrt. Then run again.",
            Cause.INTERRUPTED,
        )
    steps = [*units.removing(store), *_board(store, contents, lock_timeout), *_application(store, contents)]
    if store.private.exists() or (store.marker.exists() and not entries(store.releases)):
        engines = ", ".join(f"{name} {version}" for name, version in contents.live.versions.items()) or "no engine"
        steps.append(Step(f"remove the store {store.root}, in which {engines} is live", partial(_remove_store, store)))
    return steps


def uninstall(store: Store, *, check_mode: bool, busy_command: Sequence[str], lock_timeout: int) -> list[str]:
    """Returns the steps, in words."""
    with locked(store.submit_lock) if store.private.is_dir() and not check_mode else contextlib.nullcontext():
        if steps := _steps(store, lock_timeout):
            require_idle(busy_command)
        for step in [] if check_mode else steps:
            step.apply()
    return [step.description for step in steps]
