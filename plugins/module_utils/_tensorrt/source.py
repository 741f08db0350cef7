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


def _lines_in(path: Path) -> list[re.Match[str]]:
    return list(_LINE.finditer(read_text(path) or ""))


def _local_repository(deb: Path, directory: Path) -> str:
    """Unpack the package, and return its line for apt. Its digest has vouched for it, so it needs no key."""
    name_query = run(["dpkg-deb", "--field", str(deb), "Package"])
    is_package = name_query.status == 0
    if is_package and "cross" in name_query.output:
        raise FleetError(
            f"tensorrt_source is {name_query.tail(1)}, which is for cross-compiling on a PC. "
            "Take the one with tegra or l4t in its name.",
            Cause.APT_SOURCE,
        )
    require_room(directory, deb.stat().st_size + 64 * MIB, "Unpacking tensorrt_source")
    unpacked = make_directory(directory / "unpacked")
    if is_package:
        run_checked(["dpkg-deb", "--extract", str(deb), str(unpacked)], cause=Cause.APT_SOURCE, timeout=_UNPACK_SECONDS)
    for path in sorted(unpacked.glob("etc/apt/sources.list.d/*.list")):
        for line in _lines_in(path):
            if line["uri"].startswith("file:"):
                place = unpacked / line["uri"][len("file:") :].lstrip("/")
                return f"deb [trusted=yes] {place.as_uri()} {line['suite']}{line['rest']}"
    raise FleetError(
        f"tensorrt_source holds no apt repository ({name_query.tail(1)}). "
        "It must be NVIDIA's nv-tensorrt-local-tegra-repo package.",
        Cause.APT_SOURCE,
    )


def _place(line: re.Match[str]) -> tuple[str, str]:
    return line["uri"].rstrip("/"), line["suite"]


def _system_places() -> set[tuple[str, str]]:
    lists = [_SYSTEM / "sources.list", *_SYSTEM.glob("sources.list.d/*.list")]
    return {_place(line) for path in lists for line in _lines_in(path)}


def _apt_source(source: PackageSource, directory: Path) -> str:
    """Write the source's key, and return its line for apt."""
    line = _LINE.match(source.apt or "")
    if not line or _place(line) in _system_places():
        return ""  # the system has it, and apt refuses one source with two keys
    options = (line["options"] or "").split()
    if source.key:
        key = base64.b64decode(source.key)
        path = directory / ("key.asc" if key.startswith(b"-----BEGIN") else "key.gpg")  # apt goes by the suffix
        write_file(path, [key])
        options = [option for option in options if not option.startswith("signed-by=")]
        options.append(f"signed-by={path}")
    repository = f"{line['uri']} {line['suite']}{line['rest']}"
    return f"deb [{' '.join(options)}] {repository}" if options else f"deb {repository}"


def apt_with(source: PackageSource | None, directory: Path, deb: Callable[[], Path], lock_timeout: float) -> Apt:
    """``deb`` is called only if the local repository is not unpacked yet, and its file is then removed."""
    if not source:
        return Apt(lock_timeout)
    parts = directory / "sources.list.d"
    source_digest = digest_value(source.sha256 or source.to_json())
    our_list = parts / f"edgefleet-{source_digest[:16]}.list"
    is_unpacked = source.sha256 and our_list.exists()
    if not is_unpacked:
        package = deb() if source.sha256 else None
        remove(directory)
        make_directory(parts)
        line = _local_repository(package, directory) if package else _apt_source(source, directory)
        os.sync()
        write_file(our_list, [f"{line}\n".encode()], 0o600)
        if package:
            remove(package)
    for path in entries(parts):
        if path != our_list:
            remove(path)
    for path in entries(_SYSTEM / "sources.list.d"):
        (parts / path.name).symlink_to(path)
    caches = {f"Dir::Cache::{name}": directory / f"{name}.bin" for name in ("pkgcache", "srcpkgcache")}
    # apt's own user cannot read in the store.
    return Apt(lock_timeout, {"Dir::Etc::SourceParts": parts, "APT::Sandbox::User": "root", **caches})
