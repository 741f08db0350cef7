"""`edgefleet status` for a large fleet with a long past."""

from __future__ import annotations

import functools
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.history import HISTORY_KEPT
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import LogDirectories

from tests.site import BIN, Site

from .fleets import FIRST, fleet_of
from .logs import rollout_entries
from .measuring import Row, Run, ratio, run, side_by_side

_HOSTS = [f"orin-{index:04d}" for index in range(5000)]
_WAVE = 250
# A child's peak memory starts at that of its parent, so a small process stands between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _with_a_past(site: Site, bare: Path, switches: int) -> Path:
    """Every host gets the facts and the release of the one device that has run, so many times over."""
    inventory = Path(shutil.copytree(bare, site.directory / f"past-{switches}"))
    facts = site.facts(FIRST)
    content = json.dumps({**facts, "history": facts["history"] * switches}) + "\n"
    store = FactsStore(inventory / ".build_facts")
    store.directory.mkdir()
    for host in _HOSTS:
        store.path(host).write_text(content)

    release = next(LogDirectories([site.inventory / ".releases"]).read().rollouts()).releases[FIRST]
    entries = [entry for number in range(switches) for entry in rollout_entries(number, release, _HOSTS, wave=_WAVE)]
    LogDirectories([inventory / ".releases"]).add(entries)
    return inventory


def _measure(site: Site, told: str, program: str, *arguments: str | Path) -> Run:
    """``told`` is what it must print for each host."""
    command = [sys.executable, "-S", "-c", _PEAK, BIN / program, *arguments]
    started = time.monotonic()
    done = subprocess.run(command, cwd=site.directory, env=site.environment, input="", capture_output=True, text=True)
    seconds = time.monotonic() - started
    if done.returncode or done.stdout.count(told) != len(_HOSTS):
        raise SystemExit(f"{program} ended unexpectedly:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return Run(seconds, int(done.stdout.splitlines()[-1]) / 1024)


def status() -> Iterator[Row]:
    with fleet_of(1, 5) as site:
        run(site, "rebuild_engines")
        bare = shutil.copytree(
            site.inventory, site.directory / "bare", ignore=shutil.ignore_patterns(".build_facts", ".releases")
        )
        (bare / "00-hosts.yml").write_text(json.dumps({"orin_fleet": {"hosts": dict.fromkeys(_HOSTS)}}))
        measure = functools.partial(_measure, site)
        contenders = {0: functools.partial(measure, "trt_engines_models", "ansible-inventory", "--list", "-i", bare)}
        for switches in (50, HISTORY_KEPT):
            inventory = _with_a_past(site, bare, switches)
            contenders[switches] = functools.partial(measure, "\tcurrent\t", "edgefleet", "status", "-i", inventory)
        runs = side_by_side(contenders)

    listing = runs.pop(0)
    for switches, ours in runs.items():
        work = f"`status`, 5,000 hosts, 5 models, {switches} switches and rollouts"
        yield ratio(work, ours.seconds, "`ansible-inventory --list` with no facts", listing.seconds)
        memory = f"**{ours.peak_mib / listing.peak_mib:.2f}** ({ours.peak_mib:.0f} MiB, {listing.peak_mib:.0f} MiB)"
        yield Row("Its largest process", "that of the listing", memory)
