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

from . import gate
from .catalogue import CATALOGUE, declaration
from .rollout import PROFILES, roll_out


def _print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows)), sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="whose models/ export.py has filled")
    parser.add_argument("names", nargs="*", help=f"by default, all of {', '.join(CATALOGUE)}")
    arguments = parser.parse_args()
    models = (arguments.directory / "models").absolute()
    exported = [name for name in CATALOGUE if (models / f"{name}.npz").exists()]
    if not exported or set(arguments.names) - set(exported):
        parser.error(f"{models} has these models: {', '.join(exported) or 'none'}")
    if reason := unavailable_reason():
        parser.error(f"the virtual fleet cannot run here: {reason}")
    live, measured, faults = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        site = Site.up(scratch, PROFILES)
        os.environ["EDGEFLEET_CACHE"] = site.environment["EDGEFLEET_CACHE"]
        try:
            site.declare(trt_engines_project_dir=str(models))
            for name in arguments.names or exported:
                title = CATALOGUE[name].title
                print(title, flush=True)
                declared, cells = roll_out(site, declaration(name))
                live.append([title, *(cells or ["failed"] * len(PROFILES))])
                counts, found = gate.measure(declared, models)
                measured.append([title, *counts])
                faults += [f"{title}: {fault}" for fault in (*found, *([] if cells else ["it did not go live"]))]
        finally:
            site.fleet.down()
    _print_table(["Model", *PROFILES.values()], live)
    _print_table(["Model", *gate.COLUMNS], measured)
    print("", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
