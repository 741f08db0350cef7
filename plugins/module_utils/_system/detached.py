# GNU General Public License v3.0+ (see COPYING)
"""Start a command that outlives the connection: as a unit, or in a session of its own where there is no systemd."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Sequence

from .._errors import Cause, FleetError
from . import systemd
from .process import environment, run_checked


def detach(command: Sequence[str], unit: str, properties: Sequence[str], output: Path) -> None:
    if systemd.is_usable():
        flags = [f"--unit={unit}-{os.urandom(3).hex()}", "--collect", "--quiet"]
        flags += [f"--property={assignment}" for assignment in properties]
        try:
            run_checked(["systemd-run", *flags, "--", *command])
        except FleetError:
            if systemd.is_shutting_down():  # SSH can outlast the job that the shutdown has stopped
                raise FleetError("The device is shutting down.", Cause.UNREACHABLE) from None
            raise
        return
    with output.open("ab") as file:
        subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            cwd="/",
            env=environment(),
            start_new_session=True,
        )
