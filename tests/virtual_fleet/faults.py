"""What can be wrong with a device. A fault is a file in its state directory, and so outlives resets."""

import os
import subprocess
import time
from pathlib import Path

from . import packages, repository
from .device import Device, FleetError
from .image import FILES, MODES, put
from .onboard import bus, state, sysfs

# A fault's value when none is given; None where one must be.
FAULTS: dict[str, str | None] = {
    "weak-module": "1.5",
    "build-fails": "",
    "slow-build": None,
    "hung-build": "",
    "dies-in-build": "0.5",
    "oom-kill": None,
    "needs-workspace": None,
    "disk-full": "0.0625",
    "link-cut": None,
    "link-silent": None,
    "clock-1970": "",
    "hot": "",
    "gpu-busy": "",
    "apt-lock": None,
    "broken-apt-source": "",
    "kernel-dependency": "",
    "old-packages-gone": "",
    "swapped-library": None,
    "clock-writes-fail": "",
    "no-gpu-devfreq": "",
    "late-gpu-driver": "2",
    "mask-not-set": "",
    "sudo-password": None,
}
TIMED = {"link-cut", "link-silent", "apt-lock"}
IN_REPOSITORY = {"kernel-dependency", "old-packages-gone"}


def _set_clock_back(device: Device) -> None:
    library, source = device.state / "clock_1970.so", Path(__file__).with_name("clock_1970.c")
    offset = f"-DOFFSET={int(time.time()) - 60}L"
    subprocess.run(["cc", "-shared", "-fPIC", offset, "-o", f"{library}.new", source, "-ldl"], check=True)
    os.chmod(f"{library}.new", 0o755)
    os.replace(f"{library}.new", library)
    put(device.etc / "ld.so.preload", f"{state.STATE}/{library.name}\n")


def _swap_library(device: Device, version: str | None) -> None:
    """As the owner who copies a tarball's library into the system's directory."""
    directory, packaged = device.etc.parent / packages.LIB, repository.installed_tensorrt(device.disk)
    link, own, _ = packages.library_file("libnvinfer", packaged)
    for path in directory.glob(f"{link}.*"):
        if path.name != own:
            path.unlink()
    _, name, content = packages.library_file("libnvinfer", repository.offered(device.profile, version or packaged))
    (directory / name).write_bytes(content)
    (directory / link).unlink()
    (directory / link).symlink_to(name)


def _delay_gpu_driver(device: Device, seconds: str | None) -> None:
    """JetPack 7.2 loads it in an ordinary unit, which the others race."""
    unit = "nv-load-display-modules.service"
    path, link = device.etc / "systemd/system" / unit, device.etc / "systemd/system/multi-user.target.wants" / unit
    link.unlink(missing_ok=True)
    path.unlink(missing_ok=True)
    if seconds is not None:
        steps = f"ExecStart=/bin/sleep {seconds}\nExecStart=/bin/mv {sysfs.DEVFREQ_TO_COME} /sys/class/devfreq\n"
        put(path, f"[Service]\nType=oneshot\nRemainAfterExit=yes\n{steps}")
        link.symlink_to(f"/etc/systemd/system/{unit}")


def _set_sudo_password(device: Device, password: str | None) -> None:
    """As a board that was just flashed has it."""
    for name in ("sudoers", "pam.d/sudo", "shadow"):
        text = FILES[f"etc/{name}"]
        if password is not None:
            hashed = subprocess.run(["openssl", "passwd", "-6", password], capture_output=True, text=True, check=True)
            text = text.replace("NOPASSWD: ", "").replace("operator:*", f"operator:{hashed.stdout.strip()}")
            text = text.replace("auth required pam_permit.so", "auth required pam_unix.so nodelay")
        put(device.etc / name, text, MODES.get(f"etc/{name}", 0o644))


def _make_so(device: Device, kind: str, value: str | None) -> None:
    """Bring about, or with None undo, a fault that no stand-in acts out by itself."""
    if kind == "disk-full":
        device.run_beside(*(["full_disk.clear"] if value is None else ["full_disk.fill", value]))
    elif kind == "clock-1970" and value is None:
        (device.etc / "ld.so.preload").unlink(missing_ok=True)
    elif kind == "clock-1970":
        _set_clock_back(device)
    elif kind == "swapped-library":
        _swap_library(device, value)
    elif kind == "late-gpu-driver":
        _delay_gpu_driver(device, value)
    elif kind == "sudo-password":
        _set_sudo_password(device, value)
    elif kind == "broken-apt-source":
        put(device.etc / repository.SOURCE_LIST, repository.source_list(device.profile, broken=value is not None))
    elif kind in IN_REPOSITORY:
        umask = os.umask(0o022)
        try:
            repository.publish(
                device.profile,
                device.disk,
                refresh_lists=any((device.disk / "var/lib/apt/lists").glob("*Release")),
                gone=state.read(f"{device.state}/faults/old-packages-gone"),
                kernel_after=state.read(f"{device.state}/faults/kernel-dependency"),
            )
        finally:
            os.umask(umask)


def _value(device: Device, kind: str, given: str) -> str:
    if kind not in FAULTS:
        raise FleetError(f"no fault {kind!r}; there are none, {', '.join(FAULTS)}")
    default = FAULTS[kind]
    if default == "" and given and kind != "build-fails":
        raise FleetError(f"{kind} takes no value")
    value = given or default or ""
    if default != "" and not value.replace(".", "", 1).isdigit():
        raise FleetError(f"{kind} needs a number, as in {kind}=5")
    if kind in IN_REPOSITORY:
        return repository.installed_tensorrt(device.disk) or "0"
    return str(time.time() + float(value)) if kind in TIMED else value


def inject(device: Device, fault: str) -> None:
    kind, _, given = fault.partition("=")
    if kind == "none":
        for path in list((device.state / "faults").iterdir()):
            path.unlink()
            _make_so(device, path.name, None)
    else:
        value = _value(device, kind, given)
        put(device.state / "fault.new", value)
        (device.state / "fault.new").rename(device.state / "faults" / kind)
        _make_so(device, kind, value)
    if not device.is_off:
        bus.request("apply-faults", address=f"/proc/{device.wait_until_up()}/root{state.INIT_SOCKET}")
