"""Devices that pull: what an idle poll costs one, and what many cost the controller."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.pull import Document, PullOrder
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.snapshot import PullReport
from ansible_collections.edgefleet.jetson.plugins.module_utils._system.signatures import content_of, seal, unseal
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._addresses import filesystem_of
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.directory import LogDirectories
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.entries import Enrolled
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.log import Draft

from tests.links import Link
from tests.site import STORE, Site
from tests.stores import make_key, nginx

from .fleets import FIRST, fleet_of
from .measuring import Row, nothing_to_do, ratio, run

_PULL = "/usr/local/sbin/edgefleet-pull"
_FLEETS = tuple(map(int, os.environ.get("PULLING_FLEETS", "1000 10000").split()))
_THREADS = 16  # as the controller has
_RUNS_AN_HOUR = 12  # and each device reports once in that time


def _enroll(site: Site, **access: str) -> Path:
    store = site.directory / "store"
    key = make_key(site.directory / "fleet-key")
    site.declare(edgefleet_store=str(store), edgefleet_signing_key=str(key), edgefleet_pull={"every": "1d", **access})
    run(site, "enroll")
    run(site, "rebuild_engines")
    return store


def idle_poll() -> Iterator[Row]:
    with fleet_of(1, 5) as site, contextlib.ExitStack() as held:
        server = site.directory / "nginx"
        link = held.enter_context(contextlib.closing(Link(held.enter_context(nginx(server, site.directory / "store")))))
        _enroll(site, url=f"https://robot:s3cret@127.0.0.1:{link.port}/", ca=str(server / "certificate.pem"))
        site.on(FIRST, _PULL)
        (server / "access.log").write_text("")
        before = link.sent + link.received
        site.on(FIRST, _PULL)
        requests = len((server / "access.log").read_text().splitlines())
        figure = f"**{requests}** request, **{(link.sent + link.received - before) / 1000:.1f}** kB"
    yield Row("An idle poll over HTTPS, 5 models", "", figure)


class _Simulated:
    """Devices that all say what one virtual device has said."""

    def __init__(self, site: Site, store: Path, count: int) -> None:
        self.site = site
        self.store = store
        self.hosts = [FIRST, *(f"robot-{index:05d}" for index in range(1, count))]
        self.key = site.directory / "device-key"
        self.report = PullReport.from_json(content_of((store / "reports" / FIRST).read_bytes()))
        order = PullOrder.from_json(content_of((store / "orders" / FIRST).read_bytes()))
        self.public_key = order.device_key

        def give_order(host: str) -> None:
            document = seal(order.replace(device=host), Document.ORDER, site.directory / "fleet-key")
            (store / "orders" / host).write_bytes(document)

        logs = LogDirectories([site.inventory / ".releases"])
        logs.add([Draft(logs.read(), "", "").add(Enrolled, devices=dict.fromkeys(self.hosts, self.public_key))])
        (site.inventory / "00-hosts.yml").write_text(json.dumps({"orin_fleet": {"hosts": dict.fromkeys(self.hosts)}}))
        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(give_order, self.hosts))

    def report_anew(self, hosts: Sequence[str]) -> None:
        self.report = self.report.replace(number=self.report.number + 1, time=time.time())

        def write(host: str) -> None:
            document = seal(self.report.replace(device=host), Document.REPORT, self.key)
            (self.store / "reports" / host).write_bytes(document)

        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(write, hosts))

    def floor(self, changed: Sequence[str]) -> float:
        started = time.monotonic()
        filesystem, root = filesystem_of(str(self.store))
        documents = filesystem.cat(f"{root}/reports/*")

        def verify(host: str) -> None:
            unseal(documents[f"{root}/reports/{host}"], Document.REPORT, [self.public_key])

        with ThreadPoolExecutor(_THREADS) as threads:
            list(threads.map(verify, changed))
        return time.monotonic() - started

    def round(self, changed: Sequence[str]) -> tuple[float, float]:
        """Its seconds, and those of its floor."""
        self.report_anew(changed)
        done = nothing_to_do(self.site)
        if f"{len(self.hosts)} current" not in done.output:
            raise SystemExit(f"Not every host is current:\n{done.output[-4000:]}")
        return done.seconds, self.floor(changed)


def pulled_round() -> Iterator[Row]:
    floor, usual = "reading them, and checking the signatures of those", {}
    with fleet_of(1, 1) as site:
        store = _enroll(site)
        stick = site.fleet.directory / "devices" / FIRST / "disk/opt/stick"
        shutil.copytree(store, stick)
        site.on(FIRST, _PULL, "--from", "/opt/stick")
        shutil.copytree(stick, store, dirs_exist_ok=True)
        run(site, "rebuild_engines")
        (site.directory / "device-key").touch(0o600)
        (site.directory / "device-key").write_text(site.on(FIRST, "cat", f"{STORE}/private/pull/key") + "\n")
        for count in _FLEETS:
            fleet = _Simulated(site, store, count)
            fleet.round(fleet.hosts)  # the log takes them in
            usual[count], its_floor = fleet.round(fleet.hosts[::_RUNS_AN_HOUR])
        work = f"A round over {count:,} reports"
        yield ratio(f"{work}, a twelfth of them new", usual[count], floor, its_floor)
        few = _FLEETS[0]
        yield ratio("The same", usual[count], f"{count // few} times {few:,} reports", usual[few] * count / few)
        seconds, its_floor = fleet.round(fleet.hosts)
        yield ratio(f"{work}, all new", seconds, floor, its_floor)
