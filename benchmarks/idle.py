"""Runs with nothing to do."""

from __future__ import annotations

import copy
import functools
import json
import shutil
from collections.abc import Iterator
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import FactsStore

from tests.links import connection_of
from tests.site import STORE, Site, pad_model

from .fleets import AT_ONCE, FIRST, clone, count_calls, declared, fleet_of, forget, read_since, variables
from .measuring import Row, nothing_to_do, ratio, run, side_by_side


def _up_to_date(site: Site, name: str, wanted: list[dict[str, Any]], *limit: str) -> functools.partial[Any]:
    """Each set of models has its own store and its own facts, so that all can take turns on one fleet."""
    own, root = copy.copy(site), f"{STORE}-{name}"
    own.inventory = shutil.copytree(site.inventory, site.directory / f"inventory-{name}")
    own.environment = {**site.environment, "ANSIBLE_INVENTORY": str(own.inventory)}
    arguments = (*variables(trt_engines_root=root, trt_engines_models=wanted), *limit)
    run(own, "rebuild_engines", *arguments, "-l", FIRST)
    if not limit:
        clone(own, root)
        run(own, "rebuild_engines", *AT_ONCE, *arguments)
    return functools.partial(nothing_to_do, own, *arguments)


def _large(site: Site) -> Row:
    pad_model(site.directory / "m0.onnx", large := site.directory / "large.onnx", 500_000_000)
    again = _up_to_date(site, "large", [{"name": "large", "onnx": large.name, "check": False}], "-l", FIRST)
    stored = site.on(FIRST, "find", f"{STORE}-large", "-size", "+100M").split()
    watched: list[tuple[list[str], str]] = [
        ([], str(large)),
        *((site.fleet.command(FIRST, []), path) for path in stored),
    ]
    again()  # a digest is trusted only once its file has been at rest
    for place in watched:
        forget(*place)
    again()
    read = sum(read_since(*place) for place in watched)
    return Row("Its reads of a 500 MB model and its engine, on both sides", "the model", f"**{read / 5e8:.2f}**")


def idle() -> Iterator[Row]:
    with fleet_of(20, 5) as site:
        few, many = (_up_to_date(site, str(count), declared(count)) for count in (5, 50))
        times = side_by_side({"few": few, "many": many, "ping": lambda: run(site, "floor")}, times=5)
        ours = times["few"].seconds
        yield ratio("Nothing to do, 20 hosts, 5 models", ours, "one `ping`", times["ping"].seconds)
        run(site, "baseline", "-l", FIRST)
        clone(site, "/opt/baseline")
        yield ratio("The same", ours, "a playbook of builtin modules", run(site, "baseline").seconds)
        yield ratio("The same with 50 models", times["many"].seconds, "5 models", ours)
        yield Row("Its remote calls", "the hosts", f"**{count_calls(few.args[0], few) / 20:g}**")
        yield _large(site)


def scale() -> Iterator[Row]:
    with fleet_of(100, 5) as site:
        site.declare(jetson_power_mode="25W", jetson_power_lock_clocks=False)  # as they boot
        again = _up_to_date(site, "all", declared(5))
        times = side_by_side({10: lambda: again("-l", "orin-00*"), 100: again})
    few, many = times[10], times[100]
    yield ratio("Nothing to do, 100 hosts", many.seconds, "ten times 10 hosts", few.seconds * 10)
    memory = f"**{many.peak_mib / few.peak_mib:.2f}** ({many.peak_mib:.0f} MiB, {few.peak_mib:.0f} MiB)"
    yield Row("Its largest process on the controller", "that with 10 hosts", memory)


def inventory() -> Iterator[Row]:
    others = [f"other-{index:04d}" for index in range(4999)]
    with fleet_of(1, 1) as site:
        run(site, "rebuild_engines")
        hosts = {FIRST: connection_of(site, FIRST), **dict.fromkeys(others)}
        (site.inventory / "00-hosts.yml").write_text(json.dumps({"orin_fleet": {"hosts": hosts}}))
        full = shutil.copytree(site.inventory, site.directory / "full")
        for host in others:
            FactsStore(full / ".build_facts").write(host, site.facts(FIRST))
        times = side_by_side(
            {each: functools.partial(nothing_to_do, site, "-i", each, "-l", FIRST) for each in (full, site.inventory)},
            times=5,
        )
    work = "Nothing to do on one host of 5,000 (`-l`)"
    yield ratio(work, times[full].seconds, "the same with no facts of the others", times[site.inventory].seconds)
