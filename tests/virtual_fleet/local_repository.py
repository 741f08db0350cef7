"""NVIDIA's other way to ship TensorRT: one package that holds a signed repository, and only adds it as a source."""

import functools
import gzip
import subprocess
import tempfile
from pathlib import Path

from . import deb, packages
from .deb import Package
from .device import FleetError
from .onboard.profiles import PROFILES, has_prefix
from .repository import index_of, release_of


@functools.cache
def _sign(release: str) -> tuple[bytes, bytes]:
    """With a new key. Returns InRelease and the keyring."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # the path of the agent's socket must be short

        def gpg(*arguments: str) -> bytes:
            command = ["gpg", "--homedir", home, "--batch", "--passphrase=", "--faked-system-time=20250108T000000!"]
            return subprocess.run(
                [*command, *arguments], input=release.encode(), capture_output=True, check=True
            ).stdout

        try:
            gpg("--quick-generate-key", "Virtual fleet", "ed25519", "sign", "never")
            return gpg("--clearsign"), gpg("--export")
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=False)


def repository_package(prefix: str) -> Package:
    found = [(each.release, version) for each in PROFILES.values() for version in each.release.elsewhere]
    release, version = next((each for each in found if has_prefix(each[1], prefix)), (None, ""))
    if not release:
        raise FleetError(f"no local repository of {prefix}; there are {', '.join(sorted({v for _, v in found}))}")
    contents = packages.tensorrt(release, version)
    ubuntu, dotted = release.ubuntu[0].replace(".", ""), ".".join(map(str, packages.numbers(version)[:3]))
    name = f"nv-tensorrt-local-tegra-repo-ubuntu{ubuntu}-{dotted}-cuda-{version.partition('+cuda')[2]}"
    index = index_of(contents, ".").encode()
    indices = {"Packages": index, "Packages.gz": gzip.compress(index, mtime=0)}
    keyring = "nv-tensorrt-local-tegra-0123ABCD-keyring.gpg"
    signed, key = _sign(release_of(indices))
    files = {**indices, "InRelease": signed, keyring: key, **{each.filename: deb.archive(each) for each in contents}}
    source = f"deb [signed-by=/usr/share/keyrings/{keyring}] file:///var/{name} /\n".encode()
    placed = [(f"var/{name}/{file}", content) for file, content in files.items()]
    return Package(
        name, "1.0-1", "TensorRT repository", files=(*placed, (f"etc/apt/sources.list.d/{name}.list", source))
    )


def local_repository(prefix: str, path: str | Path) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(deb.archive(repository_package(prefix)))
    return Path(path)
