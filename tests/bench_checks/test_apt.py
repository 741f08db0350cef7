"""The real apt and dpkg on a device's repository."""

TRTEXEC = "/usr/src/tensorrt/bin/trtexec"
LIBRARIES = ["libnvinfer10", "libnvinfer-plugin10", "libnvonnxparsers10", "libnvinfer-bin"]


def pinned(version):
    return [f"{name}={version}" for name in LIBRARIES]


def test_a_fresh_board_needs_lists_and_then_the_dla_compiler(fleet):
    install = ["apt-get", "install", "-y", *pinned("10.3.0.30-1+cuda12.5")]
    assert "Unable to locate package" in fleet.exec("fresh", install, check=False).stderr
    assert fleet.exec("fresh", ["apt-get", "update"]).stderr == ""
    fleet.exec("fresh", install)
    assert "[TensorRT v100300] #" in fleet.exec("fresh", [TRTEXEC, "--help"]).stdout
    assert "libnvdla_compiler.so" in fleet.exec("fresh", [TRTEXEC, "--onnx=m.onnx"], check=False).stderr


def test_upgrade_by_hand_and_back_from_downloaded_packages(fleet):
    fleet.exec("nx", ["env", "-C", "/tmp", "apt-get", "download", *pinned("10.3.0.30-1+cuda12.5")])
    fleet.exec("nx", ["apt-mark", "hold", *LIBRARIES])
    fleet.install_tensorrt("nx", "10.7")
    assert "[TensorRT v100700] [b23]" in fleet.exec("nx", [TRTEXEC, "--help"]).stdout
    fleet.exec("nx", ["dpkg", "-i", *fleet.exec("nx", ["find", "/tmp", "-name", "*.deb"]).stdout.split()])
    assert "[TensorRT v100300]" in fleet.exec("nx", [TRTEXEC, "--help"]).stdout


def test_faults_of_the_repository(fleet):
    simulate = ["apt-get", "-s", "install", *pinned("10.7.0.23-1+cuda12.6")]
    assert "Inst nvidia-l4t-kernel" not in fleet.exec("nano", simulate).stdout
    fleet.fault("nano", "kernel-dependency")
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
