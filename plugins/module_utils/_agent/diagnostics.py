# GNU General Public License v3.0+ (see COPYING)
"""One archive for a forum post. Only named text goes in, so it can contain no engine and no weights."""

from __future__ import annotations

import base64
import contextlib
import io
import json
import os
import tarfile
from pathlib import Path
from typing import Iterable, Iterator, Mapping, Tuple

from .._board import facts, sensors
from .._board.power import NVPMODEL
from .._engines.secrets import redact, secrets_of
from .._errors import FleetError
from .._store.contents import StoreContents
from .._store.jobs import all_jobs
from .._store.journal import Journal
from .._store.layout import Store
from .._system.dpkg import installed_packages
from .._system.files import MIB, entries
from .._system.process import run
from .black_box import close_interrupted

Contents = Iterator[Tuple[str, str]]  # the name of each file, and its text
MAX_FILE_BYTES = 2 * MIB
_MAX_PSTORE_FILES = 20
_COMMANDS = {
    "uname.txt": ["uname", "-srvm"],
    "packages.txt": ["dpkg-query", "-W", "nvidia-*", "libnv*", "tensorrt*", "cuda-*", "libcud*"],
    "nvpmodel.txt": [NVPMODEL, "-q", "--verbose"],
    "jetson_clocks.txt": ["/usr/bin/jetson_clocks", "--show"],
}
_PREVIOUS_BOOT = ["journalctl", "-b", "-1", "--no-pager", "-n", "5000"]
_SYSTEM_FILES = ("/etc/nv_tegra_release", "/etc/nv_boot_control.conf", "/etc/nvpmodel.conf")
_PSTORES = {"pstore": "/sys/fs/pstore", "pstore-saved": "/var/lib/systemd/pstore"}


def _tail(path: Path) -> str:
    with path.open("rb") as source:
        source.seek(max(0, os.fstat(source.fileno()).st_size - MAX_FILE_BYTES))
        return source.read(MAX_FILE_BYTES).decode(errors="replace")


def _readable(files: Mapping[str, Path]) -> Contents:
    for name, path in files.items():
        with contextlib.suppress(OSError):
            yield name, _tail(path)


def _secrets(store: Store) -> list[str]:
    models = []
    commands = [StoreContents(store).options.trtexec]
    for files in all_jobs(store):
        with contextlib.suppress(FleetError):
            order = files.read().job
            models += order.models
            commands.append(order.options.trtexec)
    for release in StoreContents(store).all_releases():
        models.extend(release.recipes().values())
    return secrets_of(models, commands)


def board_and_builds(store: Store) -> Contents:
    journal = Journal(store)
    if not store.worker_runs():
        close_interrupted(store, journal)
    board = {**facts.gather(installed_packages(), store.root), "reset_reason": sensors.reset_reason()}
    yield "board.json", json.dumps(board, indent=1)
    yield "attempts.json", json.dumps([attempt.to_json(defaults=True) for attempt in journal.attempts], indent=1)
    engines = {name: record.to_facts() for name, record in StoreContents(store).live.engines.items()}
    yield "engines.json", json.dumps(engines, indent=1)
    for name, command in _COMMANDS.items():
        yield name, run(command).output
    yield from _readable({Path(path).name: Path(path) for path in _SYSTEM_FILES})
    yield from _readable({"black-box.jsonl": store.black_box})
    yield from _readable({f"logs/{path.name}": path for path in entries(store.logs)})


def _system_logs() -> Contents:
    yield "dmesg.txt", run(["dmesg"]).output
    previous = run(_PREVIOUS_BOOT)
    journal = previous.output
    if previous.status:
        journal = f"There is no journal of the previous boot; the provision playbook keeps one.\n{journal}"
    yield "previous-boot.txt", journal
    for folder, directory in _PSTORES.items():
        paths = sorted(Path(directory).rglob("*"))[:_MAX_PSTORE_FILES]
        yield from _readable({f"{folder}/{path.name}": path for path in paths})


def pack(store: Store, folder: str, contents: Iterable[tuple[str, str]]) -> str:
    """Returns a tar.gz as base64, with the store's secrets hidden."""
    secrets = _secrets(store)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in contents:
            data = redact(text, secrets)[-MAX_FILE_BYTES:].encode()
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return base64.b64encode(archive.getvalue()).decode()


def collect(store: Store) -> str:
    return pack(store, "diagnostics", [*board_and_builds(store), *_system_logs()])
