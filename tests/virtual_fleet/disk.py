"""Flashes one device: its own files, on top of the fleet's image."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from . import image, repository
from .device import Device
from .image import put
from .onboard import nvpmodel
from .onboard.profiles import PROFILES

DIRECTORIES = (
    "usr etc proc sys dev run tmp opt srv mnt boot root home/operator var/tmp var/mail var/log/apt "
    "var/lib/dpkg/info var/lib/dpkg/updates var/lib/apt/lists/partial var/cache/apt/archives/partial var/cache/ldconfig"
)
LINKS = {"bin": "usr/bin", "sbin": "usr/sbin", "lib": "usr/lib", "lib64": "usr/lib64"}
LINKS |= {"var/run": "../run", "var/lock": "../run/lock"}


def _identity_files(name: str, profile: SimpleNamespace) -> dict[str, str]:
    board, (ubuntu, codename) = profile.board, profile.release.ubuntu
    part, sku = board.part[1:].split("-")
    return {
        "etc/hostname": f"{name}\n",
        "etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n",
        "etc/machine-id": os.urandom(16).hex() + "\n",
        "etc/nv_boot_control.conf": f"TNSPEC {part}-300-{sku}-T.1-1-1-{board.config}-\n",
        f"etc/nvpmodel/nvpmodel_{board.conf}.conf": nvpmodel.conf_text(profile),
        f"etc/{repository.SOURCE_LIST}": repository.source_list(profile),
        "usr/lib/os-release": f'PRETTY_NAME="Ubuntu {ubuntu} LTS"\nNAME="Ubuntu"\nVERSION_ID="{ubuntu}"\n'
        f"VERSION_CODENAME={codename}\nID=ubuntu\nID_LIKE=debian\n",
    }


def _use_python38(upper: Path, prefix: Path) -> None:
    (upper / "usr/bin").mkdir(exist_ok=True)
    (upper / "usr/bin/python3").symlink_to("/.bench/python3.8/bin/python3.8")
    # Its run path names a directory of the host's.
    for library in prefix.glob("lib/libpython3.8.so.*"):
        (upper / "usr/lib" / library.name).symlink_to(f"/.bench/python3.8/lib/{library.name}")


def flash(device: Device, profile_name: str, port: int) -> None:
    profile = PROFILES[profile_name]
    upper = device.directory / "upper"
    for name in ("upper/usr", "upper/etc", "work/usr", "work/etc", "stage", "state/faults"):
        (device.directory / name).mkdir(parents=True)
    for name in DIRECTORIES.split():
        (device.disk / name).mkdir(parents=True)
    for name, target in LINKS.items():
        (device.disk / name).symlink_to(target)
    (device.disk / "root").chmod(0o700)
    (device.disk / "var/tmp").chmod(0o1777)
    os.chown(device.disk / "home/operator", 1000, 1000)

    for name, text in _identity_files(device.name, profile).items():
        put(upper / name, text)
    (upper / "etc/nvpmodel.conf").symlink_to(f"/etc/nvpmodel/nvpmodel_{profile.board.conf}.conf")
    repository.preinstall(profile, device.disk, upper)
    repository.publish(profile, device.disk, refresh_lists=profile.tensorrt is not None)

    binds = image.binds(device.directory.parents[1])
    if profile.release.major == 35 and (prefix := image.python38()):
        binds["python3.8"] = (str(prefix), True)
        _use_python38(upper, prefix)
    put(device.directory / "binds.json", json.dumps(binds))
    put(device.state / "calls", "", 0o666)
    for name, value in (("profile", profile_name), ("port", port), ("python", os.path.realpath("/usr/bin/python3"))):
        put(device.state / name, f"{value}\n")
