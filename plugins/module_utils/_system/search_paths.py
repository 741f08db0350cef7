# GNU General Public License v3.0+ (see COPYING)
"""Where programs and libraries are looked for. The survey has a login's environment, and the worker a unit's."""

from __future__ import annotations

import os
import re
import shutil

from .files import read_text

_LOGIN_FILE = "/etc/environment"
# sudo and systemd do not all put the sbin directories on PATH.
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CHOOSE_LIBRARIES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export[ \t]+)?(\w+)=([^#\r\n]*)", re.MULTILINE)


def works_in_a_unit() -> bool:
    """Whether systemd runs here, and we may give it orders."""
    return os.geteuid() == 0 and os.path.isdir("/run/systemd/system")


def parse_login_file(text: str) -> dict[str, str]:
    """Read /etc/environment as pam_env does, which expands nothing."""
    return {name: value.strip().strip("\"'") for name, value in _ASSIGNMENT.findall(text)}


def _shared_with_the_worker() -> dict[str, str]:
    return parse_login_file(read_text(_LOGIN_FILE) or "") if works_in_a_unit() else dict(os.environ)


def proxy_variables() -> dict[str, str]:
    """The login's proxy variables. A unit has none, and not every sudo hands them on."""
    variables = {**_shared_with_the_worker(), **os.environ}
    return {name: value for name, value in variables.items() if name.lower().endswith("_proxy")}


def _path(*parts: str | None) -> str:
    directories = []
    for part in (*parts, _SYSTEM_PATH):
        if part:
            directories += part.split(":")
    return ":".join(dict.fromkeys(directories))


def with_search_paths() -> dict[str, str]:
    """This process's environment, in which a program loads the same libraries for the survey as for the worker."""
    shared = _shared_with_the_worker()
    variables = {name: value for name, value in os.environ.items() if name not in _CHOOSE_LIBRARIES}
    variables.update({name: shared[name] for name in _CHOOSE_LIBRARIES if name in shared})
    variables["PATH"] = _path(os.environ.get("PATH"), shared.get("PATH"))
    return variables


def find_program(name: str) -> str | None:
    """The path at which the worker would find the program."""
    return shutil.which(name, path=_path(_shared_with_the_worker().get("PATH")))
