"""`make zoo`: pretrained models through the headline command, and the gate measured on their outputs."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.site import Site
from tests.virtual_fleet import unavailable_reason

from . import gate, headers, int8
from .catalogue import CATALOGUE, declaration
from .rollout import PROFILES, roll_out


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print("", *(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows)), sep="\n")


def _int8(names: Sequence[str], site: Site, models: Path) -> list[str]:
    """Prints its tables, and returns what went wrong."""
    rows, live, faults = [], [], []
    for name in names:
        measured, found = int8.measure(name, models)
        rows += measured
        faults += found
        if cells := int8.roll_out(name, site, models):
            live.append(cells)
        else:
            faults.append(f"{name} did not go live in INT8")
    alarms = int8.false_alarms(models) if "fashion" in names else []
    _print_table(int8.COLUMNS, rows)
    _print_table(int8.LIVE_COLUMNS, live)
    _print_table(("Scored on", "Passes", "Rescued", "Refused"), alarms)
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="whose models/ export.py has filled")
    parser.add_argument(
        "names", nargs="*", help=f"by default, all of {', '.join([*CATALOGUE, headers.NAME, *int8.TASKS])}"
    )
    arguments = parser.parse_args()
    models = (arguments.directory / "models").absolute()
    exported = [*(name for name in CATALOGUE if (models / f"{name}.npz").exists()), headers.NAME]
    exported += [name for name in int8.TASKS if (models / f"{name}.onnx").exists()]
    if set(arguments.names) - set(exported):
        parser.error(f"there are these models: {', '.join(exported)}")
    names = arguments.names or exported
    if reason := unavailable_reason():
        parser.error(f"the virtual fleet cannot run here: {reason}")
    live, measured, faults, read = [], [], [], list[list[str]]()
    with tempfile.TemporaryDirectory() as scratch:
        site = Site.up(scratch, PROFILES)
        os.environ["EDGEFLEET_CACHE"] = site.environment["EDGEFLEET_CACHE"]
        try:
            site.declare(trt_engines_project_dir=str(models))
            for name in (name for name in names if name in CATALOGUE):
                title = CATALOGUE[name].title
                print(title, flush=True)
                declared, cells = roll_out(site, declaration(name))
                live.append([title, *(cells or ["failed"] * len(PROFILES))])
                counts, found = gate.measure(declared, models)
                measured.append([title, *counts])
                faults += [f"{title}: {fault}" for fault in (*found, *([] if cells else ["it did not go live"]))]
            if headers.NAME in names:
                read, found = headers.check(site, arguments.directory.absolute())
                faults += found
            faults += _int8([name for name in names if name in int8.TASKS], site, models)
        finally:
            site.fleet.down()
    _print_table(["Model", *PROFILES.values()], live)
    _print_table(["Model", *gate.COLUMNS], measured)
    _print_table(headers.COLUMNS, read)
    print("", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
