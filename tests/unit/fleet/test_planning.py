"""The planner needs no fleet: declarations and surveys in, a plan out."""

import json
import os
import time
from unittest import mock

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Order, Options
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import EngineAction, EngineWork
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._ansible.executor import Executor, Turn, plan_turn
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._cache import Cache
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.preparation import Shipment
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._compile.planning import Step, device_class, plan_host
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._plan.records import Operation
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.store import RemoteStore
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.zipapp import worker_bytes

from tests.unit.declaration.project import STATIC, Project
from tests.unit.fleet.surveys import MODES, board, survey
from tests.virtual_fleet import models

UNBUILT = {"m": EngineWork(EngineAction.BUILD, ["not built yet"])}
SWAPPED = survey().tensorrt.replace(version="10.7.0", foreign_library="/opt/lib", packaged_version="10.3.0.30")
BUSY = FleetError("on a mission", "busy")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEFLEET_CACHE", str(tmp_path / "cache"))
    return Project(tmp_path / "project")


@pytest.mark.parametrize(
    ("operation", "variables", "found", "steps", "builds", "cause"),
    [
        ("rebuild", {}, {}, [], [], None),
        ("rebuild", {}, {"actions": UNBUILT}, [Step.JOB], ["m"], None),
        ("audit", {}, {"actions": UNBUILT}, [], ["m"], None),
        ("rebuild", {"jetson_power_mode": "25W"}, {}, [], [], None),
        ("rebuild", {"jetson_power_mode": "15W"}, {}, [Step.POWER], [], None),
        ("rebuild", {"jetson_power_mode": "7W"}, {}, [Step.POWER, Step.JOB], ["m"], None),
        ("rollback", {"jetson_power_mode": "7W"}, {}, [], [], None),
        ("rebuild", {"jetson_power_mode": "MAXN"}, {}, [], [], "power_mode"),
        ("rebuild", {"jetson_power_lock_clocks": True}, {}, [Step.POWER], [], None),
        ("rebuild", {"jetson_power_lock_clocks": "build"}, {}, [], [], None),
        ("rebuild", {}, {"board": board(clocks_locked_at_boot=True)}, [Step.POWER], [], None),
        ("rebuild", {"tensorrt_version": "10.7"}, {}, [], [], "tensorrt_version"),
        ("provision", {"tensorrt_version": "10.7"}, {}, [], [], "tensorrt_version"),
        ("upgrade", {"tensorrt_version": "10.7"}, {}, [Step.JOB], ["m"], None),
        ("provision", {}, {"tensorrt": None}, [Step.PACKAGES, Step.JOB], ["m"], None),
        ("upgrade", {"tensorrt_version": "11.5.0"}, {}, [], [], "unsupported_tensorrt"),
        ("provision", {"tensorrt_version": "11.4"}, {"tensorrt": None}, [], [], "unsupported_tensorrt"),
        ("upgrade", {"tensorrt_version": "10.3"}, {"tensorrt": SWAPPED}, [], [], "tensorrt_version"),
        ("jetpack", {"rollout_jetpack_l4t": "36.4.7"}, {}, [Step.JETPACK], ["m"], None),
        ("jetpack", {"rollout_jetpack_l4t": "36.4"}, {}, [], [], None),
        ("jetpack", {"rollout_jetpack_l4t": "36.4"}, {"jetpack_unfinished": True}, [Step.JETPACK], ["m"], None),
        ("jetpack", {"rollout_jetpack_l4t": "39.2.2", "tensorrt_version": "10"}, {}, [], [], "tensorrt_version"),
        ("rebuild", {"rollout_jetpack_l4t": "36.4.7"}, {}, [], [], None),
        ("rebuild", {}, {"tensorrt": None}, [], [], "no_tensorrt"),
        ("rebuild", {}, {"busy": BUSY}, [], [], None),
        ("rebuild", {}, {"busy": BUSY, "actions": UNBUILT}, [Step.JOB], ["m"], "busy"),
    ],
)
def test_a_hosts_plan(project, operation, variables, found, steps, builds, cause):
    plan = plan_host(Operation(operation), project.declare(STATIC, **variables), survey(**found))
    assert (plan.steps, plan.builds, plan.failure and plan.failure.cause) == (steps, builds, cause)


@pytest.mark.parametrize(
    ("override", "same"),
    [
        ({"publish": ["/opt/m.engine"]}, True),
        ({"precision": "fp16"}, False),
        ({"optimization_level": 5}, False),
        ({"environment": {"A": "b"}}, False),
        ({"fallbacks": [{"optimization_level": 0}]}, False),
    ],
)
def test_other_build_settings_get_a_canary_of_their_own(project, override, same):
    classes = {device_class(project.declare(each), survey()) for each in (STATIC, {**STATIC, **override})}
    assert (len(classes) == 1) == same


def test_a_turn_reads_back_whole_and_only_a_change_that_matters_makes_another_survey(project):
    turn = plan_turn(Operation.REBUILD, project.declare({**STATIC, "check": True}), survey(actions=UNBUILT))
    assert len(turn.shipment.files) == 3
    assert Turn.from_json(json.loads(json.dumps(turn.to_json()))) == turn
    assert survey() == survey(files={"0": 1}, board=board(memory={"available_mib": 1}))
    assert survey() != survey(release="000002")


def test_nothing_is_computed_from_a_file_that_is_no_longer_the_pinned_one(project):
    declaration = project.declare(STATIC)
    models.tiny(project.directory / "static.onnx", static=True, seed=1)
    assert plan_turn(Operation.REBUILD, declaration, survey(actions=UNBUILT)).plan.failure.cause == "source_changed"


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
    store.start(shipment, {})
    (worker,) = Cache().files.iterdir()
    worker.write_bytes(sent[0][:100])
    store.start(shipment, {})
    assert sent == [worker_bytes()] * 2


@pytest.mark.parametrize(("mode_now", "calls"), [(1, [("nvpmodel", {"mode": ["15W"]})]), (0, [])])
def test_a_turn_sets_the_planned_power_mode_unless_the_device_has_it_by_now(project, mode_now, calls):
    link, declaration = mock.Mock(), project.declare(jetson_power_mode="15W")
    link.with_reconnect.side_effect = [survey(board=board(power_mode=MODES[mode])) for mode in (mode_now, 0)]

    left = Executor(link, declaration).prepare_device(plan_turn(Operation.REBUILD, declaration, survey()))

    assert [call.args for call in link.module.call_args_list[:1]] == calls
    assert left.plan.steps == []
