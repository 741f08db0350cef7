# GNU General Public License v3.0+ (see COPYING)
"""The engine store on a device: where things are, and whether they can be trusted."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path
from typing import Any, Callable

from .._errors import Cause, FleetError
from .._system.files import is_locked, locked, make_directory, write_json
from .spare import FileWithSpare, T

FORMAT = 1


def _forbidden_write_bits(mode: int, user: int, *, is_above_store: bool) -> int:
    if is_above_store and mode & stat.S_ISVTX:  # in a sticky directory nobody can swap our entry
        return 0
    if is_above_store and user != 0:  # a plain user's own group is often just them
        return stat.S_IWOTH
    return stat.S_IWOTH | stat.S_IWGRP


class Store:
    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.marker = self.root / "store.json"
        self.current = self.root / "current"
        self.releases = self.root / "releases"
        # The rest contains weights, secrets and code that root runs.
        self.private = self.root / "private"
        self.files = self.private / "files"
        self.built = self.private / "built"
        self.work = self.private / "work"
        self.jobs = self.private / "jobs"
        self.logs = self.private / "logs"
        self.timing = self.private / "timing"
        self.packages = self.private / "packages"
        self.kept_packages = self.private / "kept-packages"
        self.source = self.private / "source"
        self.jetpack = self.private / "jetpack.json"
        self.spares = self.private / "spares"
        self.unfinished = self.private / "unfinished"  # a release while it is made or deleted
        self.clock = self.private / "clock.json"
        self.worker = self.private / "worker.pyz"
        self.state = self.private / "state.json"
        self.options = self.private / "options.json"
        self.receipt = self.private / "receipt.json"
        self.log_copy = self.private / "release-log.json"
        self.turn = self.private / "turn"  # it exists from the operator's tasks before a turn until those after it
        self.tally = self.private / "probation.json"
        self.reserve = self.private / "reserve"
        self.journal = self.private / "journal.jsonl"
        self.black_box = self.private / "black-box.jsonl"
        self.digests = self.private / "digests.json"
        self.download = self.private / "download.json"
        self.download_lock = self.private / "download.lock"
        self.watched_lock = self.private / "watched.lock"
        self.patched = self.private / ".patched.tmp"
        self.link = self.private / "link.json"
        self.worker_lock = self.private / "worker.lock"
        self.submit_lock = self.private / "submit.lock"
        self.pulling = self.private / "pull"
        self.enrolment = self.pulling / "enrolment.json"
        self.pull_state = self.pulling / "state.json"
        self.device_key = self.pulling / "key"
        self.agent = self.pulling / "agent.pyz"
        self.earlier_agent = self.pulling / "agent-before.pyz"
        self.pull_lock = self.pulling / "lock"
        self.watcher_lock = self.private / "probation.lock"
        self.watcher_log = self.private / "probation.log"  # only where there is no systemd

    def with_spare(self, path: Path, decode: Callable[[Any], T], mode: int = 0o644) -> FileWithSpare[T]:
        spare = self.spares / "-".join(path.relative_to(self.root).parts)
        return FileWithSpare(path, spare, decode, mode)

    def read_marker(self) -> FileWithSpare[dict[str, int]]:
        return self.with_spare(self.marker, lambda content: {**content, "format": content["format"]})

    def require_readable(self) -> None:
        marker = self.read_marker().content or {}
        store_format = marker.get("format", FORMAT)
        if not isinstance(store_format, int) or store_format > FORMAT:
            raise FleetError(
                f"The store {self.root} has format {store_format}, and this version of the collection knows only up to "
                f"{FORMAT}. It was left untouched. Upgrade edgefleet.jetson.",
                Cause.NEWER_FORMAT,
            )

    def require_trusted(self) -> None:
        """Whoever can write here, or above here, could have root run their code."""
        user = os.geteuid()
        above = {*self.root.parents, *self.root.resolve().parents}
        for path in (*sorted(above), self.root, self.releases, self.private, self.worker):
            if not path.exists():
                continue
            status = path.stat()
            other_owners = {status.st_uid, path.lstat().st_uid} - {0, user}
            forbidden = _forbidden_write_bits(status.st_mode, user, is_above_store=path in above)
            if other_owners or status.st_mode & forbidden:
                trusted = "root" if user == 0 else "you"
                raise FleetError(
                    f"{path} can be written by others than {trusted}, so the store in "
                    f"{self.root} cannot be trusted. Correct its owner and mode, or set another trt_engines_root.",
                    Cause.UNTRUSTED_STORE,
                )

    def open(self) -> Store:
        self.require_trusted()
        self.require_readable()
        is_a_store = any(path.exists() for path in (self.marker, self.submit_lock, self.worker, self.state))
        if not is_a_store:
            in_the_way = [path.name for path in (self.current, self.releases, self.private) if os.path.lexists(path)]
            if in_the_way:
                raise FleetError(
                    f"{self.root} contains {' and '.join(in_the_way)} but is not an engine store. "
                    "Move that away, or set another trt_engines_root.",
                    Cause.UNTRUSTED_STORE,
                )
        return self

    def create(self) -> Store:
        self.open()
        if not (self.marker.exists() or self.private.exists()):
            make_directory(self.root)
            write_json(self.marker, {"format": FORMAT})
        make_directory(self.releases)
        make_directory(self.private, 0o700)
        self.require_trusted()
        return self

    def worker_runs(self) -> bool:
        return is_locked(self.worker_lock)

    def unless_a_job_runs(self, work: Callable[[], object]) -> None:
        """Never wait for a job. It settles the store itself, and may be restarting a service that waits for us."""
        with contextlib.ExitStack() as locks:
            with locked(self.submit_lock):
                if self.worker_runs():
                    return
                locks.enter_context(locked(self.worker_lock))
            work()
