"""Find and start Ansible's programs."""

from __future__ import annotations

import os
import shutil
import sysconfig

from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError


def ansible_environment() -> dict[str, str]:
    """As it starts, Ansible imports a cipher that its library has deprecated. That is no news for an operator."""
    return {"PYTHONWARNINGS": os.environ.get("PYTHONWARNINGS", "ignore:::ansible._internal._ssh._ssh_agent")}


def ansible_program(name: str) -> str:
    """This Python's comes first, even off PATH: it has the collection and its libraries."""
    found = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]))
    if not found:
        raise FleetError(f"{name} is neither beside this Python nor on PATH. Install ansible-core.", Cause.ANSIBLE)
    return found
