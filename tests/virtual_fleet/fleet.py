"""A fleet of virtual Jetsons in one directory."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from . import disk, faults, image, repository
from .device import Device, FleetError
from .onboard.profiles import PROFILES
from .onboard.trtexec import engine_file
from .prerequisites import unavailable_reason

OWN_DIRECTORIES = ["devices", "image", "ssh"]


def _reserve_port() -> socket.socket:
    """A bound socket that never listens: sshd can share its port, and nobody else is given it, even between boots."""
    port = socket.socket()
    port.bind(("127.0.0.1", 0))
    port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return port


def _check_request(devices: Mapping[str, str], login: str) -> None:
    for name, profile in devices.items():
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,62}", name):
            raise FleetError(f"{name!r} is not a host name")
        if profile not in PROFILES:
            raise FleetError(f"{name}: no profile {profile!r}; there are {', '.join(PROFILES)}")
    if login not in ("root", "operator"):
        raise FleetError(f"the login is root or operator, not {login!r}")
    if reason := unavailable_reason():
        raise FleetError(reason)


class Fleet:
    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).resolve()
        self.inventory = self.directory / "inventory"
        try:
            self.names: list[str] = json.loads((self.directory / "fleet.json").read_text())["names"]
        except FileNotFoundError:
            raise FleetError(f"there is no fleet in {self.directory}") from None

    @classmethod
    def up(cls, directory: str | os.PathLike[str], devices: Mapping[str, str], login: str = "root") -> Self:
        """Boot freshly flashed devices, in place of any fleet that was in the directory."""
        _check_request(devices, login)
        root = Path(directory).resolve()
        existing = [root / name for name in OWN_DIRECTORIES if (root / name).exists()]
        if (root / "fleet.json").exists():
            cls(root).down()
            for path in existing:
                shutil.rmtree(path)
        elif existing:
            raise FleetError(f"{existing[0]} exists and is not a fleet's")
        root.mkdir(parents=True, exist_ok=True)
        (root / "fleet.json").write_text(json.dumps({"names": list(devices)}))
        fleet = cls(root)
        umask = os.umask(0o022)
        try:
            fleet._boot(devices, login)
        except BaseException:
            fleet.down()
            raise
        finally:
            os.umask(umask)
        return fleet

    def _boot(self, devices: Mapping[str, str], login: str) -> None:
        for name in OWN_DIRECTORIES:
            (self.directory / name).mkdir(mode=0o700)
        image.build(self.directory)
        ports = {}
        with ExitStack() as stack:
            for name, profile in devices.items():
                port = stack.enter_context(_reserve_port())
                ports[name] = port.getsockname()[1]
                disk.flash(self._device(name), profile, ports[name])
                stack.enter_context(self._device(name).plug_in(port))
        self._write_inventory(ports, login)
        for name in devices:
            self._device(name).wait_until_up()

    def _write_inventory(self, ports: Mapping[str, int], login: str) -> None:
        ssh = self.directory / "ssh"
        host_key = (ssh / "host_key.pub").read_text().strip()
        (ssh / "known_hosts").write_text("".join(f"[127.0.0.1]:{port} {host_key}\n" for port in ports.values()))
        options = [f'UserKnownHostsFile="{ssh}/known_hosts"', "StrictHostKeyChecking=yes", "IdentitiesOnly=yes"]
        shared = {
            "ansible_host": "127.0.0.1",
            "ansible_user": login,
            "ansible_ssh_private_key_file": str(ssh / "login_key"),
            "ansible_ssh_common_args": shlex.join(word for option in options for word in ("-o", option)),
            "ansible_python_interpreter": "/usr/bin/python3",
        }
        # Per host, so that none of this reaches a host that someone adds to the group.
        lines = ["orin_fleet:", "  hosts:"]
        for name, port in ports.items():
            lines.append(f"    {json.dumps(name)}:")
            lines += [f"      {key}: {json.dumps(value)}" for key, value in {**shared, "ansible_port": port}.items()]
        self.inventory.mkdir(exist_ok=True)
        (self.inventory / "00-hosts.yml").write_text("\n".join(lines) + "\n")
        (self.inventory / "zz-build_facts.yml").write_text("plugin: edgefleet.jetson.build_facts\n")

    def _device(self, name: str) -> Device:
        if name not in self.names:
            raise FleetError(f"no device {name!r}; there are {', '.join(self.names)}")
        return Device(self.directory / "devices" / name)

    def command(self, name: str, argv: Sequence[str | os.PathLike[str]]) -> list[str]:
        """The host's command line for `exec`, for those who need bytes, a stream or a process in the background."""
        return self._device(name).command([os.fspath(word) for word in argv])

    def exec(
        self, name: str, argv: Sequence[str | os.PathLike[str]], input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a command as root on the device. If it is rebooting, wait for it."""
        result = subprocess.run(
            self.command(name, argv), input=input or "", capture_output=True, text=True, errors="replace", umask=0o22
        )
        result.args = list(argv)
        if check and result.returncode:
            error = subprocess.CalledProcessError(result.returncode, result.args, result.stdout, result.stderr)
            error.add_note(f"on {name}: {result.stderr[-2000:] or result.stdout[-2000:]}")
            raise error
        return result

    def reset(self, name: str) -> None:
        self.off(name)
        self.on(name)

    def off(self, name: str) -> None:
        self._device(name).off()

    def on(self, name: str) -> None:
        self._device(name).on()

    def fault(self, name: str, kind: str) -> None:
        faults.inject(self._device(name), kind)

    def calls(self, name: str, tool: str) -> list[dict[str, Any]]:
        return [call for call in self._device(name).calls() if call["tool"] == tool]

    def boots(self, name: str) -> int:
        return len(self._device(name).boot_ids())

    def engine_stamp(self, name: str, path: str | os.PathLike[str]) -> dict[str, Any]:
        """What an engine on the device was built as, where, and by what."""
        result = subprocess.run(self.command(name, ["cat", path]), capture_output=True)
        try:
            return engine_file.unpack(result.stdout)[0]
        except engine_file.Damaged as error:
            raise FleetError(f"{name}: {path} is no whole engine: {result.stderr.decode() or error}") from None

    def install_tensorrt(self, name: str, version: str) -> None:
        """Change TensorRT as an owner would by hand, whatever is held."""
        profile = self._device(name).profile
        wanted = repository.offered(profile, version)
        if wanted not in profile.release.offers:
            self.exec(name, ["tee", "/etc/apt/sources.list.d/other.list"], input=repository.other_source(profile))
        self.exec(name, ["apt-get", "update"])
        flags = ["-y", "--allow-downgrades", "--allow-change-held-packages"]
        self.exec(name, ["apt-get", "install", *flags, *repository.tensorrt_install_list(profile, wanted)])
        self.exec(name, ["ldconfig"])

    def down(self) -> None:
        """Stop every device. Their disks and call logs stay until the directory is removed."""
        for name in self.names:
            self._device(name).unplug()
