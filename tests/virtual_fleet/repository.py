"""NVIDIA's apt repository in miniature, on the device's own disk, and what a flash has installed from it."""

import gzip
import hashlib
import shutil
from pathlib import Path
from types import SimpleNamespace

from . import deb, packages
from .deb import Package
from .device import FleetError
from .image import put
from .onboard.profiles import has_prefix

ROOT = "srv/jetson"
SOURCE_LIST = "apt/sources.list.d/nvidia-l4t-apt-source.list"


def _suite(release: SimpleNamespace) -> str:
    return "r" + str(release.l4t).rpartition(".")[0]


def _soc(profile: SimpleNamespace) -> str:
    return str(profile.board.soc.name).replace("tegra", "t")


def _source(part: str, release: SimpleNamespace) -> str:
    return f"deb [trusted=yes] file:/{ROOT}/{part} {_suite(release)} main\n"


def source_list(profile: SimpleNamespace, *, broken: bool = False) -> str:
    return "".join(_source(part, profile.release) for part in ("common", "<SOC>" if broken else _soc(profile)))


def other_source(profile: SimpleNamespace) -> str:
    """Of the TensorRT that is not the suite's own. A flash does not set it up."""
    return _source("other", profile.release.successor or profile.release)


def _others(release: SimpleNamespace) -> list[str]:
    return list(release.successor.offers if release.successor else release.elsewhere)


def offered(profile: SimpleNamespace, prefix: str) -> str:
    versions = [*profile.release.offers, *_others(profile.release)]
    for version in versions:
        if has_prefix(version, prefix):
            return str(version)
    raise FleetError(f"no TensorRT {prefix} for this device; there are {', '.join(versions)}")


def tensorrt_install_list(profile: SimpleNamespace, version: str) -> list[str]:
    release = profile.release.successor if version in _others(profile.release) else None
    release = release or profile.release
    wanted = packages.tensorrt(release, version) + packages.cuda(release) + packages.dla_compiler(release, release.l4t)
    return [f"{package.name}={package.version}" for package in wanted]


def installed_tensorrt(disk: Path) -> str:
    """The version of libnvinfer-bin, or nothing."""
    for stanza in (disk / "var/lib/dpkg/status").read_text().split("\n\n"):
        if stanza.startswith("Package: libnvinfer-bin\n") and " ok installed\n" in stanza:
            return stanza.partition("\nVersion: ")[2].partition("\n")[0]
    return ""


def preinstall(profile: SimpleNamespace, disk: Path, upper: Path) -> None:
    release, database = profile.release, disk / "var/lib/dpkg"
    installed, automatic = packages.l4t_base(release, release.l4t), []
    if profile.tensorrt:
        meta = packages.metapackages(release)
        parts = [*packages.cuda(release), *packages.tensorrt(release, offered(profile, profile.tensorrt))]
        installed += [*packages.dla_compiler(release, release.l4t), *meta, *parts]
        automatic = [*meta[1:], *parts] if meta else []
    for package in installed:
        for directory in package.directories():
            (upper / directory).mkdir(exist_ok=True)
        for path, content in package.files:
            (upper / path).write_bytes(content)
            (upper / path).chmod(deb.file_mode(content))
        for path, target in package.links:
            (upper / path).symlink_to(target)
        owned = [".", *package.directories(), *(path for path, _ in (*package.files, *package.links))]
        put(database / f"info/{package.name}.list", "".join(f"/{path}\n" for path in owned))
        put(database / f"info/{package.name}.md5sums", "")
    put(database / "info/format", "1\n")
    put(database / "status", "".join(package.control(Status="install ok installed") + "\n" for package in installed))
    marks = (f"Package: {each.name}\nArchitecture: {deb.architecture()}\nAuto-Installed: 1\n\n" for each in automatic)
    put(disk / "var/lib/apt/extended_states", "".join(marks))


def index_of(contents: list[Package], folder: str) -> str:
    def entry(package: Package) -> str:
        data = deb.archive(package)
        digest = hashlib.sha256(data).hexdigest()
        return package.control(Filename=f"{folder}/{package.filename}", Size=len(data), SHA256=digest) + "\n"

    return "".join(map(entry, contents))


def release_of(indices: dict[str, bytes], **fields: str) -> str:
    fields = {"Origin": "Nvidia", **fields, "Date": "Wed, 08 Jan 2025 00:00:00 UTC"}
    sums = (f" {hashlib.sha256(data).hexdigest()} {len(data)} {name}\n" for name, data in indices.items())
    return "".join([*(f"{name}: {value}\n" for name, value in fields.items()), "SHA256:\n", *sums])


def _publish_part(disk: Path, part: str, suite: str, contents: list[Package], refresh_lists: bool) -> None:
    root = disk / ROOT / part
    shutil.rmtree(root, ignore_errors=True)
    index_name = f"main/binary-{deb.architecture()}/Packages"
    (root / "dists" / suite / index_name).parent.mkdir(parents=True)
    (root / "pool").mkdir()
    for package in contents:
        (root / "pool" / package.filename).write_bytes(deb.archive(package))
    index = index_of(contents, "pool")
    # Compressed only: apt would link to a plain index, and so see changes without an update.
    packed = gzip.compress(index.encode(), mtime=0)
    (root / "dists" / suite / f"{index_name}.gz").write_bytes(packed)
    indices = {index_name: index.encode(), f"{index_name}.gz": packed}
    release = release_of(indices, Suite=suite, Codename=suite, Architectures=deb.architecture(), Components="main")
    put(root / "dists" / suite / "Release", release)
    for name, text in (("Release", release), (index_name, index)) if refresh_lists else ():
        listed = disk / "var/lib/apt/lists" / f"/{ROOT}/{part}/dists/{suite}/{name}".replace("/", "_")
        listed.unlink(missing_ok=True)
        put(listed, text)


def _beside_tensorrt(release: SimpleNamespace) -> list[Package]:
    compilers = [each for l4t in (release.l4t, release.next_l4t) for each in packages.dla_compiler(release, l4t)]
    return [*packages.cuda(release), *compilers, *packages.metapackages(release)]


def publish(
    profile: SimpleNamespace, disk: Path, *, refresh_lists: bool, gone: str = "", kernel_after: str = ""
) -> None:
    """`gone` is a TensorRT that is no longer offered; those newer than `kernel_after` need the next kernel."""
    release, successor = profile.release, profile.release.successor
    update = packages.l4t_base(release, release.next_l4t)

    def tensorrt(owner: SimpleNamespace, versions: list[str]) -> list[Package]:
        found = []
        for version in (each for each in versions if each != gone):
            needs_kernel = kernel_after and packages.numbers(version) > packages.numbers(kernel_after)
            kernel = (f"nvidia-l4t-kernel (>= {update[1].version})",)
            found += packages.tensorrt(owner, version, kernel if needs_kernel else ())
        return found

    common = _beside_tensorrt(release) + tensorrt(release, release.offers)
    other = (_beside_tensorrt(successor) if successor else []) + tensorrt(successor or release, _others(release))
    _publish_part(disk, "common", _suite(release), common, refresh_lists)
    _publish_part(disk, _soc(profile), _suite(release), packages.l4t_base(release, release.l4t) + update, refresh_lists)
    _publish_part(disk, "other", _suite(successor or release), other, refresh_lists=False)
    for cache in (disk / "var/cache/apt").glob("*.bin"):
        cache.unlink()
