"""NVIDIA's packages in miniature. Where it is not known what a real one depends on, these take the awkward case."""

from types import SimpleNamespace

from .deb import Files, Package
from .libraries import shared_object
from .onboard import launch
from .onboard.profiles import needed_libraries

LIB = "usr/lib/aarch64-linux-gnu"
OLD_TRTEXEC, NEW_TRTEXEC = "usr/src/tensorrt/bin/trtexec", "usr/bin/trtexec"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.partition("-")[0].split(".")))


def _cuda_names(release: SimpleNamespace) -> tuple[str, str]:
    """The suffix of its packages, and the directory of its libraries."""
    major, minor, _ = release.cuda.split(".")
    return f"{major}-{minor}", f"usr/local/cuda-{major}.{minor}/targets/aarch64-linux/lib"


def cuda(release: SimpleNamespace) -> list[Package]:
    """Only the toolkit tells the loader where CUDA is."""
    (suffix, directory), version = _cuda_names(release), f"{release.cuda}-1"

    def library(name: str, soname: str) -> Package:
        files = ((f"{directory}/{soname}", shared_object(soname, release.cuda)),)
        return Package(f"{name}-{suffix}", version, f"CUDA's {soname}", files=files)

    libraries = [library("cuda-cudart", f"libcudart.so.{release.cuda.partition('.')[0]}")]
    libraries += [library("libcudla", "libcudla.so.1")] * (release.major != 38)
    loader = ((f"etc/ld.so.conf.d/988_cuda-{suffix}.conf", f"/{directory}\n".encode()),)
    names = tuple(package.name for package in libraries)
    return [*libraries, Package(f"cuda-toolkit-{suffix}", version, "CUDA Toolkit meta-package", names, loader)]


def _compiler_file(l4t: str) -> Files:
    return ((f"{LIB}/nvidia/libnvdla_compiler.so", shared_object("libnvdla_compiler.so", l4t)),)


def _tegra_release(release: SimpleNamespace, l4t: str) -> str:
    board = "generic" if release.major >= 36 else "t186ref"
    text = f"# R{release.major} (release), REVISION: {l4t.partition('.')[2]}, GCID: {release.gcid}, "
    text += f"BOARD: {board}, EABI: aarch64, DATE: {release.date}\n"
    if release.major >= 36:
        text += "# KERNEL_VARIANT: oot\nTARGET_USERSPACE_LIB_DIR=nvidia\n"
        text += "TARGET_USERSPACE_LIB_DIR_PATH=usr/lib/aarch64-linux-gnu/nvidia\n"
    return text + "INSTALL_TYPE=\n" * (release.major == 38)


def l4t_base(release: SimpleNamespace, l4t: str) -> list[Package]:
    version = f"{l4t}-{release.stamp}"
    files: Files = (
        ("etc/nv_tegra_release", _tegra_release(release, l4t).encode()),
        ("etc/ld.so.conf.d/nvidia-tegra.conf", f"/{LIB}/nvidia\n".encode()),
        *(_compiler_file(l4t) if release.major == 35 else ()),
    )
    return [
        Package("nvidia-l4t-core", version, "NVIDIA Core Package", files=files),
        Package("nvidia-l4t-kernel", f"{release.kernel}-tegra-{version}", "NVIDIA Kernel Package"),
        Package("nvidia-l4t-bootloader", version, "NVIDIA Bootloader Package"),
    ]


def dla_compiler(release: SimpleNamespace, l4t: str) -> list[Package]:
    if release.major != 36:
        return []
    return [Package("nvidia-l4t-dla-compiler", f"{l4t}-{release.stamp}", "DLA Compiler", files=_compiler_file(l4t))]


def _full(version: str) -> str:
    """JetPack 5's packages leave out the build number."""
    return ".".join(map(str, (*numbers(version), 2)[:4]))


def library_file(stem: str, version: str) -> tuple[str, str, bytes]:
    """The name that programs ask for, the name of the file, and its content."""
    soname, name = (f"{stem}.so.{'.'.join(map(str, numbers(version)[:count]))}" for count in (1, 3))
    needs = tuple(needed_libraries(numbers(version))) if stem == "libnvinfer" else ()
    return soname, name, shared_object(soname, _full(version), needs)


def tensorrt(release: SimpleNamespace, version: str, also_needs: tuple[str, ...] = ()) -> list[Package]:
    """None depends on libcudla or the DLA compiler."""
    major, minor, *_ = numbers(version)

    def library(name: str, stem: str, description: str, *depends: str) -> Package:
        soname, file, content = library_file(stem, version)
        files, links = ((f"{LIB}/{file}", content),), ((f"{LIB}/{soname}", file),)
        return Package(f"{name}{major}", version, description, depends, files, links)

    core = f"libnvinfer{major} (= {version})"
    libraries = [
        library("libnvinfer", "libnvinfer", "TensorRT runtime libraries", cuda(release)[0].name, *also_needs),
        library("libnvinfer-plugin", "libnvinfer_plugin", "TensorRT plugin libraries", core),
        library("libnvonnxparsers", "libnvonnxparser", "TensorRT ONNX libraries", core),
    ]
    exact = tuple(f"{package.name} (= {version})" for package in libraries)
    script = launch.script("trtexec", "trtexec.cli", "main", _full(version)).encode()
    files = ((NEW_TRTEXEC if (major, minor) >= (10, 16) else OLD_TRTEXEC, script),)
    links = ((OLD_TRTEXEC, f"/{NEW_TRTEXEC}"),) if (major, minor) == (10, 16) else ()
    return [
        *libraries,
        Package("libnvinfer-bin", version, "TensorRT binaries", exact, files, links),
        Package("tensorrt-libs", version, "Meta package for TensorRT runtime libraries", exact),
        Package("tensorrt", version, "Meta package for TensorRT", (*exact, f"libnvinfer-bin (= {version})")),
    ]


def metapackages(release: SimpleNamespace) -> list[Package]:
    """nvidia-jetpack comes first. Whether the real ones pin TensorRT is not known, so one release's do not."""
    if not release.jetpack:
        return []
    stock = f"({'=' if release.pins_tensorrt else '>='} {release.offers[0]})"
    parts = {
        "nvidia-jetpack": ["nvidia-jetpack-runtime", "nvidia-jetpack-dev"],
        "nvidia-jetpack-runtime": ["nvidia-cuda", "nvidia-cudnn", "nvidia-tensorrt"],
        "nvidia-jetpack-dev": ["nvidia-tensorrt-dev"],
        "nvidia-cuda": [cuda(release)[-1].name],
        "nvidia-cudnn": [],
        "nvidia-tensorrt": [f"tensorrt-libs {stock}"],
        "nvidia-tensorrt-dev": ["nvidia-tensorrt", f"tensorrt {stock}"],
    }
    exact = {name: f"{name} (= {release.jetpack})" for name in parts}
    return [
        Package(name, release.jetpack, "NVIDIA Meta Package", tuple(exact.get(each, each) for each in needs))
        for name, needs in parts.items()
    ]
