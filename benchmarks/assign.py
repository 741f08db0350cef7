"""`assign` for a large fleet with a long log."""

from __future__ import annotations

import functools
import gc
import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.release import Release
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import PowerMode
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.assign import assign
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import LogDirectories
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import (
    Declared,
    Host,
    HostPlan,
    HostState,
    Operation,
    Run,
)

from tests.site import BIN, Site
from tests.unit.fleet.surveys import board, survey

from . import measuring
from .fleets import FIRST, fleet_of
from .logs import rollout_entries
from .measuring import Row, ratio, side_by_side

_HOSTS = [f"orin-{index:05d}" for index in range(10_000)]
_ROLLOUTS = 1000


def _version(release: Release, number: int) -> Release:
    name, model = next(iter(release.models.items()))
    digest = f"{number:016x}"
    changed = model.replace(identity=digest, build=digest, onnx=digest, version=f"v{number}")
    return release.replace(models={**release.models, name: changed})


def _assigning(directory: Path, inventory: Mapping[str, Host], state: HostState, turns: int) -> measuring.Run:
    """With the reading of the log's files. ``turns`` is how many it must give."""
    states = dict.fromkeys(inventory, state)
    gc.collect()
    started = time.monotonic()
    log = LogDirectories([directory]).read()
    assignment = assign(log, inventory, states, Run("now", Operation.REBUILD, hosts=_HOSTS, log_height=log.height))
    seconds = time.monotonic() - started
    if len(assignment.turns) != turns or assignment.refusal:
        raise SystemExit(f"assign gave {len(assignment.turns)} turns, not {turns}. {assignment.refusal or ''}")
    return measuring.Run(seconds)


def _listing(site: Site, inventory: Path) -> measuring.Run:
    command: list[str | Path] = [BIN / "ansible-inventory", "--list", "-i", inventory]
    started = time.monotonic()
    subprocess.run(command, cwd=site.directory, env=site.environment, input=b"", capture_output=True, check=True)
    return measuring.Run(time.monotonic() - started)


def assigning() -> Iterator[Row]:
    with fleet_of(1, 5) as site:
        measuring.run(site, "rebuild_engines")
        first = next(LogDirectories([site.inventory / ".releases"]).read().rollouts()).releases[FIRST]
        ignored = shutil.ignore_patterns(".build_facts", ".releases")
        bare = shutil.copytree(site.inventory, site.directory / "bare", ignore=ignored)
        (bare / "00-hosts.yml").write_text(json.dumps({"orin_fleet": {"hosts": dict.fromkeys(_HOSTS)}}))

        directory = site.directory / "log" / ".releases"
        for number in range(1, _ROLLOUTS + 1):
            LogDirectories([directory]).add(rollout_entries(number, _version(first, number), _HOSTS, wave=2500))
        log = LogDirectories([directory]).read()
        live, new = _version(first, _ROLLOUTS), _version(first, _ROLLOUTS + 1)
        mode = PowerMode(2, live.power_mode[0], "240")
        report = survey(board=board(power_mode=mode, power_modes=[mode]), releases=[live], entries=log.names[-100:])
        stale = HostState(report, HostPlan(["the ONNX changed"], has_work=True, builds=["m0"]))

        def fleet(release: Release, ring: str | None = None) -> dict[str, Host]:
            return {name: Host(name, Declared(release), ring=ring) for name in _HOSTS}

        cases = {
            "nothing to do": functools.partial(_assigning, directory, fleet(live), HostState(report), 0),
            "a new release": functools.partial(_assigning, directory, fleet(new), stale, 1),
            "a new release with a ring": functools.partial(_assigning, directory, fleet(new, "10%"), stale, 1),
        }
        runs = side_by_side({"listing": functools.partial(_listing, site, bare), **cases})

    for case in cases:
        work = f"`assign`, 10,000 hosts, 1,000 rollouts: {case}"
        yield ratio(work, runs[case].seconds, "`ansible-inventory --list` with no facts", runs["listing"].seconds)
