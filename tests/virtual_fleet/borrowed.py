"""sshd, sudo and others from the distribution, unpacked privately: installing them would start a daemon."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from .device import FleetError

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "virtual-fleet"
PACKAGES = {
    "openssh-server": "/usr/sbin/sshd",
    "openssh-sftp-server": "/usr/lib/openssh/sftp-server",
    "sudo": "/usr/bin/sudo",
}


def _run(argv: list[str], cwd: Path) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    return subprocess.run(argv, cwd=cwd, env=environment, capture_output=True, text=True, check=True, umask=0o22).stdout


def _download(names: list[str], scratch: Path, apt: list[str]) -> None:
    plan = _run([*apt, "--simulate", "--no-install-recommends", "install", *names], scratch)
    rows = [line.split() for line in plan.splitlines() if line.startswith("Inst lib")]
    # An upgrade shows the installed version in brackets, where a new package shows its own in parentheses.
    _run([*apt, "download", *names, *(row[1] for row in rows if row[2].startswith("("))], scratch)


def _fetch(names: list[str], scratch: Path) -> None:
    try:
        _download(names, scratch, ["apt-get"])
    except subprocess.CalledProcessError:
        # The machine's lists are empty or stale, and are not ours to update.
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "cache/archives/partial").mkdir(parents=True)
        apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}/cache"]
        _run([*apt, "update"], scratch)
        _download(names, scratch, apt)


def unpack(packages: Mapping[str, str] = PACKAGES) -> Path:
    """A directory whose `usr` holds what the machine lacks of these packages, each of which has that program."""
    names = [name for name, path in packages.items() if not Path(path).exists()]
    key = hashlib.sha256(Path("/etc/os-release").read_bytes() + repr(names).encode()).hexdigest()[:12]
    target = CACHE / f"borrowed-{key}"
    # Private, since it holds a setuid sudo.
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.exists():
            return target
        with tempfile.TemporaryDirectory(dir=CACHE) as directory:
            scratch = Path(directory)
            (scratch / "tree/usr").mkdir(parents=True)
            try:
                if names:
                    _fetch(names, scratch)
                for package in scratch.glob("*.deb"):
                    _run(["dpkg", "-x", package.name, "tree"], scratch)
            except subprocess.CalledProcessError as error:
                raise FleetError(f"cannot get {', '.join(names)}: {error.stderr.strip()}") from None
            if (scratch / "tree/lib").is_dir():
                shutil.copytree(scratch / "tree/lib", scratch / "tree/usr/lib", symlinks=True, dirs_exist_ok=True)
            (scratch / "tree").rename(target)
    return target
