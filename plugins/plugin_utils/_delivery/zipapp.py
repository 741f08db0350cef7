# GNU General Public License v3.0+ (see COPYING)
"""The device's code: module_utils as one file that Python can run, and the few lines that start it from a pipe."""

from __future__ import annotations

import hashlib
import io
import zipfile
from pathlib import Path

from ...module_utils._store.layout import Store
from .._cache import Cache

_PACKAGE = Path(__file__).parents[2] / "module_utils"
# To compile the code takes longer than to survey a device. So root unpacks it here, where Python keeps the bytecode.
# Only root can write to /run, and a boot empties it.
_UNPACKED = "/run/edgefleet"
_MAIN = """\
import os, sys

if os.geteuid() == 0 and os.path.isdir({unpacked!r}):
    sys.path.insert(0, {unpacked!r})
from edgefleet_worker._steps.main import main

main()
"""
STARTED = "edgefleet has started"
LACKS_CODE = "edgefleet lacks its code"
_BOOTSTRAP = """\
import os, sys
if sys.version_info < {oldest_python!r}:
    sys.exit(1)
code, place = sys.stdin.buffer.read({size}), {unpacked!r}
if os.geteuid() or not os.path.isdir(place):
    import hashlib, io, tempfile, zipfile
    stored = {stored!r}
    if not code and os.path.isfile(stored) and os.access(stored, os.R_OK):
        code = open(stored, "rb").read(1 << 24)
    if hashlib.sha256(code).hexdigest() != stored[-64:]:
        sys.exit(print({lacks_code!r}))
    if os.geteuid():
        kept = tempfile.TemporaryDirectory()
        place = scratch = kept.name
    else:
        os.makedirs(os.path.dirname(place), 0o700, exist_ok=True)
        scratch = tempfile.mkdtemp(dir=os.path.dirname(place))
    zipfile.ZipFile(io.BytesIO(code)).extractall(scratch)
    if not os.path.isdir(place):
        os.rename(scratch, place)
sys.path.insert(0, place)
from edgefleet_worker._agent.serving import main
print({started!r}, flush=True)
main()
"""


def worker_bytes() -> bytes:
    """The same sources give the same bytes, so a device is sent each version's worker once."""
    members = {"edgefleet_worker/__init__.py": b""}
    for path in sorted(_PACKAGE.rglob("*.py")):
        members[f"edgefleet_worker/{path.relative_to(_PACKAGE)}"] = path.read_bytes()
    sources_digest = hashlib.sha256(repr(members).encode()).hexdigest()[:32]
    members["__main__.py"] = _MAIN.format(unpacked=f"{_UNPACKED}/{sources_digest}").encode()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.comment = sources_digest.encode()
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def worker_file(content: bytes) -> Path:
    """The worker as a file in the cache, whose name is its digest."""
    cache = Cache()
    digest = hashlib.sha256(content).hexdigest()
    return cache.files / cache.once("worker-2", digest, lambda: cache.add_bytes([content]))


def bootstrap(worker: bytes, oldest_python: tuple[int, ...], root: str, *, is_sent: bool) -> str:
    """A program that has the worker serve the request on standard input.

    If the worker ``is_sent``, it comes before the request. Otherwise the program looks for it where it was unpacked
    since the boot, and among the files of the store at ``root``.
    """
    sources_digest = worker[-32:].decode()  # an archive ends with its comment
    return _BOOTSTRAP.format(
        oldest_python=oldest_python,
        size=len(worker) if is_sent else 0,
        unpacked=f"{_UNPACKED}/{sources_digest}",
        stored=str(Store(root).files / hashlib.sha256(worker).hexdigest()),
        lacks_code=LACKS_CODE,
        started=STARTED,
    )
