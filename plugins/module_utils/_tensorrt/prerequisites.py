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

_COMPILER, _CUDLA = "nvidia-l4t-dla-compiler", "libcudla.so.1"
# It sorts before CUDA's own 000_cuda.conf, which may lead to an older libcudla.
_LOADER_PATH = Path("/etc/ld.so.conf.d/000-edgefleet-cudla.conf")
# From this TensorRT on: libcudla's package, and the oldest L4T whose compiler will do. JetPack 5's base has one.
_NEEDS = {(10,): ("libcudla-12-6", (36, 4)), (8, 6): ("libcudla-12-2", (36, 2)), (8,): ("libcudla-11-4", ())}


class MissingPackage(NamedTuple):
    package: str
    oldest: tuple[int, ...]
    is_absent: bool  # or else an older one is there, which may well do


def _resolved(library: str) -> str | None:
    found = re.search(rf"^\s*{re.escape(library)} .*=> (.*)$", run(["ldconfig", "-p"]).output, re.MULTILINE)
    return os.path.realpath(found[1]) if found else None


def _cudla_packages(packages: Mapping[str, Package]) -> list[str]:
    """Oldest first."""
    return sorted((name for name in packages if re.fullmatch(r"libcudla-\d+-\d+", name)), key=version_tuple)


def lacking(packages: Mapping[str, Package], tensorrt: str, l4t: str | None) -> list[MissingPackage]:
    """A library that no package has brought, and that the loader finds all the same, is left to its owner."""
    needs = next((each for since, each in _NEEDS.items() if version_tuple(tensorrt) >= since), None)
    if not needs or version_tuple(l4t or "")[:1] not in ((35,), (36,)):
        return []
    (cudla, oldest), found = needs, []
    there, compiler = _cudla_packages(packages), packages.get(_COMPILER)
    if version_tuple(there[-1]) < version_tuple(cudla) if there else not _resolved(_CUDLA):
        found.append(MissingPackage(cudla, (), not there))
    if version_tuple(compiler.version) < oldest if compiler else oldest and not _resolved("libnvdla_compiler.so"):
        found.append(MissingPackage(_COMPILER, oldest, not compiler))
    return found


def pin(tool: Apt, lack: MissingPackage, l4t: str | None) -> str | None:
    """The compiler of the board's own L4T, or else the nearest: a newer one might pull the rest of L4T along."""
    offers = sorted(
        (each for each in tool.offers(lack.package) if version_tuple(each) >= lack.oldest), key=version_tuple
    )
    own = [each for each in offers if upstream_version(each) == l4t]
    if not offers:
        return lack.package if lack.is_absent else None
    return f"{lack.package}={(own or offers)[0] if lack.oldest else offers[-1]}"


def unseen_cudla(packages: Mapping[str, Package]) -> str | None:
    """The newest packaged libcudla, if the loader finds none or an older package's."""
    paths = [
        os.path.realpath(path)
        for name in _cudla_packages(packages)
        for path in files_of(name)
        if path.endswith(f"/lib/{_CUDLA}")
    ]
    return paths[-1] if paths and _resolved(_CUDLA) in (None, *set(paths) - {paths[-1]}) else None


def tell_the_loader() -> None:
    if not Path((read_text(_LOADER_PATH) or "").strip(), _CUDLA).exists():
        remove(_LOADER_PATH)
    run_checked(["ldconfig"])
    if path := unseen_cudla(installed_packages()):
        write_file(_LOADER_PATH, [f"{os.path.dirname(path)}\n".encode()])
        run_checked(["ldconfig"])
