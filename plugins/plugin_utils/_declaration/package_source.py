# GNU General Public License v3.0+ (see COPYING)
"""tensorrt_source: how it is read, and its files."""

from __future__ import annotations

import base64
import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._contract.order import PackageSource
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.source import MAX_BYTES
from . import values
from .options import url
from .sources import Sources

_FORMS = ({"deb"}, {"deb", "sha256"}, {"url", "sha256"}, {"apt"}, {"apt", "key"})
_MAX_KEY_BYTES = 1 << 20
_ARMOUR = "-----BEGIN PGP PUBLIC KEY BLOCK-----"


def _apt_line(value: Any) -> str:
    line = re.fullmatch(r"(?:deb +)?((?:\[[^]]*\] *)?[a-z+]+:\S+ +(?:\S*/|[^\s#]+(?: +[^\s#]+)+))", values.text(value))
    if not line:
        raise FleetError("must be one line as in sources.list: `deb URL SUITE COMPONENT`, or `deb URL /`.")
    return f"deb {line[1]}"


def _file(value: Any) -> str:
    if "://" in values.text(value):
        raise FleetError("must be a file on the controller. Download it, or for the package give url and sha256.")
    return values.text(value)


def read_source(value: Any) -> dict[str, str]:
    readers = {"deb": _file, "url": url, "sha256": values.sha256, "apt": _apt_line, "key": _file}
    read: dict[str, str] = values.nested(readers)(values.mapping_or_text(value))
    if read and set(read) not in _FORMS:
        raise FleetError(f"has {' and '.join(read)}. Give deb; or url and sha256; or apt and its key.")
    return read


def _key(name: str, sources: Sources) -> str:
    path = sources.locate(name)
    content = path.read_bytes() if path.stat().st_size <= _MAX_KEY_BYTES else b""
    text = content.decode(errors="replace")
    if _ARMOUR in text:
        content = "\n".join([*text[text.index(_ARMOUR) :].splitlines(), ""]).encode()
    elif content[:1] not in (b"\x98", b"\x99", b"\xc6"):  # the three ways to begin a public key's packet
        raise FleetError(f"{path} is no OpenPGP public key. Give the .gpg, .asc or .pub file of that source.")
    return base64.b64encode(content).decode()


def _deb(name: str, expected: str | None, sources: Sources) -> str:
    path = sources.locate(name)
    if path.stat().st_size > MAX_BYTES:
        raise FleetError(f"{path} is larger than {MAX_BYTES >> 30} GiB, the limit.")
    digest = sources.add(path)
    with path.open("rb") as package:
        if package.read(21) != b"!<arch>\ndebian-binary":
            raise FleetError(f"{path} is no Debian package. Download NVIDIA's local-repository .deb, not the tarball.")
    if expected not in (None, digest):
        raise FleetError(f"{path} has sha256 {digest}, not {expected}. Download it again, or correct sha256.")
    return digest


def is_at_hand(read: Mapping[str, str] | None, sources: Sources) -> bool:
    """Whether the files that the source names on the controller are there."""
    if not read:
        return True
    return all(sources.place_of(read[name]).exists() for name in ("deb", "key") if name in read)


def pin_source(read: Mapping[str, str] | None, sources: Sources) -> PackageSource | None:
    if not read:
        return None
    if "deb" in read:
        return PackageSource(_deb(read["deb"], read.get("sha256"), sources))
    fields = dict(read)
    if "key" in read:
        fields["key"] = _key(read["key"], sources)
    return PackageSource(**fields)
