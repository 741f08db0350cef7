"""The ways in which a fleet goes wrong if nothing records what it should run. Each is tried on both kinds of device."""

import pytest

BUILDING = "during the builds"
DECIDED = "after it has decided"
WAITING = "between two rounds"


@pytest.fixture
def world(either_world):
    return either_world


# A rollback must not undo the good version.


@pytest.mark.parametrize("with_log", [True, False])
def test_a_rollback_from_a_fresh_clone_while_the_rings_host_is_off(world, with_log):
    world.begin(3, "a1")
    world.release("a2")
    world.release("a3", ring="1")
    world.switch_off("r1")
    clone = world.clone(with_log=with_log)

    assert world.run("rollback", checkout=clone).changed == []
    assert world.live() == ["a3", "a2", "a2"]

    world.switch_on("r1")
    world.run(checkout=clone)
    assert world.live() == ["a2"] * 3


def test_a_rollback_after_a_canary_whose_build_failed(world):
    world.begin(2, "a1")
    world.release("a2")
    world.unbuildable.add("a3")
    world.release("a3")

    assert world.run("rollback").ok
    assert world.live() == ["a2"] * 2
    assert world.release("a2").hosts_with("current") == ["r1", "r2"]


def test_a_rollback_after_ctrl_c_during_a_canarys_build(world):
    world.begin(2, "a1")
    world.release("a2")
    world.declare("a3")
    world.run(at=BUILDING)

    assert world.run("rollback").ok
    world.let_jobs_end()
    assert world.live() == ["a2"] * 2
    assert world.release("a2").hosts_with("current") == ["r1", "r2"]


# A rollback holds for every host, and every run.


def test_a_host_that_was_off_during_a_rollback_goes_back_with_the_next_run(world):
    world.begin(2, "a1")
    world.release("a2")
    world.switch_off("r2")
    world.run("rollback")
    world.switch_on("r2")

    assert world.run("audit").statuses["r2"] == "stale"
    assert world.run().changed == ["r2"]
    assert world.live() == ["a1"] * 2


@pytest.mark.parametrize("place", [DECIDED, "before the tasks that drain", BUILDING])
@pytest.mark.parametrize("is_in_another_checkout", [False, True])
def test_a_running_rollout_stops_when_a_second_terminal_rolls_back(world, place, is_in_another_checkout):
    world.begin(4, "a1", policy={"waves": ["1"]})
    world.declare("a2")
    terminal = world.clone() if is_in_another_checkout else world.checkout

    run = world.run(at=place, skip=1, then=lambda: world.run("rollback", checkout=terminal))

    world.let_jobs_end()
    assert not run.ok
    assert world.live() == ["a1"] * 4


@pytest.mark.parametrize("loses_the_log", [False, True])
def test_a_rejection_outlasts_the_only_host_that_tried_the_version(world, loses_the_log):
    world.begin(3, "a1")
    world.release("a2", ring="1")
    world.run("rollback")
    world.reflash("r1")
    if loses_the_log:
        world.lose_log()

    run = world.release(ring=None)

    assert "a a2 was rolled back and stays rejected" in run.summary
    assert "a2" not in world.live()


# A ring does not leak.


@pytest.mark.parametrize("loses_the_log", [False, True])
def test_a_ring_holds_while_its_host_is_off(world, loses_the_log):
    world.begin(3, "a1")
    world.release("a2", ring="1")
    world.switch_off("r1")
    if loses_the_log:
        world.lose_log()

    assert world.run().hosts_with("waiting") == ["r2", "r3"]
    assert world.live() == ["a2", "a1", "a1"]


def test_a_corrected_file_under_the_same_label_keeps_to_the_ring(world):
    world.begin(3, "a1")
    world.release("a2", ring="1")
    world.run("rollback")
    world.release("a2-corrected")
    assert world.live() == ["a2-corrected", "a1", "a1"]


def test_a_retry_keeps_to_the_ring(world):
    world.begin(3, "a1")
    world.release("a2", ring="1")
    world.run("rollback")
    assert world.run(retry=True).ok
    assert world.live() == ["a2", "a1", "a1"]


# No host is left with no engine.


def test_a_host_that_is_reflashed_during_a_ring_gets_the_stable_release(world):
    world.begin(3, "a1")
    world.release("a2", ring="1")
    world.reflash("r3")
    assert world.run().statuses["r3"] == "waiting"
    assert world.live() == ["a2", "a1", "a1"]


def test_a_host_that_joined_at_the_bad_version_keeps_it_until_the_good_one_is_built(world):
    world.begin(2, "a1")
    world.release("a2")
    world.add("new")
    world.run()

    assert not world.run("rollback").ok
    assert world.live() == ["a1", "a1", "a2"]
    assert world.run().ok
    assert world.live() == ["a1"] * 3


def test_a_host_that_joins_after_a_rollback_gets_the_good_version(world):
    world.begin(2, "a1")
    world.release("a2")
    world.run("rollback")
    world.add("new")
    assert world.run().ok
    assert world.live() == ["a1"] * 3


def test_a_rename_that_was_rolled_back_on_one_host_removes_nothing_from_the_others(world):
    world.begin(3, "b1")
    world.release("c1", absent=("b",), ring="1")
    world.run("rollback")
    world.release(ring=None)
    assert world.live() == ["b1"] * 3


# What failed stays where it failed.


@pytest.mark.parametrize("how", ["unhealthy", "unbuildable"])
def test_a_version_that_failed_on_its_canary_is_tried_on_no_other_host(world, how):
    world.begin(4, "a1")
    getattr(world, how).add("a2")
    world.declare("a2")

    for _ in range(3):
        assert world.run().hosts_with("held") == ["r2", "r3", "r4"]

    assert world.live() == ["a1"] * 4
    assert world.builds()[1:] == [1, 1, 1]


def test_a_release_with_a_rejected_version_goes_nowhere_and_the_run_says_what_to_declare(world):
    world.begin(2, "a1", "b1")
    world.release("a2", "b2")
    world.run("rollback")

    run = world.release("b3")

    assert world.live() == ["a1+b1"] * 2
    assert "a a2 was rolled back and stays rejected" in run.summary
    assert "Declare a a1, b b1 or a new version" in run.summary
    world.release("a1")
    assert world.live() == ["a1+b3"] * 2


# Several controllers.


@pytest.mark.parametrize("with_log", [True, False])
def test_an_old_checkout_takes_nothing_back(world, with_log):
    world.begin(2, "a1")
    old = world.clone(with_log=with_log)
    world.release("a2")

    run = world.run(checkout=old)

    assert set(run.causes.values()) == {"log_behind"}
    assert "a back from a2 to a1" in run.summary
    assert world.live() == ["a2"] * 2
    assert world.run(checkout=old, take_over=True).ok
    assert world.live() == ["a1"] * 2


@pytest.mark.parametrize("place", ["after the survey", DECIDED, "before the tasks that drain", BUILDING])
def test_of_two_controllers_at_once_only_one_reports_success(world, place):
    world.begin(3, "a1", policy={"waves": ["1"]})
    colleague, runs = world.clone(), []
    world.declare("a2")

    runs.append(world.run(at=place, then=lambda: runs.append(world.release("a3", checkout=colleague))))

    theirs, ours = runs
    assert ours.ok != theirs.ok
    assert world.live() == ["a2" if ours.ok else "a3"] * 3


# No false success.


def test_only_one_model_does_not_make_a_host_current(world):
    world.begin(1, "a1", "b1")
    world.declare("a2", "b2")
    run = world.run(only="a")
    assert world.live() == ["a2+b1"]
    assert run.statuses == {"r1": "stale"}
    assert "b b1 to b2" in run.summary


@pytest.mark.parametrize("loses_the_log", [False, True])
def test_tasks_after_a_turn_that_were_interrupted_are_run_by_the_next_run(world, loses_the_log):
    world.begin(1, "a1", has_tasks=True)
    world.declare("a2")
    world.run(at="before the tasks that put robots back to work")
    if loses_the_log:
        world.lose_log()
    assert world.boards["r1"].is_drained

    assert world.run("audit").statuses == {"r1": "stale"}
    assert world.run().statuses == {"r1": "current"}
    assert not world.boards["r1"].is_drained


@pytest.mark.parametrize("place", [DECIDED, BUILDING, "before the tasks that put robots back to work"])
@pytest.mark.parametrize("host", ["r1", "r2"], ids=["the canary", "the first wave"])
def test_a_host_that_is_switched_off_in_its_turn_does_not_end_the_rounds(world, place, host):
    world.begin(3, "a1", has_tasks=True)
    world.declare("a2")
    run = world.start(until_done=True)
    steps = run.steps()

    for _ in range(list(world.boards).index(host) + 1):
        assert place in steps  # which runs it that far
    world.switch_off(host)
    assert WAITING in steps
    world.switch_on(host)
    assert list(steps).count(WAITING) == 0

    assert run.ok
    assert world.live() == ["a2"] * 3


def test_a_full_disk_does_not_block_a_rollback(world):
    world.begin(1, "a1")
    world.release("a2")
    world.boards["r1"].is_full = True
    assert world.run("rollback").ok
    assert world.live() == ["a1"]
