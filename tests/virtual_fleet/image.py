"""What all of a fleet's devices share: a layer over the machine's /usr and /etc, the stand-ins and the keys."""

import compileall
import functools
import hashlib
import os
import shutil
import stat
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from . import borrowed
from .onboard import launch
from .onboard.state import PATH

ONBOARD = Path(__file__).parent / "onboard"
RESULTS = borrowed.CACHE / "results"
RESULTS_BYTES = 2**30

# The machine's own contents of these do not show on a device.
EMPTIED = [
    "usr/local",
    "usr/src",
    "usr/lib/systemd/system",
    *(f"etc/{name}" for name in ("apt", "dpkg", "systemd", "ssh", "sudoers.d", "profile.d", "ld.so.conf.d")),
]
HIDDEN = [
    "usr/bin/curl",
    "usr/bin/trtexec",
    "usr/bin/nvidia-*",
    "usr/bin/nvcc",
    "usr/lib/*/libnvinfer*",
    "etc/pip.conf",
    "etc/sudo.conf",
]
DIRECTORIES = [
    *(f"usr/local/{name}" for name in ("bin", "sbin", "lib", "share")),
    *(f"etc/apt/{name}.d" for name in ("sources.list", "preferences", "trusted.gpg")),
    "etc/systemd/system/multi-user.target.wants",
]

# Name, id, home and shell; each has a group of the same name and id.
USERS = [
    ("root", 0, "/root", "/bin/bash"),
    ("_apt", 100, "/nonexistent", "/usr/sbin/nologin"),
    ("sshd", 101, "/run/sshd", "/usr/sbin/nologin"),
    ("operator", 1000, "/home/operator", "/bin/bash"),
    ("nobody", 65534, "/nonexistent", "/usr/sbin/nologin"),
]
GROUPS = [("adm", 4, "operator"), ("tty", 5, ""), ("mail", 8, ""), ("sudo", 27, "operator"), ("shadow", 42, "")]
GROUPS += [("video", 44, "operator"), ("render", 104, "operator"), *((user[0], user[1], "") for user in USERS)]

SSHD_CONFIG = f"""\
ListenAddress 127.0.0.1
HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/authorized_keys
AuthenticationMethods publickey
KexAlgorithms curve25519-sha256
UsePAM yes
DisableForwarding yes
MaxStartups 100
LogLevel ERROR
SetEnv PATH={PATH} LANG=C.UTF-8
Subsystem sftp /usr/lib/openssh/sftp-server
"""
PAM_PERMIT = "".join(f"{stage} required pam_permit.so\n" for stage in ("auth", "account", "session"))
# As Ubuntu's: a login and sudo read /etc/environment, which a unit does not.
PAM_LOGIN = f"{PAM_PERMIT}session required pam_env.so\n"
FILES = {
    "etc/passwd": "".join(f"{name}:x:{uid}:{uid}::{home}:{shell}\n" for name, uid, home, shell in USERS),
    "etc/shadow": "".join(f"{user[0]}:*:::::::\n" for user in USERS),
    "etc/group": "".join(f"{name}:x:{gid}:{members}\n" for name, gid, members in GROUPS),
    "etc/gshadow": "".join(f"{name}:*::{members}\n" for name, _, members in GROUPS),
    "etc/nsswitch.conf": "".join(f"{base}: files\n" for base in ("passwd", "group", "shadow", "gshadow", "hosts")),
    "etc/environment": f'PATH="{PATH}"\n',
    "etc/bash.bashrc": "",
    "etc/fstab": "/dev/root / ext4 defaults 0 1\n",
    "etc/ssh/sshd_config": SSHD_CONFIG,
    "etc/sudoers": f"Defaults env_reset, !fqdn, !syslog, secure_path={PATH}\n"
    "root ALL=(ALL:ALL) ALL\n%sudo ALL=(ALL:ALL) NOPASSWD: ALL\n".replace(PATH, f'"{PATH}"'),
    "etc/pam.d/sshd": PAM_LOGIN,
    "etc/pam.d/sudo": PAM_LOGIN,
    "etc/pam.d/sudo-i": PAM_LOGIN,
    "etc/dpkg/dpkg.cfg": "force-unsafe-io\nlog /var/log/dpkg.log\n",
    "etc/apt/apt.conf.d/00local": 'Acquire::Languages "none";\n',
    "etc/systemd/journald.conf": "[Journal]\n#Storage=auto\n",
    "usr/lib/systemd/system/nvpmodel.service": "[Service]\nType=oneshot\n"
    "ExecStart=/usr/sbin/nvpmodel -f /etc/nvpmodel.conf\n",
    # It takes a moment to come up, so that a unit that is not ordered after it finds it inactive.
    "usr/lib/systemd/system/nvfancontrol.service": "[Service]\nExecStartPre=/usr/bin/sleep 0.3\n"
    "ExecStart=/usr/bin/tail -f /dev/null\n[Install]\nWantedBy=multi-user.target\n",
    "etc/ld.so.conf.d/aarch64-linux-gnu.conf": "/usr/lib/aarch64-linux-gnu\n",
    "usr/lib/systemd/system/systemd-journald.service": "[Service]\nExecStart=/usr/bin/sleep infinity\n",
}
MODES = {"etc/shadow": 0o640, "etc/gshadow": 0o640, "etc/sudoers": 0o440}


def put(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)


@functools.cache
def python38() -> Path | None:
    """The prefix of a real Python 3.8, if the machine has one."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for candidate in [*sorted(pyenv.glob("versions/3.8*/bin/python3.8")), shutil.which("python3.8")]:
        if candidate:
            result = subprocess.run([candidate, "-Sc", "import sys; print(sys.base_prefix)"], capture_output=True)
            if result.returncode == 0:
                return Path(os.fsdecode(result.stdout.strip()))
    return None


def binds(fleet: Path) -> dict[str, tuple[str, bool]]:
    """What a device sees of the host under /.bench, and whether it is read-only."""
    return {
        "state": ("state", False),
        "code": (str(fleet / "image/code"), False),
        "results": (str(RESULTS), False),
        "python": (sys.base_prefix, True),
        "site": (sysconfig.get_path("platlib"), True),
    }


def _prune_results() -> None:
    RESULTS.mkdir(exist_ok=True)
    RESULTS.chmod(0o777)
    total = 0
    # Another fleet may be pruning too.
    with suppress(FileNotFoundError):
        for path in sorted(RESULTS.iterdir(), key=lambda path: -path.stat().st_mtime):
            total += max(path.stat().st_size, 65536)
            if total > RESULTS_BYTES:
                path.unlink()


def _results_salt() -> str:
    """Changes whenever a cached result could: with the stand-in's source or a library's version."""
    sources = [path.read_bytes() for path in sorted((ONBOARD / "trtexec").glob("*.py"))]
    site = Path(sysconfig.get_path("platlib"))
    libraries = sorted(path.name for stem in ("onnx", "numpy", "tensorrt") for path in site.glob(f"{stem}*.dist-info"))
    return hashlib.sha256(b"".join(sources) + repr(libraries).encode()).hexdigest()


def build(fleet: Path) -> None:
    image = fleet / "image"
    (image / "borrowed").symlink_to(borrowed.unpack())
    _prune_results()
    compileall.compile_dir(ONBOARD, quiet=2)  # or every fleet would, on each of its devices at once
    shutil.copytree(ONBOARD, image / "code/onboard", ignore=shutil.ignore_patterns("*.pyc.*"))
    for path in (image / "code").rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    put(image / "code/salt", _results_salt())
    put(image / "code/python", f"/.bench/python/bin/python{sysconfig.get_python_version()}")

    for name in EMPTIED + DIRECTORIES:
        (image / name).mkdir(parents=True, exist_ok=True)
    for name in EMPTIED:
        os.setxattr(image / name, "trusted.overlay.opaque", b"y")
    for path in (path for pattern in HIDDEN for path in Path("/").glob(pattern)):
        whiteout = image / path.relative_to("/")
        whiteout.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(whiteout, stat.S_IFCHR, 0)
    for name, text in FILES.items():
        put(image / name, text, MODES.get(name, 0o644))
    fan = "nvfancontrol.service"
    (image / "etc/systemd/system/multi-user.target.wants" / fan).symlink_to(f"/usr/lib/systemd/system/{fan}")
    for name, (module, function) in launch.TOOLS.items():
        put(image / name[1:], launch.script(os.path.basename(name), module, function), 0o755)

    for key in ("host_key", "login_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", fleet / "ssh" / key], check=True)
    put(image / "etc/ssh/host_key", (fleet / "ssh/host_key").read_text(), 0o600)
    put(image / "etc/ssh/authorized_keys", (fleet / "ssh/login_key.pub").read_text())
