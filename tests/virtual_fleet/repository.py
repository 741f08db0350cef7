"""NVIDIA's apt repository in miniature, on the device's own disk, and what a flash has installed from it."""

import gzip
import hashlib
import shutil
from pathlib import Path
from types import SimpleNamespace

from . import deb
from .deb import Package
from .device import FleetError
from .image import put
from .onboard import launch
from .onboard.profiles import has_prefix

ROOT = "srv/jetson"
SOURCE_LIST = "apt/sources.list.d/nvidia-l4t-apt-source.list"
LIB = "usr/lib/aarch64-linux-gnu"
OLD_TRTEXEC, NEW_TRTEXEC = "usr/src/tensorrt/bin/trtexec", "usr/bin/trtexec"


def _suite(profile: SimpleNamespace) -> str:
    return "r" + str(profile.release.l4t).rpartition(".")[0]


def _soc(profile: SimpleNamespace) -> str:
    return str(profile.board.soc.name).replace("tegra", "t")


def source_list(profile: SimpleNamespace, *, broken: bool = False) -> str:
    parts = ["common", "<SOC>" if broken else _soc(profile)]
    return "".join(f"deb [trusted=yes] file:/{ROOT}/{part} {_suite(profile)} main\n" for part in parts)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.partition("-")[0].split(".")))


def _cudart(release: SimpleNamespace) -> Package:
    major, minor, _ = release.cuda.split(".")
    library = f"usr/local/cuda-{major}.{minor}/lib64/libcudart.so.{major}"
    name = f"cuda-cudart-{major}-{minor}"
    return Package(name, f"{release.cuda}-1", "CUDA Runtime native Libraries", files=((library, release.cuda),))


def _l4t(release: SimpleNamespace, l4t: str) -> list[Package]:
    version = f"{l4t}-{release.stamp}"
    return [
        Package("nvidia-l4t-core", version, "NVIDIA Core Package"),
        Package("nvidia-l4t-kernel", f"{release.kernel}-tegra-{version}", "NVIDIA Kernel Package"),
        Package("nvidia-l4t-bootloader", version, "NVIDIA Bootloader Package"),
    ]


def _dla_compiler(release: SimpleNamespace) -> list[Package]:
    files = ((f"{LIB}/nvidia/libnvdla_compiler.so", release.l4t),)
    version = f"{release.l4t}-{release.stamp}"
    return [Package("nvidia-l4t-dla-compiler", version, "NVIDIA DLA Compiler", files=files)] * (release.major == 36)


def _tensorrt(release: SimpleNamespace, version: str, also_needs: tuple[str, ...] = ()) -> list[Package]:
    numbers = _numbers(version)
    major, dotted = numbers[0], ".".join(map(str, numbers[:3]))
    # JetPack 5's packages leave out the build number.
    full = ".".join(map(str, (*numbers, 2)[:4]))

    def library(name: str, stem: str, description: str, *depends: str) -> Package:
        files, links = ((f"{LIB}/{stem}.so.{dotted}", full),), ((f"{LIB}/{stem}.so.{major}", f"{stem}.so.{dotted}"),)
        return Package(f"{name}{major}", version, description, depends, files, links)

    core = f"libnvinfer{major} (= {version})"
    libraries = [
        library("libnvinfer", "libnvinfer", "TensorRT runtime libraries", _cudart(release).name, *also_needs),
        library("libnvinfer-plugin", "libnvinfer_plugin", "TensorRT plugin libraries", core),
        library("libnvonnxparsers", "libnvonnxparser", "TensorRT ONNX libraries", core),
    ]
    exact = tuple(f"{package.name} (= {version})" for package in libraries)
    files = (
        (NEW_TRTEXEC if numbers >= (10, 16) else OLD_TRTEXEC, launch.script("trtexec", "trtexec.cli", "main", full)),
    )
    links = ((OLD_TRTEXEC, f"/{NEW_TRTEXEC}"),) if numbers[:2] == (10, 16) else ()
    return [
        *libraries,
        Package("libnvinfer-bin", version, "TensorRT binaries", exact, files, links),
        Package("tensorrt-libs", version, "Meta package for TensorRT runtime libraries", exact),
    ]


def _offered(profile: SimpleNamespace, prefix: str) -> str:
    for version in profile.release.offers:
        if has_prefix(version, prefix):
            return str(version)
    raise FleetError(f"no TensorRT {prefix} for this device; there are {', '.join(profile.release.offers)}")


def tensorrt_install_list(profile: SimpleNamespace, prefix: str) -> list[str]:
    packages = _tensorrt(profile.release, _offered(profile, prefix)) + _dla_compiler(profile.release)
    return [f"{package.name}={package.version}" for package in packages]


def installed_tensorrt(disk: Path) -> str:
    """The version of libnvinfer-bin, or nothing."""
    for stanza in (disk / "var/lib/dpkg/status").read_text().split("\n\n"):
        if stanza.startswith("Package: libnvinfer-bin\n") and " ok installed\n" in stanza:
            return stanza.partition("\nVersion: ")[2].partition("\n")[0]
    return ""


def preinstall(profile: SimpleNamespace, disk: Path, upper: Path) -> None:
    release = profile.release
    packages = _l4t(release, release.l4t)
    if profile.tensorrt:
        packages += [
            _cudart(release),
            *_dla_compiler(release),
            *_tensorrt(release, _offered(profile, profile.tensorrt)),
        ]
    database = disk / "var/lib/dpkg"
    for package in packages:
        for directory in package.directories():
            (upper / directory).mkdir(exist_ok=True)
        for path, text in package.files:
            put(upper / path, text, deb.file_mode(text))
        for path, target in package.links:
            (upper / path).symlink_to(target)
        owned = [".", *package.directories(), *(path for path, _ in package.files + package.links)]
        put(database / f"info/{package.name}.list", "".join(f"/{path}\n" for path in owned))
        put(database / f"info/{package.name}.md5sums", "")
    put(database / "info/format", "1\n")
    put(database / "status", "".join(package.control(Status="install ok installed") + "\n" for package in packages))


def _publish_part(disk: Path, part: str, suite: str, packages: list[Package], refresh_lists: bool) -> None:
    root = disk / ROOT / part
    shutil.rmtree(root, ignore_errors=True)
    index_name = f"main/binary-{deb.architecture()}/Packages"
    (root / "dists" / suite / index_name).parent.mkdir(parents=True)
    (root / "pool").mkdir()
    index = ""
    for package in packages:
        data = deb.archive(package)
        (root / "pool" / package.filename).write_bytes(data)
        digest = hashlib.sha256(data).hexdigest()
        index += package.control(Filename=f"pool/{package.filename}", Size=len(data), SHA256=digest) + "\n"
    # Compressed only: apt would link to a plain index, and so see changes without an update.
    packed = gzip.compress(index.encode(), mtime=0)
    (root / "dists" / suite / f"{index_name}.gz").write_bytes(packed)
    release = f"Origin: Nvidia\nSuite: {suite}\nCodename: {suite}\nDate: Wed, 08 Jan 2025 00:00:00 UTC\n"
    release += f"Architectures: {deb.architecture()}\nComponents: main\nSHA256:\n"
    for name, data in ((index_name, index.encode()), (f"{index_name}.gz", packed)):
        release += f" {hashlib.sha256(data).hexdigest()} {len(data)} {name}\n"
    put(root / "dists" / suite / "Release", release)
    for name, text in (("Release", release), (index_name, index)) if refresh_lists else ():
        listed = disk / "var/lib/apt/lists" / f"/{ROOT}/{part}/dists/{suite}/{name}".replace("/", "_")
        listed.unlink(missing_ok=True)
        put(listed, text)


def publish(
    profile: SimpleNamespace, disk: Path, *, refresh_lists: bool, gone: str = "", kernel_after: str = ""
) -> None:
    """`gone` is a TensorRT that is no longer offered; those newer than `kernel_after` need the next kernel."""
    release = profile.release
    update = _l4t(release, release.next_l4t)
    common = [_cudart(release)]
    for version in release.offers:
        needs_kernel = kernel_after and _numbers(version) > _numbers(kernel_after)
        if version != gone:
            kernel = (f"nvidia-l4t-kernel (>= {update[1].version})",)
            common += _tensorrt(release, version, kernel if needs_kernel else ())
    board = _l4t(release, release.l4t) + update + _dla_compiler(release)
    _publish_part(disk, "common", _suite(profile), common, refresh_lists)
    _publish_part(disk, _soc(profile), _suite(profile), board, refresh_lists)
    for cache in (disk / "var/cache/apt").glob("*.bin"):
        cache.unlink()
