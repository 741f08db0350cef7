"""The simulation can fail: one bug is planted at a time, and its quick part must find that an invariant is broken."""

import __future__

import inspect
import textwrap
import types
from typing import NamedTuple

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._steps import probation, switching, trial
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet import (
    batches,
    candidates,
    fleet,
    health,
    hosts,
    judging,
    log,
    results,
    rings,
    rollback,
    should_run,
    unseen,
    waves,
)

from tests.fleet.board import SHORT_PROBATION
from tests.fleet.history import QUICK_APPLICATIONS, QUICK_PART, history_of
from tests.fleet.knowledge import Broken
from tests.fleet.playing import explain, failure_of
from tests.fleet.real import real_world


class Bug(NamedTuple):
    invariant: int
    function: types.FunctionType
    right: str
    wrong: str


BUGS = {
    "a rejected model is left out, and the rest goes live": Bug(
        1,
        fleet.Fleet.wanted,
        "return wanted if is_ours",
        "kept = {each.part[0]: base.models.get(each.part[0]) for each in log.objections(host.name, wanted)}\n"
        "    wanted = wanted.replace(models=wanted.models | {name: pin for name, pin in kept.items() if pin})\n"
        "    return wanted if is_ours",
    ),
    "a ring takes one host more": Bug(2, rings._Ring._has_room, "] < _quota", "] <= _quota"),
    "a rejection is of one rollout, and not of its versions": Bug(
        3, log.Log._rejections_in, "if part in contained", "if False"
    ),
    "a canary's failure is forgotten": Bug(4, should_run.canary_failures, "not entry.is_canary", "True"),
    "a class ignores the TensorRT version": Bug(4, hosts.platform_of, "tensorrt or 'none'", "'any'"),
    "a rollback ignores offline hosts": Bug(
        5,
        rollback._reject_newest,
        "_newest_logged(log, hosts)",
        "next((each for each in log.rollouts() if log.progress(each.id).reached & fleet.reports.keys()), None)",
    ),
    "a model that is not named is removed": Bug(6, hosts.Declared.over, "if not self.names(name)", "if False"),
    "every rollout counts as seen": Bug(7, unseen.takes_back, "step is None or", "True or"),
    "the models outside trt_engines_only are not looked at": Bug(8, judging._undeclared, "host.only is None and ", ""),
    "only this run's turns count against a group": Bug(
        9,
        candidates.is_in_turn,
        "if owes_tasks(log, fleet, host):",
        "if not fleet.state(host).turns:\n        return False\n    if owes_tasks(log, fleet, host):",
    ),
    "a canary that passes at last frees nobody": Bug(
        11, results._disproves, "ending.result not in", "True or () not in"
    ),
    "an unhealthy host stops nothing": Bug(
        12, health.RolloutHealth.objection, "if not self.unhealthy or", "if True or"
    ),
    "an unhealthy host is forgotten once it is away": Bug(
        12, health.RolloutHealth._still_on_it, "host in self._fleet.inventory", "host in self._fleet.reports"
    ),
    "the next wave does not wait for a probation": Bug(
        13, waves.Waves._probation_hold, "if not hosts or", "if True or"
    ),
    "an unhealthy host is a canary like any other": Bug(
        14, batches.Scheduler._canary_rank, "self._fleet.reports[name].is_unhealthy", "False"
    ),
    "an order does not say when its window closes": Bug(
        15, candidates.as_its_window_allows, "host.window.around(fleet.now).closes.timestamp()", "None"
    ),
}


def plant(monkeypatch, function, right, wrong):
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(right) == 1, "the code has changed, so plant the bug anew"
    module = compile(source.replace(right, wrong), "planted", "exec", __future__.annotations.compiler_flag)
    code = next(each for each in module.co_consts if getattr(each, "co_name", None) == function.__name__)
    monkeypatch.setattr(function, "__code__", code)


def first_to_break(invariant):
    for seed in QUICK_APPLICATIONS if invariant > 11 else QUICK_PART:
        failure = failure_of(history_of(seed))
        if isinstance(failure, Broken) and failure.invariant == invariant:
            return seed
    return None


@pytest.mark.parametrize("name", BUGS)
def test_it_is_caught(name, monkeypatch):
    bug = BUGS[name]
    plant(monkeypatch, bug.function, bug.right, bug.wrong)
    assert first_to_break(bug.invariant) is not None


def test_so_is_a_device_that_switches_without_asking_whether_it_is_busy(monkeypatch):
    monkeypatch.setattr(switching, "require_idle", lambda command: None)
    with real_world() as world, pytest.raises(Broken, match="r1 switched to a1 while it was busy"):
        world.begin(1, "a1")
        world.release("a2")
        world.declare("a1")
        world.run(at="during the builds", then=lambda: setattr(world.boards["r1"], "is_busy", True))


def test_so_is_a_device_that_stays_on_a_release_that_fails_its_probation(monkeypatch):
    monkeypatch.setattr(probation, "_can_go_back", lambda context, terms: False)
    with real_world() as world, pytest.raises(Broken, match="Invariant 13: the application failed on r1"):
        world.begin(1, "a1", probation=SHORT_PROBATION)
        world.dying_late.add("a2")
        world.release("a2")


def test_so_is_one_that_blames_a_release_for_an_application_that_was_dead_already(monkeypatch):
    monkeypatch.setattr(trial, "note_health_before", lambda context: None)
    with real_world() as world, pytest.raises(Broken, match="Invariant 14: a release has failed on r1"):
        world.begin(1, "a1")
        world.boards["r1"].is_dead = True
        world.release("a2")


def test_a_failure_is_told_by_its_seed_and_a_short_history_in_the_operators_words(monkeypatch):
    bug = BUGS["a ring takes one host more"]
    plant(monkeypatch, bug.function, bug.right, bug.wrong)
    seed = first_to_break(bug.invariant)

    first, *steps, last = explain(seed).splitlines()

    assert first == f"History {seed}:"
    assert len(steps) < min(10, len(history_of(seed)))
    assert any("The operator sets rollout_stop_after" in step for step in steps)
    assert last.startswith("Invariant 2: robot")
