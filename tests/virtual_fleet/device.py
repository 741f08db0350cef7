"""One device as the host sees it: a directory, a power supply and, while it is on, an init."""

import ast
import os
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .onboard import power, state
from .onboard.profiles import PROFILES

PATIENCE_SECONDS = 120
_PARSING = threading.Lock()  # on Python 3.11, two threads in ast at once can raise SystemError


class FleetError(Exception):
    pass


class Device:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = directory.name
        self.state = directory / "state"
        self.disk = directory / "disk"

    def _read(self, name: str) -> str:
        return state.read(str(self.state / name))

    @property
    def profile(self) -> SimpleNamespace:
        return PROFILES[self._read("profile")]

    def pid(self, process: str) -> int | None:
        """Of `power` or `init`, if it is still the process that was started."""
        identity = self._read(f"{process}.pid")
        return int(identity.split()[0]) if identity and power.identity(identity.split()[0]) == identity else None

    def _power_pid(self) -> int:
        pid = self.pid("power")
        if pid is None:
            log = state.read(str(self.directory / "console.log"))
            raise FleetError(f"{self.name} is not running. Its console said:\n{log[-2000:]}")
        return pid

    @property
    def etc(self) -> Path:
        """The device's /etc, which is mounted only in its power supply's namespace."""
        return Path(f"/proc/{self._power_pid()}/root{self.disk}/etc")

    @property
    def is_off(self) -> bool:
        return (self.state / "off").exists()

    def boot_ids(self) -> list[str]:
        return self._read("boots").split()

    def _wait(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise FleetError(f"{self.name} did not {what}; see {self.directory / 'console.log'}")
            time.sleep(0.01)

    def wait_until_up(self, after_boots: int = 0) -> int:
        """The pid of its init."""
        pid = None

        def answers() -> bool:
            nonlocal pid
            self._power_pid()
            if self.is_off:
                raise FleetError(f"{self.name} is off")
            pid = self.pid("init")
            return pid is not None and self._read("ready") in self.boot_ids()[after_boots:][-1:]

        self._wait("boot", answers)
        assert pid is not None
        return pid

    def plug_in(self, port: socket.socket) -> subprocess.Popen[bytes]:
        """Start the power supply. The returned process ends as soon as that has detached."""
        with open(self.directory / "console.log", "ab") as console:
            return subprocess.Popen(
                ["unshare", "--mount", "--propagation=private", *power.command("power.main")],
                cwd=self.directory,
                env={"PATH": state.PATH, "LANG": "C.UTF-8"},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[port.fileno()],
                start_new_session=True,
            )

    def _kill(self, process: str) -> None:
        if pid := self.pid(process):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            self._wait("stop", lambda: self.pid(process) != pid)

    def off(self) -> None:
        if not self.is_off:
            with suppress(FleetError):
                self.wait_until_up()
        (self.state / "off").touch()
        if self.pid("init"):
            (self.state / "reset_reason").write_text("SYS_RESET_N")
            self._kill("init")

    def on(self) -> None:
        boots = len(self.boot_ids()) if self.is_off else 0
        (self.state / "off").unlink(missing_ok=True)
        self.wait_until_up(boots)

    def unplug(self) -> None:
        self._kill("power")
        self._kill("init")

    def command(self, argv: list[str]) -> list[str]:
        """The host's command line that runs `argv` as root on the device."""
        enter = ["nsenter", f"--target={self.wait_until_up()}", "--mount", "--pid", "--uts", "--ipc"]
        if os.path.exists("/proc/self/ns/time"):
            enter.append("--time")
        environment = [f"PATH={state.PATH}", "HOME=/root", "USER=root", "LOGNAME=root", "LANG=C.UTF-8"]
        return ["env", "-i", *environment, *enter, *state.DROP_CAPABILITIES, "--", *argv]

    def run_beside(self, function: str, *args: str) -> None:
        """Run a function of `onboard` with full privileges, where the device's disk is mounted."""
        enter = ["nsenter", f"--target={self._power_pid()}", "--mount", "--wd"]
        result = subprocess.run(enter + power.command(function, *args), capture_output=True, text=True, umask=0o22)
        if result.returncode:
            raise FleetError(f"{self.name}: {result.stderr}")

    def calls(self) -> list[dict[str, Any]]:
        calls: dict[str, dict[str, Any]] = {}
        # What follows the last newline is a record that is still being written.
        for line in (self.state / "calls").read_bytes().split(b"\n")[:-1]:
            with _PARSING:
                fields = ast.literal_eval(line.decode())
            calls.setdefault(fields.pop("id"), {}).update(fields)
        return list(calls.values())
