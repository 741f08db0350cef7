# GNU General Public License v3.0+ (see COPYING)
"""apt and dpkg: waiting for their lock, reading their answers and naming why they fail."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from .._errors import Cause, FleetError
from .files import read_text
from .process import Completed, run

_LOCKED = re.compile(r"Could not get lock|Unable to (acquire|lock)|(is|was) locked by another process")
_UPDATE_FAILED = re.compile(r"^(E:|Err:|W: Failed to fetch)", re.MULTILINE)
_CLOCK_IS_SET_AFTER = 1_600_000_000
_COMMAND_SECONDS = 7200


class Change(NamedTuple):
    """What apt would do to one package. No ``old``: it is added. No ``new``: it is removed."""

    name: str
    old: str | None
    new: str | None


def parse_simulation(text: str) -> list[Change]:
    rows = re.findall(r"^(Inst|Remv) ([^\s:]+)\S*(?: \[(\d\S*)\])?(?: \((\S+))?", text, re.MULTILINE)
    return [Change(name, old or None, new if verb == "Inst" else None) for verb, name, old, new in rows]


def parse_offers(text: str) -> dict[str, dict[str, str]]:
    """From `apt-cache show` of one package: each version that can be downloaded, with its fields."""
    records = [dict(re.findall(r"^([\w-]+): (.*)$", record, re.MULTILINE)) for record in text.split("\n\n")]
    return {record["Version"]: record for record in records if "Filename" in record and "Version" in record}


def _diagnose(argv: Sequence[str], done: Completed) -> FleetError:
    quote = f"{argv[0]} said: {done.tail()}"
    if _LOCKED.search(done.output):
        return FleetError(
            f"Another program owns apt's lock. Let it finish, or raise tensorrt_apt_lock_timeout. {quote}",
            Cause.APT_LOCKED,
        )
    if time.time() < _CLOCK_IS_SET_AFTER or "not valid yet" in done.output:
        return FleetError(
            f"The device's clock says {time.strftime('%Y-%m-%d')}, so apt trusts no source. "
            f"Set the time (NTP, or `date -s`) and run again. {quote}",
            Cause.CLOCK_UNSET,
        )
    for source in sorted(Path("/etc/apt/sources.list.d").glob("*.list")):
        if re.search(r"^\s*deb.*<SOC>", read_text(source) or "", re.MULTILINE):
            return FleetError(
                f"NVIDIA's apt source is broken: {source} holds a literal <SOC>, as images built in a chroot do. "
                f"Replace it with t194 on a Xavier or t234 on an Orin. {quote}",
                Cause.APT_SOURCE,
            )
    return FleetError(f"apt failed. Check the device's apt sources and network. {quote}", Cause.APT)


class Apt:
    """``options`` are apt's own settings, such as other sources than the system's."""

    def __init__(self, lock_timeout: float, options: Mapping[str, object] | None = None) -> None:
        self._lock_timeout = lock_timeout
        self._options: list[str] = []
        for name, value in (options or {}).items():
            self._options += ["-o", f"{name}={value}"]

    def _try(self, argv: Sequence[str], cwd: Path | None = None) -> Completed:
        """Run the command, again and again while another program owns the lock."""
        deadline = time.monotonic() + self._lock_timeout
        if argv[0].startswith("apt-"):  # dpkg does not take apt's options
            argv = [argv[0], *self._options, *argv[1:]]
        while True:
            done = run(argv, timeout=_COMMAND_SECONDS, env={"DEBIAN_FRONTEND": "noninteractive"}, cwd=cwd)
            is_locked_out = done.status and _LOCKED.search(done.output)
            if not is_locked_out or time.monotonic() > deadline:
                return done
            time.sleep(2)

    def run(self, argv: Sequence[str], cwd: Path | None = None) -> str:
        done = self._try(argv, cwd)
        if done.status:
            raise _diagnose(argv, done)
        return done.output

    def update(self) -> FleetError | None:
        """Refresh the lists. A failure is returned: it matters only if what is wanted is then not on offer."""
        argv = ["apt-get", "update"]
        done = self._try(argv)
        if done.status or _UPDATE_FAILED.search(done.output):
            return _diagnose(argv, done)
        return None

    def offers(self, name: str) -> dict[str, dict[str, str]]:
        return parse_offers(self._try(["apt-cache", "show", name]).output)

    def orphans(self) -> set[str]:
        """What the next autoremove would take."""
        return {change.name for change in parse_simulation(self.run(["apt-get", "autoremove", "-s"]))}

    def marked(self, kind: str) -> list[str]:
        """The packages with the mark ``auto`` or ``hold``."""
        return re.findall(r"^[a-z0-9][\w+.:-]+$", self.run(["apt-mark", f"show{kind}"]), re.MULTILINE)

    def install(self, pins: Sequence[str], *, simulate: bool = False) -> list[Change]:
        flags = ["-y", "--no-install-recommends", "--allow-downgrades", "--allow-change-held-packages"]
        if simulate:
            flags.append("-s")
        else:
            flags += ["-o", "Dpkg::Options::=--force-confold"]
        return parse_simulation(self.run(["apt-get", "install", *flags, *pins]))

    def download(self, name: str, version: str, directory: Path) -> None:
        self.run(["apt-get", "download", "-o", "APT::Sandbox::User=root", f"{name}={version}"], directory)

    def mark(self, verb: str, names: Sequence[str]) -> None:
        if names:
            self.run(["apt-mark", verb, *names])
