# GNU General Public License v3.0+ (see COPYING)
"""Writes that survive a loss of power, and reads that survive sysfs."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import shutil
from pathlib import Path
from typing import Any, Iterable, Iterator

from .._errors import Cause, FleetError

BLOCK = 1 << 20
MIB = 1 << 20
_F_SETPIPE_SZ = 1031  # fcntl names it from Python 3.10


def read_text(path: str | Path) -> str | None:
    """The text of a small file, or None. Not open(): a sleeping thermal zone makes that raise TypeError."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(descriptor, BLOCK), b"")).decode(errors="replace")
        finally:
            os.close(descriptor)
    except OSError:
        return None


def read_number(path: str | Path) -> int | None:
    try:
        return int(read_text(path) or "")
    except ValueError:
        return None


def widen_pipe(descriptor: int) -> None:
    """With the usual 64 KiB, both ends of a transfer spend their time waking each other."""
    with contextlib.suppress(OSError):  # only a pipe can be widened, and only on Linux
        fcntl.fcntl(descriptor, _F_SETPIPE_SZ, BLOCK)


def read_blocks(path: Path, offset: int = 0) -> Iterator[bytes]:
    with path.open("rb") as source:
        source.seek(offset)
        yield from iter(lambda: source.read(BLOCK), b"")


def read_json(path: Path) -> dict[str, Any]:
    """The mapping in a file; empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise FleetError(f"{path} is damaged. Check the disk, move the file away and run again.", Cause.DAMAGED_FILE)
    return content


def read_lines(path: Path) -> list[dict[str, Any]]:
    """The whole entries of a file of JSON lines. A line that a reset tore is left out."""
    values = []
    for line in (read_text(path) or "").split("\n"):
        with contextlib.suppress(ValueError):
            values.append(json.loads(line))
    return [value for value in values if isinstance(value, dict)]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def rename(source: Path, target: Path) -> None:
    os.replace(source, target)
    sync(target.parent)


def make_directory(path: Path, mode: int = 0o755) -> Path:
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(mode, exist_ok=True)
        path.chmod(mode)
        sync(path.parent)
    return path


def write_file(path: Path, blocks: Iterable[bytes], mode: int = 0o644) -> None:
    temporary = path.with_name(f".{path.name[:200]}.{os.getpid()}.tmp")
    try:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, mode)
        with open(descriptor, "wb") as target:
            os.fchmod(descriptor, mode)
            target.writelines(blocks)
            target.flush()
            os.fsync(descriptor)
        rename(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any], mode: int = 0o644) -> None:
    write_file(path, [json.dumps(content).encode(), b"\n"], mode)


def _line(entry: dict[str, Any]) -> bytes:
    # The line break comes first, so that an entry never joins a torn one before it.
    return b"\n" + json.dumps(entry).encode()


def write_lines(path: Path, entries: Iterable[dict[str, Any]]) -> None:
    write_file(path, map(_line, entries))


def append_line(path: Path, entry: dict[str, Any]) -> None:
    if not path.exists():
        write_lines(path, [entry])
        return
    with path.open("ab") as target:
        target.write(_line(entry))
        target.flush()
        os.fsync(target.fileno())


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def entries(directory: Path) -> list[Path]:
    return sorted(directory.iterdir()) if directory.is_dir() else []


def free_bytes(path: Path) -> int:
    """Room on the disk where ``path`` is, or would be."""
    nearest = next(place for place in (path, *path.parents) if place.exists())
    return shutil.disk_usage(nearest).free


def require_room(path: Path, needed: int, purpose: str) -> None:
    free = free_bytes(path)
    if free < needed:
        raise FleetError(
            f"{purpose} needs {needed // MIB} MiB, but the disk of {path} has {free // MIB} MiB free. "
            "Free some space, or set trt_engines_root to a larger disk.",
            Cause.DISK_FULL,
        )


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Take a lock that ends with this process, however that ends. Without ``wait``, raises BlockingIOError."""
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
