"""Whether this machine can run a fleet."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from . import borrowed
from .device import FleetError
from .onboard.state import PATH

PROGRAMS = ["unshare", "nsenter", "setpriv", "mount", "ssh", "ssh-keygen", "dpkg", "apt-get", "cc"]
LIBRARIES = ["numpy", "onnx", "onnxruntime", "tensorrt_rtx"]


def _overlay_problem() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("upper", "work", "merged"):
            Path(scratch, name).mkdir()
        unshare = ["unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--mount-proc"]
        mount = ["mount", "-t", "overlay", "-o", "lowerdir=/etc,upperdir=upper,workdir=work", "overlay", "merged"]
        result = subprocess.run(unshare + mount, cwd=scratch, env={"PATH": PATH}, capture_output=True, text=True)
    return (result.stderr.strip() or "mount failed") if result.returncode else ""


@functools.cache
def unavailable_reason() -> str | None:
    """Why no fleet can run here, or None if one can. The first call may download sshd and sudo."""
    if sys.platform != "linux":
        return "virtual devices need Linux"
    if os.geteuid():
        return "virtual devices need root, to make namespaces and mounts"
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=PATH)]:
        return f"virtual devices need {', '.join(missing)}"
    if missing := [name for name in LIBRARIES if not find_spec(name)]:
        return f"the trtexec stand-in needs the Python packages {', '.join(missing)}"
    python = Path("/usr/bin/python3")
    if not python.exists() or python.resolve().parent != python.parent or not Path("/bin").is_symlink():
        return "virtual devices need the distribution's /usr/bin/python3 and a merged /usr"
    if subprocess.run([python, "-IS", "-c", "import sys; sys.exit(sys.version_info < (3, 10))"]).returncode:
        return "virtual devices need /usr/bin/python3 to be 3.10 or later"
    if problem := _overlay_problem():
        return f"namespaces with an overlay filesystem cannot be made here: {problem}"
    try:
        borrowed.unpack()
    except FleetError as error:
        return str(error)
    return None
