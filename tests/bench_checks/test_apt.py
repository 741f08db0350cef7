"""The real apt and dpkg on a device's repository."""

import subprocess

from tests.virtual_fleet import local_repository
from tests.virtual_fleet.onboard.profiles import PROFILES
from tests.virtual_fleet.repository import other_source

TRTEXEC = "/usr/src/tensorrt/bin/trtexec"
LIBRARIES = ["libnvinfer10", "libnvinfer-plugin10", "libnvonnxparsers10", "libnvinfer-bin", "tensorrt-libs", "tensorrt"]


def pinned(version):
    return [f"{name}={version}" for name in LIBRARIES]


def test_a_fresh_board_needs_lists_the_dla_compiler_libcudla_and_the_loaders_path(fleet):
    def complaint():
        fleet.exec("fresh", ["ldconfig"])
        return fleet.exec("fresh", [TRTEXEC, "--onnx=m.onnx"], check=False).stderr

    install = ["apt-get", "install", "-y", "tensorrt"]
    assert "Unable to locate package" in fleet.exec("fresh", install, check=False).stderr
    assert fleet.exec("fresh", ["apt-get", "update"]).stderr == ""
    fleet.exec("fresh", install)
    assert "[TensorRT v100300] #" in fleet.exec("fresh", [TRTEXEC, "--help"]).stdout
    assert "libnvdla_compiler.so" in complaint()
    fleet.exec("fresh", ["apt-get", "install", "-y", "nvidia-l4t-dla-compiler", "libcudla-12-6"])
    assert "libcudla.so.1" in complaint()
    fleet.exec("fresh", ["apt-get", "install", "-y", "cuda-toolkit-12-6"])
    assert "shared object" not in complaint()


def test_a_local_repository_needs_its_key_and_takes_the_metapackages_away(fleet, tmp_path):
    package = local_repository("10.7", tmp_path / "repository.deb")
    subprocess.run(fleet.command("nano", ["dd", "of=/tmp/r.deb"]), input=package.read_bytes(), check=True)
    fleet.exec("nano", ["dpkg", "-i", "/tmp/r.deb"])
    assert "NO_PUBKEY" in fleet.exec("nano", ["apt-get", "update"], check=False).stderr
    fleet.exec("nano", ["sh", "-c", "mkdir -p /usr/share/keyrings; cp /var/nv-*/*-keyring.gpg /usr/share/keyrings/"])
    fleet.exec("nano", ["apt-get", "update"])
    plan = fleet.exec("nano", ["apt-get", "-s", "install", "--auto-remove", *pinned("10.7.0.23-1+cuda12.6")]).stdout
    assert all(f"Remv {name} " in plan for name in ("nvidia-jetpack", "nvidia-tensorrt", "libcudla-12-6"))
    fleet.exec("nano", ["sh", "-c", "dpkg --purge $(dpkg-deb -f /tmp/r.deb Package)"])


def test_upgrade_by_hand_and_back_from_downloaded_packages(fleet):
    fleet.exec("nx", ["env", "-C", "/tmp", "apt-get", "download", *pinned("10.3.0.30-1+cuda12.5")])
    fleet.exec("nx", ["apt-mark", "hold", *LIBRARIES])
    fleet.install_tensorrt("nx", "10.7")
    assert "[TensorRT v100700] [b23]" in fleet.exec("nx", [TRTEXEC, "--help"]).stdout
    fleet.exec("nx", ["dpkg", "-i", *fleet.exec("nx", ["find", "/tmp", "-name", "*.deb"]).stdout.split()])
    assert "[TensorRT v100300]" in fleet.exec("nx", [TRTEXEC, "--help"]).stdout


def test_faults_of_the_repository(fleet):
    fleet.exec("nano", ["apt-get", "update"])
    simulate = ["apt-get", "-s", "install", *pinned("10.7.0.23-1+cuda12.6")]
    assert "was not found" in fleet.exec("nano", simulate, check=False).stderr
    fleet.exec("nano", ["tee", "/etc/apt/sources.list.d/o.list"], input=other_source(PROFILES["orin-nano-jp6.2"]))
    fleet.exec("nano", ["apt-get", "update"])
    assert "Inst nvidia-l4t-kernel" not in fleet.exec("nano", simulate).stdout
    fleet.fault("nano", "kernel-dependency")
    fleet.exec("nano", ["apt-get", "update"])
    assert "Inst nvidia-l4t-kernel" in fleet.exec("nano", simulate).stdout
    fleet.fault("nano", "old-packages-gone")
    assert "10.3.0" not in fleet.exec("nano", ["apt-cache", "madison", "libnvinfer10"]).stdout
    fleet.fault("nano", "broken-apt-source")
    assert "<SOC>" in fleet.exec("nano", ["apt-get", "update"], check=False).stderr
    fleet.fault("nano", "apt-lock=60")
    assert "Could not get lock" in fleet.exec("nano", ["apt-get", "install", "tensorrt-libs"], check=False).stderr
    fleet.fault("nano", "none")
    fleet.exec("nano", ["apt-get", "update"])
    assert "10.3.0" in fleet.exec("nano", ["apt-cache", "madison", "libnvinfer10"]).stdout
