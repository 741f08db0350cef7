"""Writes Debian packages. A fleet needs hundreds, and dpkg-deb would take longer than the boots."""

import functools
import io
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import PurePosixPath

Files = tuple[tuple[str, bytes], ...]


@functools.cache
def architecture() -> str:
    """The machine's own, since the real dpkg installs them."""
    return subprocess.run(["dpkg", "--print-architecture"], capture_output=True, text=True, check=True).stdout.strip()


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    description: str
    depends: tuple[str, ...] = ()
    # Pairs of a path, relative to the root, and its content or the link's target.
    files: Files = ()
    links: tuple[tuple[str, str], ...] = ()

    @property
    def filename(self) -> str:
        return f"{self.name}_{self.version}_{architecture()}.deb"

    def control(self, **extra: object) -> str:
        fields = {
            "Package": self.name,
            **extra,
            "Architecture": architecture(),
            "Maintainer": "Virtual fleet <root@localhost>",
            "Version": self.version,
            "Depends": ", ".join(self.depends),
            "Description": self.description,
        }
        return "".join(f"{key}: {value}\n" for key, value in fields.items() if value)

    def directories(self) -> list[str]:
        paths = [PurePosixPath(path) for path, _ in (*self.files, *self.links)]
        return sorted({str(parent) for path in paths for parent in path.parents[:-1]})


def file_mode(content: bytes) -> int:
    return 0o755 if content.startswith(b"#!") else 0o644


def _tar(directories: list[str], files: Files, links: tuple[tuple[str, str], ...]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in ["", *directories]:
            entry = tarfile.TarInfo(f"./{path}")
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(entry)
        for path, content in files:
            entry = tarfile.TarInfo(f"./{path}")
            entry.size, entry.mode = len(content), file_mode(content)
            archive.addfile(entry, io.BytesIO(content))
        for path, target in links:
            entry = tarfile.TarInfo(f"./{path}")
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()


@functools.cache
def archive(package: Package) -> bytes:
    members = {
        "debian-binary": b"2.0\n",
        "control.tar": _tar([], (("control", package.control().encode()),), ()),
        "data.tar": _tar(package.directories(), package.files, package.links),
    }
    # Every member has an even length, so none needs ar's padding.
    return b"!<arch>\n" + b"".join(
        f"{name:<16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode() + data for name, data in members.items()
    )
