# GNU General Public License v3.0+ (see COPYING)
"""What the controller can ask of a device's store, apart from the survey. Each returns JSON."""

from __future__ import annotations

import base64
from typing import Any, Callable

from .._board import facts
from .._contract.job import Job
from .._store.blobs import Blobs
from .._store.jobs import JobFiles
from .._store.layout import Store
from .._store.state import DeviceState
from .._system import apt
from .._system.busy import require_idle
from .._system.digests import DigestCache
from .._system.dpkg import installed_packages
from .._system.files import locked
from .._tensorrt import packages
from .._tensorrt.upgrade import Upgrade
from .._tensorrt.versions import VersionSpec
from . import diagnostics, launch


def _receive(
    root: str, sizes: dict[str, int], pieces: list[dict[str, Any]], job: dict[str, Any] | None = None, worker: str = ""
) -> dict[str, Any]:
    store = Store(root).create()
    digests = DigestCache(store.digests)
    blobs = Blobs(store, digests)
    with locked(store.submit_lock):
        blobs.lacking(sizes)  # refuses, if there is no room for all of it
        for piece in pieces:
            blobs.append(piece["digest"], sizes[piece["digest"]], piece["offset"], base64.b64decode(piece["data"]))
        lacking = blobs.lacking(sizes)
        digests.save()
        number = launch.submit(store, blobs, Job.from_json(job), worker) if job and not lacking else None
    return {"lacking": lacking, "job": number}


def _wait(root: str, seconds: float) -> dict[str, Any]:
    store = Store(root).open()
    launch.wait_until_idle(store, seconds)
    return {"files": Blobs(store, DigestCache(store.digests)).held()}


def _watch(root: str, job: int, seen: int, seconds: float) -> dict[str, Any]:
    store = Store(root).open()
    return launch.watch(store, JobFiles(store, job), seen=seen, seconds=seconds)


def _resume(root: str, job: int) -> dict[str, Any]:
    store = Store(root).open()
    with locked(store.submit_lock):
        launch.resume(store, JobFiles(store, job))
    return {}


def _idle(command: list[str]) -> dict[str, Any]:
    require_idle(command)
    return {}


def _newest(root: str, spec: str, lock_timeout: int) -> dict[str, Any]:
    problem = apt.Apt(lock_timeout).update()
    return {"version": VersionSpec(spec).newest(list(apt.offers(packages.TOOL)), problem)}


def _stage(root: str, version: str, lock_timeout: int, allow_no_way_back: bool) -> dict[str, Any]:
    store = Store(root).create()
    with locked(store.submit_lock):
        # An upgrade that is under way needs the packages that it was staged with, to go on or to go back.
        if not (store.worker_runs() or "packages" in DeviceState(store).pending):
            l4t = facts.read_l4t(installed_packages())
            Upgrade(store.packages, lock_timeout).stage(version, l4t, allow_no_way_back=allow_no_way_back)
    return {}


def _diagnostics(root: str) -> dict[str, Any]:
    return {"archive": base64.b64encode(diagnostics.collect(Store(root).open())).decode()}


OPERATIONS: dict[str, Callable[..., dict[str, Any]]] = {
    "receive": _receive,
    "wait": _wait,
    "watch": _watch,
    "resume": _resume,
    "idle": _idle,
    "newest": _newest,
    "stage": _stage,
    "diagnostics": _diagnostics,
}
