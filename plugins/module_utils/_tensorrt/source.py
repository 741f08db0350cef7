# GNU General Public License v3.0+ (see COPYING)
"""tensorrt_source, for our own calls of apt. The system's sources and its list of packages never learn of it."""

from __future__ import annotations

import base64
import os
import re
from pathlib import Path
from typing import Callable

from .._contract.codec import digest_value
from .._contract.order import PackageSource
from .._errors import Cause, FleetError
from .._system.apt import Apt
from .._system.files import MIB, entries, make_directory, read_text, remove, require_room, write_file
from .._system.process import run, run_checked

_SYSTEM = Path("/etc/apt")
_LINE = re.compile(
    r"^\s*deb\s+(?:\[(?P<options>[^]]*)\]\s*)?(?P<uri>\S+)\s+(?P<suite>\S+)(?P<rest>[^#\n]*)", re.MULTILINE
)
_UNPACK_SECONDS = 3600
MAX_BYTES = 8 << 30


def _local_repository(deb: Path, directory: Path) -> str:
    """Its digest has vouched for it, so it needs no key."""
    name = run(["dpkg-deb", "--field", str(deb), "Package"])
    if "cross" in name.output and not name.status:
        raise FleetError(
            f"tensorrt_source is {name.tail(1)}, which is for cross-compiling on a PC. "
            "Take the one with tegra or l4t in its name.",
            Cause.APT_SOURCE,
        )
    require_room(directory, deb.stat().st_size + 64 * MIB, "Unpacking tensorrt_source")
    unpacked = make_directory(directory / "unpacked")
    if not name.status:
        run_checked(["dpkg-deb", "--extract", str(deb), str(unpacked)], cause=Cause.APT_SOURCE, timeout=_UNPACK_SECONDS)
    for path in sorted(unpacked.glob("etc/apt/sources.list.d/*.list")):
        for line in (each for each in _LINE.finditer(read_text(path) or "") if each["uri"].startswith("file:")):
            place = unpacked / line["uri"][len("file:") :].lstrip("/")
            return f"deb [trusted=yes] {place.as_uri()} {line['suite']}{line['rest']}"
    raise FleetError(
        f"tensorrt_source holds no apt repository ({name.tail(1)}). "
        "It must be NVIDIA's nv-tensorrt-local-tegra-repo package.",
        Cause.APT_SOURCE,
    )


def _place(line: re.Match[str]) -> tuple[str, str]:
    return line["uri"].rstrip("/"), line["suite"]


def _apt_source(source: PackageSource, directory: Path) -> str:
    line = _LINE.match(source.apt or "")
    lists = (read_text(path) or "" for path in (_SYSTEM / "sources.list", *_SYSTEM.glob("sources.list.d/*.list")))
    if not line or _place(line) in {_place(each) for text in lists for each in _LINE.finditer(text)}:
        return ""  # the system has it, and apt refuses one source with two keys
    options = (line["options"] or "").split()
    if source.key:
        key = base64.b64decode(source.key)
        path = directory / ("key.asc" if key.startswith(b"-----BEGIN") else "key.gpg")  # apt goes by the suffix
        write_file(path, [key])
        options = [*(each for each in options if not each.startswith("signed-by=")), f"signed-by={path}"]
    return f"deb {'[' + ' '.join(options) + '] ' if options else ''}{line['uri']} {line['suite']}{line['rest']}"


def apt_with(source: PackageSource | None, directory: Path, deb: Callable[[], Path], lock_timeout: float) -> Apt:
    """``deb`` is called only if the local repository is not unpacked yet, and its file is then removed."""
    if not source:
        return Apt(lock_timeout)
    parts = directory / "sources.list.d"
    own = parts / f"edgefleet-{digest_value(source.sha256 or source.to_json())[:16]}.list"
    if not (source.sha256 and own.exists()):
        package = deb() if source.sha256 else None
        remove(directory)
        make_directory(parts)
        line = _local_repository(package, directory) if package else _apt_source(source, directory)
        os.sync()
        write_file(own, [f"{line}\n".encode()], 0o600)
        if package:
            remove(package)
    for path in (each for each in entries(parts) if each != own):
        remove(path)
    for path in entries(_SYSTEM / "sources.list.d"):
        (parts / path.name).symlink_to(path)
    caches = {f"Dir::Cache::{name}": directory / f"{name}.bin" for name in ("pkgcache", "srcpkgcache")}
    # apt's own user cannot read in the store.
    return Apt(lock_timeout, {"Dir::Etc::SourceParts": parts, "APT::Sandbox::User": "root", **caches})
