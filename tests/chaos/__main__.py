"""python -m tests.chaos [--histories N] [--first SEED] [--mutants]"""

import argparse
import collections
import functools
import multiprocessing
import sys

from tests.chaos.history import STEPS, run_history


def first_failure(seeds, without):
    return next((seed for seed in seeds if run_history(seed, without)[0]), None)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos")
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--mutants", action="store_true", help="then leave out each fsync and each settle in turn")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.histories)
    failures, mishaps, sites = [], collections.Counter(), set()
    with multiprocessing.Pool() as pool:
        for wrong, counted, seen in pool.imap(run_history, seeds):
            failures += [wrong] if wrong else []
            mishaps.update(counted)
            sites |= seen
        print(
            *sorted(failures, key=len)[:3],
            f"{len(failures)} of {len(seeds)} histories of {STEPS} steps went wrong.",
            sep="\n",
        )
        print(", ".join(f"{count} x {name}" for name, count in mishaps.most_common()), flush=True)
        sites = sorted(sites) if options.mutants and not failures else []
        for site, seed in zip(sites, pool.imap(functools.partial(first_failure, seeds), sites), strict=True):
            print(f"Without {site}: {'none fails' if seed is None else f'history {seed} fails'}", flush=True)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
