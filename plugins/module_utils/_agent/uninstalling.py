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


def _board_steps(store: Store, contents: StoreContents, lock_timeout: int) -> Iterator[Step]:
    for unit in (boot_unit.unit_name(store), clocks.UNIT):
        if systemd.unit_text(unit) is not None:
            yield Step(f"remove the unit {unit}", partial(systemd.uninstall, unit))
    if clocks.can_restore():
        yield Step("release the clocks", clocks.restore)
    if mode := contents.state.pending.power_mode:
        yield Step(f"go back to the power mode {mode.name}", partial(power.switch_mode, mode))
    if any(package.is_on_hold for package in packages.family(installed_packages()).values()):
        yield Step("release the holds on TensorRT's packages", partial(packages.set_holds, Apt(lock_timeout), False))


def _application_steps(store: Store, contents: StoreContents) -> Iterator[Step]:
    publisher = Publisher(contents, DigestCache(store.digests))
    for path, copy in contents.state.published.items():
        description = f"put {copy.displaced} back as {path}" if copy.displaced else f"remove the copy {path}"
        yield Step(description, partial(publisher.withdraw, Path(path)))
    metrics_file = contents.options.metrics_file
    if metrics_file and os.path.lexists(metrics_file):
        yield Step(f"remove {metrics_file}", partial(metrics.discard, metrics_file))
    if stopped := contents.state.pending.services:
        description = f"start {', '.join(stopped)}, which an interrupted job had stopped"
        yield Step(description, partial(systemd.control, "start", stopped, wait=False))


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
            "An upgrade of TensorRT was interrupted, and the store has its way back. Reboot the device, or run "
            "upgrade_tensorrt. Then run again.",
            Cause.INTERRUPTED,
        )
    steps = [
        *units.removal_steps(store),
        *_board_steps(store, contents, lock_timeout),
        *_application_steps(store, contents),
    ]
    if store.private.exists() or (store.marker.exists() and not entries(store.releases)):
        engines = ", ".join(f"{name} {version}" for name, version in contents.live.versions.items()) or "no engine"
        steps.append(Step(f"remove the store {store.root}, in which {engines} is live", partial(_remove_store, store)))
    return steps


def uninstall(store: Store, *, check_mode: bool, busy_command: Sequence[str], lock_timeout: int) -> list[str]:
    """Returns the steps, in words."""
    with contextlib.ExitStack() as locks:
        if store.private.is_dir() and not check_mode:
            locks.enter_context(locked(store.submit_lock))
        steps = _steps(store, lock_timeout)
        if steps:
            require_idle(busy_command)
        if not check_mode:
            for step in steps:
                step.apply()
    return [step.description for step in steps]
