"""What is live that no rollout has ordered: from before there was a log, or by the operator's own play."""

import pytest


@pytest.fixture
def world(either_world):
    either_world.add("r1", "r2", "r3")
    either_world.own_play("r1,r2,r3", "a1")
    return either_world


def test_a_fleet_with_no_log_is_taken_over_as_it_is(world):
    world.own_play("r1,r2,r3", "a2")
    run = world.release("a2")
    assert run.waves == []
    assert run.hosts_with("current") == ["r1", "r2", "r3"]

    assert world.run("rollback").ok
    assert (world.live(), world.builds()) == (["a1"] * 3, [2] * 3)


@pytest.mark.parametrize("off", [(), ("r2",)])
def test_a_ring_that_was_resting_goes_on_resting(world, off):
    world.own_play("r2", "a2")
    world.switch_off(*off)
    assert world.release("a2", ring="1").changed == []
    world.switch_on(*off)
    assert world.run().hosts_with("waiting") == ["r1", "r3"]
    assert world.run("rollback").changed == ["r2"]


def test_the_change_that_began_last_is_the_newest_however_late_another_host_caught_up(world):
    world.own_play("r1,r3", "a2")
    world.own_play("r1", "a3")
    world.own_play("r2", "a2")
    world.declare("a3")
    assert world.run("rollback").changed == ["r1"]
    assert world.run("rollback").changed == []
    assert world.live() == ["a2"] * 3


def test_each_host_goes_back_to_what_it_had(world):
    world.own_play("r1", "a2")
    world.own_play("r1,r2", "a3")
    world.declare("a3")
    world.run("rollback")
    assert world.live() == ["a2", "a1", "a1"]


def test_a_rollback_with_no_log_does_not_guess_what_a_silent_host_runs(world):
    world.own_play("r1,r2,r3", "a2")
    world.own_play("r1", "a3")
    world.switch_off("r1")
    world.declare("a3")
    assert "knows nothing of r1, which did not answer" in world.run("rollback").summary
    assert world.live() == ["a3", "a2", "a2"]


@pytest.mark.parametrize("a_colleague_came_first", [False, True])
def test_an_old_checkout_takes_no_such_fleet_back(world, a_colleague_came_first):
    world.own_play("r1,r2,r3", "a2")
    if a_colleague_came_first:
        world.release("a2", checkout=world.clone())
    assert set(world.release("a1").causes.values()) == {"log_behind"}


@pytest.mark.parametrize("was_overruled", [False, True])
def test_nor_a_host_that_was_off_when_the_log_began(world, was_overruled):
    world.own_play("r1,r2" if was_overruled else "r1", "a2")
    world.switch_off("r1")
    world.declare("a1")
    world.run(take_over=was_overruled)
    world.switch_on("r1")

    assert world.run().ok == was_overruled
    assert world.live()[0] == ("a1" if was_overruled else "a2")
    assert world.run(take_over=True).ok


def test_what_an_own_play_made_live_is_entered_by_the_next_run_and_can_be_rolled_back(world):
    world.release("a1")
    world.own_play("r1,r2,r3", "a2")
    assert world.release("a2").waves == []
    assert next(world.checkout.log.read().rollouts()).purpose == "own play"

    world.run("rollback")
    assert world.live() == ["a1"] * 3
