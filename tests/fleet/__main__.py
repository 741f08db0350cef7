"""python -m tests.fleet [--histories N] [--real N] [--pulling N] [--first SEED]"""

import argparse
import gc
import multiprocessing
import sys
import time

from tests.fleet.history import history_of, pulling_history_of
from tests.fleet.playing import explain, failure_of
from tests.fleet.pulling import pulling_world
from tests.fleet.real import real_world

_SHOWN = 3


def fails_on_the_model(seed):
    return failure_of(history_of(seed)) is not None


def fails_on_the_real_store(seed):
    return failure_of(history_of(seed, has_packages=False), real_world) is not None


def fails_with_hosts_that_pull(seed):
    return failure_of(pulling_history_of(seed), pulling_world) is not None


def _seeds(first, count):
    """Half of them are about applications, however few there are."""
    return [first + index // 2000 * 2000 + index % 2 * 1000 + index % 2000 // 2 for index in range(count)]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fleet")
    parser.add_argument("--histories", type=int, default=100_000, help="on the model of a device")
    parser.add_argument("--real", type=int, default=1000, help="on the real store")
    parser.add_argument("--pulling", type=int, default=1000, help="on the real store, with hosts that pull")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    options = parser.parse_args()
    gc.freeze()
    gc.set_threshold(50_000)
    parts = {
        "the model": (options.histories, fails_on_the_model, {}),
        "the real store": (options.real, fails_on_the_real_store, {"new_world": real_world}),
        "hosts that pull": (options.pulling, fails_with_hosts_that_pull, {"new_world": pulling_world}),
    }
    have_failed = False
    with multiprocessing.Pool() as pool:
        for name, (count, fails, world) in parts.items():
            seeds, started = _seeds(options.first, count), time.monotonic()
            failed = [seed for seed, has in zip(seeds, pool.imap(fails, seeds, 20), strict=True) if has]
            print(
                f"{len(failed)} of {count} histories on {name} went wrong, in {time.monotonic() - started:.0f} s.",
                *failed[:50],
            )
            for seed in failed[:_SHOWN]:
                steps = pulling_history_of(seed) if fails is fails_with_hosts_that_pull else None
                print(explain(seed, steps, **world), flush=True)
            have_failed = have_failed or bool(failed)
    return 1 if have_failed else 0


if __name__ == "__main__":
    sys.exit(main())
