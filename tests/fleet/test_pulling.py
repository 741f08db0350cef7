"""Canaries, waves, rings, groups, windows and probation, with hosts that pull. The oracle watches every test."""

import shutil

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError

from tests.fleet.board import LONG_PROBATION
from tests.fleet.history import pulling_history_of
from tests.fleet.playing import explain, failure_of
from tests.fleet.pulling import pulling_world


@pytest.fixture
def world():
    with pulling_world() as world:
        yield world


def begin(world, hosts, **variables):
    world.begin(hosts, "a1", **variables)
    world.enroll(*world.boards)


def go_on(world, operation="rebuild"):
    """The robots that are on do their orders, and then cron runs again."""
    world.poll()
    return world.run(operation)


@pytest.mark.parametrize("seed", [*range(40), 322, 499])
def test_the_invariants_hold_with_both_deliveries(seed):
    steps = pulling_history_of(seed)
    assert failure_of(steps, pulling_world) is None, explain(seed, steps, new_world=pulling_world)


def test_each_run_goes_as_far_as_the_reports_allow(world):
    begin(world, 5, policy={"waves": ["1", "100%"]})
    assert world.run().statuses == dict.fromkeys(world.boards, "current")

    run = world.release("a2")
    assert (run.posted, run.hosts_with("waiting"), run.ok) == (["r1"], ["r2", "r3", "r4", "r5"], True)
    entries = set(world.checkout.log.documents())
    assert world.run().posted == []
    assert set(world.checkout.log.documents()) == entries
    assert [go_on(world).posted for _ in range(3)] == [["r2"], ["r3", "r4", "r5"], []]
    assert world.live() == ["a2"] * 5


def test_a_host_that_is_pushed_to_waits_for_one_that_pulls_and_the_other_way_round(world):
    world.begin(3, "a1", policy={"waves": ["1"]})
    world.enroll("r2")
    run = world.release("a2")
    assert run.statuses == {"r1": "current", "r2": "pending", "r3": "waiting"}
    assert set(go_on(world).statuses.values()) == {"current"}


def test_a_canary_that_sleeps_gets_company_but_no_more_than_two(world):
    begin(world, 5)
    world.switch_off(*world.boards)
    posted = world.release("a2").posted
    for _ in range(4):
        world.let_minutes_pass()
        run = world.run()
        posted += run.posted
    assert posted == ["r1", "r2", "r3"]
    assert "its canaries r1, r2, r3 have not reported" in run.summary
    assert world.run(retry=True).posted


def test_a_robot_that_sleeps_keeps_no_wave_waiting_and_finds_its_order(world):
    begin(world, 4, policy={"waves": ["1"]})
    world.release("a2")
    assert go_on(world).posted == ["r2"]
    world.switch_off("r2")
    assert go_on(world).posted == []
    world.let_minutes_pass()
    assert [go_on(world).posted for _ in range(3)] == [["r3"], ["r4"], []]
    world.switch_on("r2")
    world.poll()
    assert world.live() == ["a2"] * 4


def test_the_order_of_a_sleeper_is_withdrawn_when_the_release_fails_elsewhere(world):
    begin(world, 3)
    world.unbuildable.add("a2")
    world.switch_off("r1")
    world.release("a2")
    world.let_minutes_pass()
    assert world.run().posted == ["r2"]
    assert go_on(world).statuses == {"r1": "held", "r2": "failed", "r3": "held"}
    world.switch_on("r1")
    world.poll("r1")
    assert world.builds() == [1, 2, 1]


def test_a_silent_host_keeps_its_place_in_the_ring(world):
    begin(world, 3)
    world.switch_off("r1")
    assert world.release("a2", ring="1").posted == ["r1"]
    world.let_half_a_day_pass()
    assert go_on(world).statuses == {"r1": "pending", "r2": "waiting", "r3": "waiting"}


def test_a_rollback_reaches_a_host_that_obeyed_and_was_never_heard(world):
    begin(world, 2)
    world.boards["r1"].loses_reports = True
    world.release("a2")
    world.poll()
    assert world.live() == ["a2", "a1"]
    assert world.run("rollback").posted == ["r1"]
    world.poll()
    assert (world.live(), world.builds()) == (["a1", "a1"], [2, 1])


def test_a_rollback_stops_the_job_of_a_host_that_pulls(world):
    begin(world, 2)
    world.release("a2")
    world.boards["r1"].poll(to_the_end=False)
    world.run("rollback")
    world.poll()
    assert [switch.versions["a"] for switch in world.run("audit").ledger.state("r1").report.history] == ["a1"]


def test_a_sleeper_gives_up_its_place_in_a_group_and_gets_it_back(world):
    begin(world, 3, site_limit=1)
    world.release("a2")
    assert go_on(world).posted == ["r2"]
    world.switch_off("r2")
    world.let_minutes_pass()
    assert world.run().posted == [], "it may have begun just before its order was withdrawn"
    world.let_minutes_pass()
    assert [world.run().posted, go_on(world).posted] == [["r3"], ["r2"]]


def test_two_robots_of_a_group_that_are_never_awake_together_both_get_it(world):
    begin(world, 2, site_limit=1)
    world.declare("a2")
    for hour in range(4 * 24):
        world.run()
        world.hour += 1
        if hour % 12 == 11:
            world.poll("r1" if hour % 24 == 11 else "r2")
    assert world.live() == ["a2", "a2"]


def test_an_order_that_is_found_after_its_window_only_stages(world):
    begin(world, 1, night_sites=("north",))
    world.release("a2")
    world.hour += 12
    assert (go_on(world).statuses, world.live()) == ({"r1": "staged"}, ["a1"])
    world.hour += 12
    world.run()
    assert (go_on(world).statuses, world.builds()) == ({"r1": "current"}, [2])


def test_the_next_wave_waits_for_a_probation_unless_that_falls_silent(world):
    begin(world, 3)
    world.release("a2", probation=LONG_PROBATION)
    assert go_on(world).statuses == {"r1": "probation", "r2": "waiting", "r3": "waiting"}
    world.switch_off("r1")
    world.let_minutes_pass()
    assert world.run().posted == ["r2"], "as a second canary, since nothing is proven"


def test_a_failure_is_tried_again_ever_more_rarely_and_stays_a_failure_meanwhile(world):
    begin(world, 2)
    world.unbuildable.add("a2")
    world.release("a2")
    runs = [go_on(world) for _ in range(6)]
    assert [run.posted for run in runs] == [[], ["r1"], [], [], [], []]
    assert all(run.statuses == {"r1": "failed", "r2": "held"} for run in runs)
    world.unbuildable.clear()
    world.let_minutes_pass()
    assert [world.run().posted, go_on(world).posted] == [["r1"], ["r2"]]


def test_a_busy_robot_does_its_order_once_it_is_free(world):
    begin(world, 1)
    world.boards["r1"].is_busy = True
    world.release("a2")
    assert "it does its order once it is free" in go_on(world).summary
    world.boards["r1"].is_busy = False
    world.poll()
    assert world.live() == ["a2"]


def test_a_report_that_was_lost_is_asked_for_again(world):
    begin(world, 1)
    world.release("a2")
    world.boards["r1"].loses_reports = True
    world.poll()
    world.boards["r1"].loses_reports = False
    world.let_minutes_pass()
    assert world.run().statuses == {"r1": "pending"}
    assert (go_on(world).statuses, world.builds()) == ({"r1": "current"}, [2])


def test_an_earlier_report_does_not_undo_a_later_one(world):
    begin(world, 2)
    world.release("a2", ring="1")
    go_on(world)
    world.boards["r1"].is_dead = True
    assert go_on(world).statuses["r1"] == "unhealthy"
    world.boards["r1"].deliver_again(1)
    assert world.run().statuses["r1"] == "unhealthy"


def test_a_runner_that_keeps_no_files_learns_the_log_from_the_store(world):
    begin(world, 3)
    world.release("a2", ring="1")
    world.poll()
    world.lose_log()
    assert world.run().statuses == {"r1": "current", "r2": "waiting", "r3": "waiting"}


def test_a_store_that_was_lost_is_filled_again(world):
    begin(world, 1)
    world.release("a2")
    shutil.rmtree(world.store)
    world.run()
    assert (go_on(world).statuses, world.live()) == ({"r1": "current"}, ["a2"])


def test_an_order_does_not_replace_a_push_that_its_author_has_not_seen(world):
    begin(world, 1)
    world.release("a2")
    world.own_play("r1", "a3")
    world.poll()
    assert world.live() == ["a3"]


def test_a_robot_that_is_owed_the_operators_tasks_is_not_enrolled(world, monkeypatch):
    world.begin(1, "a1")
    world.boards["r1"].store.turn.touch()
    monkeypatch.setattr(world.boards["r1"], "is_marked", lambda: False)  # or the simulation would leave it out
    with pytest.raises(FleetError, match="rollout_after_tasks have not finished"):
        world.enroll("r1")


def test_a_turn_that_was_left_open_over_ssh_is_ended_by_one_order(world):
    begin(world, 1)
    world.boards["r1"].store.turn.touch()
    world.hour += 24
    assert "See that it is back in service" in go_on(world).summary
    assert go_on(world).statuses == {"r1": "current"}
