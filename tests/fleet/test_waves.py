"""Canaries, waves, group limits, and who is held."""

import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fleet.world import World

MODULES = {"a": "nano", "b": "nx", "c": "agx"}
GROWING = {"waves": ["10%", "30%", "100%"], "max_in_flight": 25}


def fleet_of(policy=None, **sizes):
    """With a new version declared."""
    world = World()
    for kind, size in sizes.items():
        world.add(*(f"{kind}{number}" for number in range(size)), module=MODULES[kind])
    world.release("m1")
    world.declare("m2", policy={"waves": ["100%"], **(policy or {})})
    return world


def befall(world, fates):
    """Once the run has surveyed them."""
    for name, fate in fates.items():
        if fate == "degraded":
            world.degrading.add(name)
        elif fate == "off":
            world.switch_off(name)
        elif fate:
            setattr(world.boards[name], f"is_{fate}", True)


def run_with(world, fates, **options):
    return world.run(at="after the survey", then=lambda: befall(world, fates), **options)


def test_waves_grow_up_to_the_limit_as_the_plan_has_said():
    world = fleet_of(GROWING, a=60, b=40)
    plan = world.run(check=True).summary
    assert "canaries (2): a0, b0\nwaves (5): 10, 25, 25, 25, 13" in plan

    waves = world.run().waves
    assert waves[0] == ["a0", "b0"]
    assert [len(wave) for wave in waves] == [2, 10, 25, 25, 25, 13]


def test_a_named_canary_goes_first_and_one_that_failed_before_last():
    world = fleet_of(a=3, b=3)
    world.boards["b0"].is_full = True
    world.run(limit="b0")
    world.boards["b0"].is_full = False
    assert world.release("m3", canaries=("a2",)).waves == [["a2", "b1"], ["a0", "a1", "b2", "b0"]]


def test_a_host_that_builds_nothing_is_no_canary_for_those_that_do():
    world = fleet_of(a=1)
    world.run()
    world.release("m3")
    world.add("new")
    world.run()
    assert world.release("m2", canaries=("a0",)).waves == [["new"], ["a0"]]


def test_another_tensorrt_makes_another_class(world):
    world.add("old1", "old2")
    world.add("new1", "new2", tensorrt=world.tensorrts[1])
    world.unbuildable.add(("m1", world.tensorrts[1]))
    run = world.release("m1")
    assert run.statuses == {"old1": "current", "old2": "current", "new1": "failed", "new2": "held"}
    assert "its canary new1 failed [new2]" in run.summary


@pytest.mark.parametrize(
    ("fates", "policy", "held", "why"),
    [
        ({"a0": "flaky"}, {}, ["a1", "a2", "a3"], "its canary a0 failed"),
        ({"a0": "flaky"}, {"max_failures": "100%"}, ["a1", "a2", "a3"], "its canary a0 failed"),
        ({"a0": "off"}, {}, ["a1", "a2", "a3"], "its canary a0 failed"),
        ({"a0": "full"}, {}, [], ""),
        ({"a0": "degraded"}, {}, [], ""),
        ({"a0": "degraded", "a1": "degraded"}, {}, ["a2", "a3"], "its canaries a0 and a1 both degraded"),
        ({"a0": "degraded", "a1": "degraded"}, {"allow_degraded": True}, [], ""),
        ({"a0": "busy", "a1": "degraded"}, {}, [], ""),
        ({"a0": "busy", "a1": "busy", "a2": "busy"}, {}, ["a3"], "no canary of its class finished"),
        ({"a1": "flaky"}, {"waves": ["2"]}, ["a3", "b1"], "1 failed past the canaries, and rollout_max_failures is 0"),
        ({"a1": "flaky"}, {"waves": ["2"], "max_failures": "1"}, [], ""),
        ({"a1": "flaky", "a2": "flaky"}, {"waves": ["2"], "max_failures": "20%"}, ["a3", "b1"], "2 failed past"),
        ({"a1": "busy"}, {"waves": ["1"]}, [], ""),
    ],
)
def test_who_is_held(fates, policy, held, why):
    run = run_with(fleet_of(policy, a=4, b=2), fates)
    assert run.hosts_with("held") == held
    assert why in run.summary


@pytest.mark.parametrize("allow_offline", [False, True])
def test_a_busy_and_an_offline_host_hold_nobody(allow_offline):
    world = fleet_of({"allow_offline": allow_offline}, a=4)
    befall(world, {"a0": "busy", "a1": "off"})
    run = world.run()
    assert run.waves == [["a2"], ["a3"]]
    assert "2 current, 1 busy, 1 offline" in run.summary
    assert run.ok == allow_offline


def test_a_canary_that_turns_busy_before_its_switch_gives_way_to_another(either_world):
    world = either_world
    world.begin(3, "m1")
    world.declare("m2", canaries=("r2",))
    run = world.run(at="during the builds", then=lambda: befall(world, {"r2": "busy"}))
    assert run.statuses == {"r1": "current", "r2": "busy", "r3": "current"}
    assert world.live() == ["m2", "m1", "m2"]


@pytest.mark.parametrize("failing", ["a0", "a1"])
def test_a_hold_outlasts_the_run_and_ends_when_the_cause_is_fixed_where_it_failed(failing):
    world = fleet_of({"waves": ["1"]}, a=4)
    run_with(world, {failing: "flaky"})
    assert world.run().waves == [[failing]]
    world.boards[failing].is_flaky = False
    assert world.run().ok
    assert world.live() == ["m2"] * 4


@pytest.mark.parametrize("failing", ["a0", "a1"])
def test_if_the_host_that_failed_stays_away_a_retry_ends_the_hold_on_the_runs_hosts(failing):
    world = fleet_of({"waves": ["1"]}, a=4)
    run_with(world, {failing: "flaky"})
    world.switch_off(failing)

    assert "with -e trt_engines_retry=true" in world.run().summary
    assert world.run(retry=True, limit="a2").changed == ["a2"]
    assert world.run().statuses["a3"] == "held"


def test_a_canary_that_passes_with_another_tensorrt_frees_nobody_of_its_former_class():
    world = fleet_of(a=2)
    world.unbuildable.add(("m2", world.tensorrts[0]))
    world.run()
    world.boards["a0"].tensorrt = world.tensorrts[1]
    run = world.run()
    assert run.statuses == {"a0": "current", "a1": "held"}
    assert "is of another class now" in run.summary


def test_a_failed_health_check_is_tried_again_only_by_a_retry(either_world):
    world = either_world
    world.begin(2, "m1")
    world.unhealthy.add("m2")
    world.release("m2")
    world.unhealthy.clear()
    assert world.run().causes == {"r1": "rejected"}
    assert world.run(retry=True).ok
    assert world.live() == ["m2"] * 2


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    fates=st.lists(st.sampled_from([None] * 4 + ["flaky", "busy", "degraded"]), min_size=12, max_size=12),
    waves=st.lists(st.sampled_from(["1", "4", "10%", "100%"]), min_size=1, max_size=3),
    limit=st.integers(1, 8),
)
def test_no_host_goes_twice_and_each_that_does_not_go_is_held(fates, waves, limit):
    world = fleet_of({"waves": waves, "max_in_flight": limit, "max_failures": "2"}, a=7, b=4, c=1)
    run = run_with(world, dict(zip(world.boards, fates, strict=True)))
    went = [host for wave in run.waves for host in wave]
    assert max(map(len, run.waves)) <= limit
    assert sorted([*went, *run.hosts_with("held")]) == sorted(world.boards)


@settings(derandomize=True, database=None, deadline=None, max_examples=25)
@given(sites=st.lists(st.sampled_from("nsw"), min_size=12, max_size=12), limit=st.integers(1, 3))
def test_no_site_has_more_in_a_turn_than_its_limit_and_the_plan_says_so(sites, limit):
    world = fleet_of({"waves": ["10%", "100%"]}, a=7, b=3, c=2)
    site_of = dict(zip(world.boards, sites, strict=True))
    for name, site in site_of.items():
        world.boards[name].site = site
    world.declare(site_limit=limit)

    plan = world.run(check=True).run_state
    waves = world.run().waves

    went = [host for wave in waves for host in wave]
    assert sorted(went) == sorted(site_of)
    assert all(max(collections.Counter(map(site_of.get, wave)).values()) <= limit for wave in waves)
    assert plan.canaries == went[:3]
    assert plan.waves == [len(wave) for wave in waves[-len(plan.waves) :]]


def test_a_group_limit_counts_a_turn_that_another_run_began(world):
    world.begin(3, "m1", site_limit=1, has_tasks=True)
    world.declare("m2")
    world.run(at="during the builds", skip=1)

    assert "its group has no room while r2 has not ended its turn" in world.run(limit="r3").summary
    assert world.run().waves == [["r2"], ["r3"]]


@pytest.mark.parametrize(
    ("fates", "awaited"),
    [
        ({"a1": "busy", "a2": "off"}, ["a1", "a2"]),
        (dict.fromkeys(("a0", "a1", "a2"), "off"), ["a0", "a1", "a2", "a3"]),  # a3 has had no canary
        ({"a1": "busy", "a2": "flaky"}, []),
    ],
)
def test_another_round_is_for_the_absent_and_for_those_whose_canaries_were(fates, awaited):
    world = fleet_of(a=4)
    run = world.start(until_done=True)
    steps = run.steps()
    next(steps)
    befall(world, fates)
    assert ("between two rounds" in steps) == bool(awaited)
    assert [name for name, verdict in run.run_state.verdicts.items() if verdict.is_awaited] == awaited


def with_a_late_host(world, name, **options):
    world.switch_off(name)
    return world.run(until_done=True, at="between two rounds", then=lambda: world.switch_on(name), **options)


def test_a_late_host_of_a_proven_class_is_no_canary_again():
    run = with_a_late_host(fleet_of(a=2), "a0")
    assert run.ok
    assert run.ledger.state("a0").turns[0].wave == 1


def test_a_late_host_is_held_by_a_canary_that_has_failed():
    world = fleet_of(a=2)
    world.unbuildable.add("m2")
    run = with_a_late_host(world, "a0")
    assert run.statuses["a0"] == "held"
    assert not run.ok


def test_a_late_host_is_outside_a_ring_that_others_have_staged():
    world = fleet_of(a=3)
    world.declare(ring="2")
    run = with_a_late_host(world, "a0", stage=True)
    assert run.statuses == {"a0": "waiting", "a1": "staged", "a2": "staged"}
    assert run.ok


def test_a_host_that_is_declared_with_nothing_gets_its_maintenance_and_no_rollout(world):
    world.add("bare")
    run = world.start()
    steps = run.steps()
    next(steps)
    state = run.ledger.state("bare")
    run.ledger.save_state("bare", state.replace(plan=state.plan.replace(has_work=True, has_maintenance=True)))
    list(steps)
    assert run.waves == [["bare"]]
    assert not world.checkout.log.documents()


def test_a_declaration_that_changes_on_disk_after_the_canary_holds_the_rest():
    world = fleet_of({"waves": ["1"]}, a=3)
    run = world.start()
    steps = run.steps()
    assert "during the builds" in steps
    for name in ("a1", "a2"):
        run.ledger.save_state(name, run.ledger.state(name).replace(hold="its ONNX has changed"))
    list(steps)
    assert run.statuses == {"a0": "current", "a1": "held", "a2": "held"}
