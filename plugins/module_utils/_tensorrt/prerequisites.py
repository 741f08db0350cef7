# GNU General Public License v3.0+ (see COPYING)
"""libcudla and the DLA compiler. Up to JetPack 6 TensorRT loads only with both, yet depends on neither."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Mapping, NamedTuple

from .._system.apt import Apt
from .._system.dpkg import Package, files_of, installed_packages, upstream_version
from .._system.files import read_text, remove, write_file
from .._system.process import run, run_checked
from .installation import version_tuple

_COMPILER = "nvidia-l4t-dla-compiler"
_CUDLA = "libcudla.so.1"
# It sorts before CUDA's own 000_cuda.conf, which may lead to an older libcudla.
_LOADER_PATH = Path("/etc/ld.so.conf.d/000-edgefleet-cudla.conf")
# From this TensorRT on: libcudla's package, and the oldest L4T whose compiler will do. JetPack 5's base has one.
_NEEDS = {(10,): ("libcudla-12-6", (36, 4)), (8, 6): ("libcudla-12-2", (36, 2)), (8,): ("libcudla-11-4", ())}


class MissingPackage(NamedTuple):
    package: str
    oldest: tuple[int, ...]
    is_absent: bool  # or else an older one is there, which may well do


def _resolved(library: str) -> str | None:
    """The file that the loader finds for the library."""
    match = re.search(rf"^\s*{re.escape(library)} .*=> (.*)$", run(["ldconfig", "-p"]).output, re.MULTILINE)
    return os.path.realpath(match[1]) if match else None


def _cudla_packages(packages: Mapping[str, Package]) -> list[str]:
    """Oldest first."""
    return sorted((name for name in packages if re.fullmatch(r"libcudla-\d+-\d+", name)), key=version_tuple)


def _missing_cudla(packages: Mapping[str, Package], needed: str) -> MissingPackage | None:
    installed = _cudla_packages(packages)
    if not installed:
        return None if _resolved(_CUDLA) else MissingPackage(needed, oldest=(), is_absent=True)
    if version_tuple(installed[-1]) < version_tuple(needed):
        return MissingPackage(needed, oldest=(), is_absent=False)
    return None


def _missing_compiler(packages: Mapping[str, Package], oldest: tuple[int, ...]) -> MissingPackage | None:
    if not oldest:
        return None
    installed = packages.get(_COMPILER)
    if not installed:
        return None if _resolved("libnvdla_compiler.so") else MissingPackage(_COMPILER, oldest, is_absent=True)
    if version_tuple(installed.version) < oldest:
        return MissingPackage(_COMPILER, oldest, is_absent=False)
    return None


def lacking(packages: Mapping[str, Package], tensorrt: str, l4t: str | None) -> list[MissingPackage]:
    """A library that no package has brought, and that the loader finds all the same, is left to its owner."""
    since = next((version for version in _NEEDS if version_tuple(tensorrt) >= version), None)
    is_jetpack_5_or_6 = version_tuple(l4t or "")[:1] in ((35,), (36,))
    if not (since and is_jetpack_5_or_6):
        return []
    cudla_package, oldest_compiler = _NEEDS[since]
    cudla = _missing_cudla(packages, cudla_package)
    compiler = _missing_compiler(packages, oldest_compiler)
    return [missing for missing in (cudla, compiler) if missing]


def pin(apt: Apt, missing: MissingPackage, l4t: str | None) -> str | None:
    """What to ask apt for, if anything: the newest libcudla, or the compiler that is nearest to the board's L4T."""
    offers = [version for version in apt.offers(missing.package) if version_tuple(version) >= missing.oldest]
    offers.sort(key=version_tuple)
    if not offers:
        return missing.package if missing.is_absent else None
    if missing.package != _COMPILER:
        return f"{missing.package}={offers[-1]}"
    # A newer compiler might pull the rest of L4T along.
    version = next((offer for offer in offers if upstream_version(offer) == l4t), offers[0])
    return f"{missing.package}={version}"


def unseen_cudla(packages: Mapping[str, Package]) -> str | None:
    """The newest packaged libcudla, if the loader finds none or an older package's."""
    paths = []
    for name in _cudla_packages(packages):
        paths += [os.path.realpath(path) for path in files_of(name) if path.endswith(f"/lib/{_CUDLA}")]
    if not paths:
        return None
    newest = paths[-1]
    older = set(paths) - {newest}
    resolved = _resolved(_CUDLA)
    return newest if resolved is None or resolved in older else None


def tell_the_loader() -> None:
    listed_directory = (read_text(_LOADER_PATH) or "").strip()
    if not Path(listed_directory, _CUDLA).exists():
        remove(_LOADER_PATH)
    run_checked(["ldconfig"])
    if path := unseen_cudla(installed_packages()):
        write_file(_LOADER_PATH, [f"{os.path.dirname(path)}\n".encode()])
        run_checked(["ldconfig"])
