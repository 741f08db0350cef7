"""Hosts are disturbed only inside their site's window. The world begins at night, when the north's is open."""

import pytest

OPENS = "its window opens at 2027-01-02 22:00 (UTC)"


@pytest.fixture
def by_day(either_world):
    either_world.begin(2, "a1", night_sites=("north",))
    either_world.let_half_a_day_pass()
    return either_world


def test_by_day_hosts_build_and_by_night_they_switch_with_no_build(by_day):
    run = by_day.release("a2")
    assert (run.ok, set(run.statuses.values()), by_day.live()) == (True, {"staged"}, ["a1", "a1"])
    assert OPENS in run.summary
    assert by_day.run().waves == [] and by_day.run("audit").ok and by_day.run("activate").waves == []

    builds = by_day.builds()
    by_day.let_half_a_day_pass()
    assert (by_day.run().waves, by_day.live(), by_day.builds()) == ([["r1"], ["r2"]], ["a2", "a2"], builds)


def test_the_operators_tasks_wait_for_the_window_too(by_day):
    builds = by_day.builds()
    run = by_day.release("a2", has_tasks=True)
    assert (run.ok, run.waves, set(run.statuses.values()), by_day.builds()) == (True, [], {"waiting"}, builds)
    assert run.run_state.verdicts["r1"].reasons[0] == OPENS


def test_each_site_has_its_own(by_day):
    by_day.add("s1", site="south")
    by_day.release("a2")
    assert by_day.live() == ["a1", "a1", "a2"]


def test_going_back_never_waits(by_day):
    by_day.let_half_a_day_pass()
    by_day.release("a2")
    by_day.let_half_a_day_pass()
    assert (by_day.run("rollback").ok, by_day.live()) == (True, ["a1", "a1"])


def test_a_build_that_outlasts_the_window_does_not_switch(by_day):
    by_day.let_half_a_day_pass()
    by_day.declare("a2")
    run = by_day.run(at="during the builds", then=by_day.let_half_a_day_pass)
    assert (run.ok, set(run.statuses.values()), by_day.live()) == (True, {"staged"}, ["a1", "a1"])


def test_until_done_waits_for_it(by_day):
    by_day.declare("a2")
    run = by_day.run(until_done=True, at="between two rounds", then=by_day.let_half_a_day_pass)
    assert (set(run.statuses.values()), by_day.live()) == ({"current"}, ["a2", "a2"])


def test_an_audit_is_not_excused_by_it(by_day):
    by_day.declare("a2", has_tasks=True)
    assert not by_day.run("audit").ok  # no rollout has begun
    by_day.run()
    assert by_day.run("audit").ok
    by_day.boards["r1"].tensorrt = by_day.tensorrts[1]
    assert by_day.run("audit").hosts_with("stale") == ["r1"]
