"""`make bench`, or `make bench ROWS="idle scale"` for a part of it."""

from __future__ import annotations

import os
import sys

from tests.virtual_fleet import unavailable_reason

from .measuring import RUNS
from .rows import MEASUREMENTS


def main(names: list[str]) -> None:
    if set(names) - set(MEASUREMENTS):
        sys.exit(f"The measurements are: {', '.join(MEASUREMENTS)}.")
    if reason := unavailable_reason():
        sys.exit(f"The benchmark needs the virtual fleet: {reason}")
    print(f"Orchestration on virtual devices, which share {os.cpu_count()} cores with the controller.")
    print(f"Times are medians of {RUNS} runs.\n\n| Work | Measured | Bar | |\n|---|---|---|---|", flush=True)
    for name in names or MEASUREMENTS:
        for row in MEASUREMENTS[name]():
            print(row.line(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
