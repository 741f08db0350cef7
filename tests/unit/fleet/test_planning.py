"""What a device has to do needs no fleet: a declaration and a report in, a plan out."""

import os
import time

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model, Options, Order
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import EngineAction, EngineWork
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import Platform, key_parts, pinned
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._cache import Cache
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.planning import plan_host
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import Shipment
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.releases import (
    Target,
    compile_order,
    compile_release,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.store import RemoteStore
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.zipapp import worker_bytes
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import Operation, device_class, platform_in

from tests.unit.declaration.project import STATIC, Project
from tests.unit.fleet.surveys import board, survey
from tests.virtual_fleet import models

UNBUILT = {"m": EngineWork(EngineAction.BUILD, ["not built yet"])}
SWAPPED = survey().tensorrt.replace(version="10.7.0", foreign_library="/opt/lib", packaged_version="10.3.0.30")
BUSY = FleetError("on a mission", "busy")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))
    return Project(tmp_path / "project")


@pytest.mark.parametrize(
    ("operation", "variables", "found", "has_work", "builds", "cause"),
    [
        ("rebuild", {}, {}, False, [], None),
        ("rebuild", {}, {"actions": UNBUILT}, True, ["m"], None),
        ("audit", {}, {"actions": UNBUILT}, True, ["m"], None),
        ("rebuild", {"jetson_power_mode": "25W"}, {}, False, [], None),
        ("rebuild", {"jetson_power_mode": "15W"}, {}, True, [], None),
        ("rebuild", {"jetson_power_mode": "7W"}, {}, True, ["m"], None),
        ("rollback", {"jetson_power_lock_clocks": True}, {}, False, [], None),
        ("rebuild", {"jetson_power_mode": "MAXN"}, {}, False, [], "power_mode"),
        ("rebuild", {"jetson_power_lock_clocks": True}, {}, True, [], None),
        ("rebuild", {"jetson_power_lock_clocks": "build"}, {}, False, [], None),
        ("rebuild", {}, {"board": board(clocks_locked_at_boot=True)}, True, [], None),
        ("rebuild", {"tensorrt_version": "10.7"}, {}, False, [], "tensorrt_version"),
        ("provision", {"tensorrt_version": "10.7"}, {}, False, [], "tensorrt_version"),
        ("upgrade", {"tensorrt_version": "10.7"}, {}, True, ["m"], None),
        ("provision", {}, {"tensorrt": None}, True, ["m"], None),
        ("upgrade", {"tensorrt_version": "11.5.0"}, {}, False, [], "unsupported_tensorrt"),
        ("provision", {"tensorrt_version": "11.4"}, {"tensorrt": None}, False, [], "unsupported_tensorrt"),
        ("upgrade", {"tensorrt_version": "10.3"}, {"tensorrt": SWAPPED}, False, [], "tensorrt_version"),
        ("jetpack", {"rollout_jetpack_l4t": "36.4.7"}, {}, True, ["m"], None),
        ("jetpack", {"rollout_jetpack_l4t": "36.4"}, {}, False, [], None),
        ("jetpack", {"rollout_jetpack_l4t": "36.4"}, {"jetpack_unfinished": True}, True, ["m"], None),
        ("jetpack", {"rollout_jetpack_l4t": "39.2.2", "tensorrt_version": "10"}, {}, False, [], "tensorrt_version"),
        ("rebuild", {"rollout_jetpack_l4t": "36.4.7"}, {}, False, [], None),
        ("rebuild", {}, {"tensorrt": None}, False, [], "no_tensorrt"),
        ("rebuild", {}, {"busy": BUSY}, False, [], None),
        ("rebuild", {}, {"busy": BUSY, "actions": UNBUILT}, True, ["m"], "busy"),
    ],
)
def test_a_hosts_plan(project, operation, variables, found, has_work, builds, cause):
    plan = plan_host(Operation(operation), project.declare(STATIC, **variables), survey(**found)).plan
    assert (plan.has_work, plan.builds, plan.failure and plan.failure.cause) == (has_work, builds, cause)


@pytest.mark.parametrize(
    ("override", "same"),
    [
        ({"publish": ["/opt/m.engine"]}, True),
        ({"precision": "fp16"}, False),
        ({"optimization_level": 5}, False),
        ({"environment": {"A": "b"}}, False),
        ({"fallbacks": [{"optimization_level": 0}]}, True),  # a canary that needed one proves nothing
    ],
)
def test_other_build_settings_get_a_canary_of_their_own(project, override, same):
    releases = [compile_release(project.declare(each)).release for each in (STATIC, {**STATIC, **override})]
    classes = {device_class(platform_in(survey()), release) for release in releases}
    assert (len(classes) == 1) == same


@pytest.mark.parametrize(
    "change",
    [
        {"onnx": "2" * 64},
        {"external_data": {"weights": "2" * 64}},
        {"plugins": [("libplugin.so", "2" * 64)]},
        {"calibration_cache": "2" * 64},
        {"environment": {"A": "b"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_all_that_goes_into_an_engine_is_in_its_key_and_makes_another_release(change):
    model = Model("m", "1" * 64, calibration_cache="1" * 64)
    platform = Platform("trtexec", "10.3.0.30", "orin-nano-8gb", "8.7", "240")
    assert key_parts(model.replace(**change), platform) != key_parts(model, platform)
    assert pinned(model.replace(**change)) != pinned(model)


def test_an_order_comes_with_its_files(project):
    target = Target(Operation.REBUILD, project.declare({**STATIC, "check": True}))
    plan, shipment = compile_order(target, survey(actions=UNBUILT))
    assert len(shipment.files) == 3
    assert plan.bytes_to_send == sum(path.stat().st_size for path in shipment.files.values())


def test_nothing_is_computed_from_a_file_that_is_no_longer_the_pinned_one(project):
    declaration = project.declare(STATIC)
    models.tiny(project.directory / "static.onnx", static=True, seed=1)
    compiled = compile_order(Target(Operation.REBUILD, declaration), survey(actions=UNBUILT))
    assert compiled.plan.failure.cause == "source_changed"


def test_the_cache_drops_what_no_run_has_used_for_a_month(project):
    cache = Cache()

    def entry(name):
        return cache.once("test-1", name, lambda: cache.add_bytes([name.encode()]))

    used, _ = entry("used"), entry("unused")
    (cache.files / "not-ours.onnx").touch()
    for path in cache.directory.glob("*/*"):
        os.utime(path, (0, time.time() - 31 * 24 * 3600))
    assert cache.once("test-1", "used", lambda: pytest.fail("it is there"))
    new = entry("new")
    assert {path.name for path in cache.files.iterdir()} == {used, new, "not-ours.onnx"}
    assert len(list(cache.directory.glob("test-1/*.json"))) == 2


def test_a_truncated_worker_in_the_cache_is_not_sent(project):
    sent = []

    class Recording:
        def with_reconnect(self, call, seconds):
            return call()

        worker = staticmethod(worker_bytes)

        def call(self, request, body):
            sent.append(b"".join(body.blocks()))
            return {}, 1

    store, shipment = RemoteStore(Recording(), "/store", 0), Shipment(Order(Options()))
    store.start(shipment, {}, None)
    (worker,) = Cache().files.iterdir()
    worker.write_bytes(sent[0][:100])
    store.start(shipment, {}, None)
    assert sent == [worker_bytes()] * 2
