"""`make bench`, or `make bench ROWS="idle scale"` for a part of it."""

from __future__ import annotations

import os
import sys

from tests.virtual_fleet import unavailable_reason

from .assign import assigning
from .deltas import fine_tune, idle_bytes, small_deltas
from .idle import idle, inventory, scale
from .pulling import idle_poll, pulled_round
from .rollouts import downtime, rollout, rollout_with_files
from .status import status
from .suite import suite
from .transfers import transfer

_MEASUREMENTS = {
    each.__name__: each
    for each in (
        transfer,
        small_deltas,
        fine_tune,
        idle_bytes,
        rollout,
        rollout_with_files,
        downtime,
        idle,
        scale,
        inventory,
        status,
        assigning,
        idle_poll,
        pulled_round,
        suite,
    )
}


def main(names: list[str]) -> None:
    if set(names) - set(_MEASUREMENTS):
        sys.exit(f"The measurements are: {', '.join(_MEASUREMENTS)}.")
    if reason := unavailable_reason():
        sys.exit(f"The benchmark needs the virtual fleet: {reason}")
    print(f"Orchestration on virtual devices, which share {os.cpu_count()} cores with the controller.")
    print("\n| Work | Over | Ratio |\n|---|---|---|", flush=True)
    for name in names or _MEASUREMENTS:
        for row in _MEASUREMENTS[name]():
            print(row.line(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
