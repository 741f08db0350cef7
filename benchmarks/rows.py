"""The measurements. Each function yields rows of the table."""

from __future__ import annotations

import base64
import copy
import functools
import hashlib
import json
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts.store import FactsStore

from tests.site import STORE, Site, pad_model
from tests.virtual_fleet import models

from .fleets import clone, declared, fleet_of, forget, payload_bytes, read_since, tapped, variables
from .measuring import Row, Run, nothing_to_do, run, side_by_side

_LARGE_BYTES = 500_000_000
_BUILD_SECONDS = 60
_AT_ONCE = ("-f", "10", *variables(rollout_waves=["100%"], rollout_max_in_flight=100))


def _ratio(work: str, ours: Run, other: Run, name: str, limit: float) -> Row:
    ratio = ours.seconds / other.seconds
    return Row(
        work,
        f"{ours.seconds:.1f} s, {ratio:.2f} times {name} ({other.seconds:.1f} s)",
        f"at most {limit}",
        ratio <= limit,
    )


def _up_to_date(site: Site, root: str, wanted: list[dict[str, Any]]) -> tuple[str, ...]:
    """Each set of models has a store of its own, so that all can take turns on one fleet. Returns its arguments."""
    arguments = variables(trt_engines_root=root, trt_engines_models=wanted)
    run(site, "rebuild_engines", "-l", "orin-000", *arguments)
    clone(site, root)
    run(site, "rebuild_engines", *_AT_ONCE, *arguments)
    return arguments


def _one_changed(site: Site) -> Row:
    models.tiny(site.directory / "m0.onnx", seed=1000, static=True)
    with tapped(site) as wire:
        run(site, "rebuild_engines", "-l", "orin-000")
        traffic = b"".join(path.read_bytes() for path in wire.glob("*.sent"))
    models_sent = [
        traffic.count(base64.b64encode((site.directory / each["onnx"]).read_bytes())) for each in declared(5)
    ]
    models.tiny(site.directory / "m0.onnx", seed=0, static=True)
    run(site, "rebuild_engines", "-l", "orin-000")
    return Row(
        "One of 5 models changed",
        f"times each was sent: {models_sent}",
        "that file, once",
        models_sent == [1, 0, 0, 0, 0],
    )


def _large(site: Site) -> Iterator[Row]:
    large = site.directory / "large.onnx"
    pad_model(site.directory / "m4.onnx", large, _LARGE_BYTES)
    root = "/var/lib/large"
    stored = f"{root}/private/files/{hashlib.sha256(large.read_bytes()).hexdigest()}"
    site.on("orin-000", "install", "-Dm644", "/dev/stdin", f"{root}/store.json", input='{"format": 1}')
    site.on("orin-000", "install", "-dm700", f"{root}/private", f"{root}/private/files")
    with large.open("rb") as source:  # put there directly: the transfer has a row of its own
        subprocess.run(
            site.fleet.command("orin-000", ["dd", f"of={stored}", "status=none", "bs=1M"]), stdin=source, check=True
        )
    with_large = _up_to_date(site, root, [*declared(4), {"name": "large", "onnx": "large.onnx"}])
    device = site.fleet.command("orin-000", [])
    watched: list[tuple[list[str], str]] = [
        ([], str(large)),
        (device, stored),
        (device, f"{root}/current/large.engine"),
    ]
    for place in watched:
        forget(*place)
    times = side_by_side({"large": lambda: nothing_to_do(site, *with_large), "few": lambda: nothing_to_do(site)})
    yield _ratio("Nothing to do, with a 500 MB model", times["large"], times["few"], "5 small ones", 1.3)
    read = sum(read_since(*place) for place in watched)
    yield Row(
        "", f"{read / 1e6:.1f} MB of its files read again, on both sides", "no large file", read < _LARGE_BYTES / 20
    )


def idle() -> Iterator[Row]:
    with fleet_of(20, 5) as site:
        _up_to_date(site, STORE, declared(5))
        run(site, "baseline", "-l", "orin-000")
        clone(site, "/opt/baseline")
        times = side_by_side(
            {
                "ours": lambda: nothing_to_do(site),
                "baseline": lambda: run(site, "baseline"),
                "floor": lambda: run(site, "floor"),
            }
        )
        with tapped(site) as wire:
            nothing_to_do(site)
            calls = len(list(wire.glob("*.sent"))) / 20
        gain = times["baseline"].seconds / times["ours"].seconds
        yield Row("Nothing to do, 20 hosts, 5 models", f"{calls:g} remote call per host", "1", calls == 1)
        yield Row(
            "",
            f"{gain:.1f} times faster than the baseline ({times['baseline'].seconds:.1f} s)",
            "at least 8",
            gain >= 8,
        )
        yield _ratio("", times["ours"], times["floor"], "the floor", 2.5)
        yield _one_changed(site)
        yield from _large(site)


def many() -> Iterator[Row]:
    with fleet_of(20, 5) as site:
        site.declare(jetson_power_mode="25W", jetson_power_lock_clocks=False)  # as they boot
        contenders = {}
        for count in (50, 5):
            # An inventory for each, or each would pay for loading the facts that the other has written.
            own = copy.copy(site)
            own.inventory = shutil.copytree(site.inventory, site.directory / f"inventory-{count}")
            own.environment = {**site.environment, "ANSIBLE_INVENTORY": str(own.inventory)}
            arguments = _up_to_date(own, f"/var/lib/{count}-models", declared(count))
            contenders[count] = functools.partial(nothing_to_do, own, *arguments)
        times = side_by_side(contenders)
    yield _ratio("Nothing to do, 50 models", times[50], times[5], "5 models", 1.3)


def scale() -> Iterator[Row]:
    with fleet_of(100, 5) as site:
        site.declare(jetson_power_mode="25W", jetson_power_lock_clocks=False)  # as they boot
        _up_to_date(site, STORE, declared(5))
        times = side_by_side({10: lambda: nothing_to_do(site, "-l", "orin-00*"), 100: lambda: nothing_to_do(site)})
    few, many = (times[hosts].seconds / hosts for hosts in (10, 100))
    yield Row(
        "10 hosts against 100",
        f"{few:.2f} s and {many:.2f} s per host: {many / few - 1:+.0%}",
        "at most +20%",
        many <= 1.2 * few,
    )
    yield Row(
        "", f"largest controller process: {times[10].peak_mib:.0f} MiB and {times[100].peak_mib:.0f} MiB", "", None
    )


def rollout() -> Iterator[Row]:
    waves: dict[str, set[str]] = {}

    def roll() -> Run:
        done = run(site, "rebuild_engines", *variables(trt_engines_force=True))
        for host, wave in re.findall(r"^\[(\S+)\] (canary|wave \d+) \|", done.output, re.MULTILINE):
            waves.setdefault(wave, set()).add(host)
        return done

    with fleet_of(20, 1) as site:
        run(site, "rebuild_engines", *_AT_ONCE)
        for host in site.fleet.names:
            site.fleet.fault(host, f"slow-build={_BUILD_SECONDS}")
        ours = side_by_side({"ours": roll})["ours"]
        builds = [[site.builds(host)[-1] for host in hosts] for hosts in waves.values()]
    sizes = [len(wave) for wave in builds]
    yield _ratio(
        "Full rollout, 20 hosts, builds of 60 s",
        ours,
        Run(len(waves) * _BUILD_SECONDS, 0, ""),
        "the critical path",
        1.25,
    )
    at_once = all(max(call["start"] for call in wave) < min(call["end"] for call in wave) for wave in builds)
    yield Row("", f"waves of {sizes} with 5 forks; each built all at once: {at_once}", "all at once", at_once)


def transfer() -> Iterator[Row]:
    def send(size: int, ok: bool = True) -> Run:
        # Without a check, since computing a reference does load the model.
        model = {"name": "large", "onnx": f"{size}.onnx", "check": False}
        return run(
            site, "rebuild_engines", *variables(trt_engines_models=[model], trt_engines_reconnect_timeout=1), ok=ok
        )

    with fleet_of(1, 1) as site:
        for size in (_LARGE_BYTES // 10, _LARGE_BYTES):
            pad_model(site.directory / "m0.onnx", site.directory / f"{size}.onnx", size)
        with tapped(site):
            small = send(_LARGE_BYTES // 10)
        with tapped(site) as wire:
            (wire / "cut").write_text(str(int(_LARGE_BYTES * 0.8 * 4 / 3)))
            cut = send(_LARGE_BYTES, ok=False)
        with tapped(site) as wire:
            send(_LARGE_BYTES)
            share = payload_bytes(wire) / _LARGE_BYTES
        orphans = site.on(
            "orin-000", "find", STORE, "/tmp", "/root", "-name", "*.part", "-o", "-name", "ansible*tmp*"
        ).split()
    yield Row(
        "500 MB cut at 80%",
        f"the next run sent {share:.0%}; {len(orphans)} orphans",
        "at most 30%; none",
        share <= 0.3 and not orphans,
    )
    told = f"largest controller process: {small.peak_mib:.0f} MiB for 50 MB, {cut.peak_mib:.0f} MiB for 500 MB"
    yield Row("", told, "does not grow", cut.peak_mib < small.peak_mib + 45)


def _load(site: Site) -> Run:
    started = time.monotonic()
    if "trt_build_facts" not in site.listing("--host", "orin-4999"):
        raise SystemExit("The inventory has no facts.")
    return Run(time.monotonic() - started, 0, "")


def inventory() -> Iterator[Row]:
    with fleet_of(1, 1) as site:
        run(site, "rebuild_engines")
        facts = site.facts("orin-000")
    hosts = [f"orin-{index:04d}" for index in range(5000)]
    with tempfile.TemporaryDirectory() as directory:
        sites = {name: Site(Path(directory) / name) for name in ("plugin", "inline")}
        for name, each in sites.items():
            each.inventory.mkdir()
            # JSON, which Ansible reads much faster than YAML.
            content = {
                "orin_fleet": {"hosts": dict.fromkeys(hosts, {"trt_build_facts": facts} if name == "inline" else {})}
            }
            (each.inventory / "hosts.json").write_text(json.dumps(content))
        (sites["plugin"].inventory / "zz-build_facts.yml").write_text("plugin: edgefleet.jetson.build_facts\n")
        for host in hosts:
            FactsStore(sites["plugin"].inventory / ".build_facts").write(host, facts)
        times = side_by_side({name: functools.partial(_load, each) for name, each in sites.items()})
    yield _ratio("Inventory plugin, 5,000 hosts", times["plugin"], times["inline"], "the same values inline", 2)


MEASUREMENTS = {each.__name__: each for each in (idle, many, scale, rollout, transfer, inventory)}
