"""systemd-run: starts a command as a transient service, with none of the caller's environment."""

from __future__ import annotations

import os
import shutil
import sys

from . import arguments
from .bus import request
from .systemctl import unit_name
from .unit_files import SECTIONS

OPTIONS = (
    "unit|u= collect|G quiet|q description= property|p= setenv|E= no-block no-ask-password system "
    "service-type= working-directory= remain-after-exit|r"
)
SHORTHANDS = {"description": "Description", "service-type": "Type", "working-directory": "WorkingDirectory"}


def main(args: list[str]) -> int:
    options, argv = arguments.parse("systemd-run", args, OPTIONS, permute=False)
    if not argv:
        raise SystemExit("Command line to execute required.")
    program = shutil.which(argv[0])
    if program is None:
        raise SystemExit(f"Failed to find executable {argv[0]}: No such file or directory")
    settings = [[key, options[flag][-1]] for flag, key in SHORTHANDS.items() if flag in options]
    if "remain-after-exit" in options:
        settings.append(["RemainAfterExit", "yes"])
    for assignment in options.get("property", []):
        key, equals, value = assignment.partition("=")
        if not equals or key not in f"{SECTIONS['Unit']} {SECTIONS['Service']}".split():
            raise SystemExit(f"Unknown assignment: {assignment}")
        settings.append([key, value])
    for variable in options.get("setenv", []):
        assignment = variable if "=" in variable else f"{variable}={os.environ.get(variable, '')}"
        settings.append(["Environment", '"' + assignment.replace("\\", "\\\\").replace('"', '\\"') + '"'])
    unit = unit_name(options.get("unit", [f"run-r{os.urandom(16).hex()}"])[-1])
    command = [os.path.abspath(program), *argv[1:]]
    if error := request("run", unit, command, settings, "collect" in options, "no-block" not in options).get("error"):
        raise SystemExit(f"Failed to start transient service unit: {error}")
    if "quiet" not in options:
        print(f"Running as unit: {unit}", file=sys.stderr)
    return 0
