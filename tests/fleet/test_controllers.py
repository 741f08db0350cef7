"""Logs that lack entries, and logs that are merged."""

import pytest


@pytest.fixture
def world(either_world):
    either_world.begin(3, "a1")
    return either_world


def test_a_runner_that_keeps_no_files_goes_forward_rests_at_the_ring_and_rolls_back(world):
    for operation, changes, live in (
        ("rebuild", {"ring": "1"}, ["a2", "a1", "a1"]),
        ("rebuild", {}, ["a2", "a1", "a1"]),
        ("rebuild", {"ring": None}, ["a2"] * 3),
        ("rollback", {}, ["a1"] * 3),
        ("rebuild", {}, ["a1"] * 3),
    ):
        world.declare("a2", **changes)
        world.lose_log()
        assert world.run(operation).ok
        assert world.live() == live


def test_an_unfinished_rollout_of_a_colleague_is_not_superseded_unseen(world):
    colleague = world.clone()
    world.release("a2", ring="1", checkout=colleague)

    assert "which is unfinished and ships something else" in world.release("a3").summary
    assert world.live() == ["a2", "a1", "a1"]

    world.pull(world.checkout, colleague)
    assert world.release("a3").ok
    assert world.live() == ["a3", "a1", "a1"]


def test_it_is_not_widened_while_a_host_is_silent(world):
    world.release("a2", ring="1")
    world.lose_log()
    world.switch_off("r1")
    assert "r1 may know more of it" in world.release(ring=None).summary
    assert world.live() == ["a2", "a1", "a1"]


def test_a_rollback_of_what_neither_the_log_nor_the_inventory_knows_is_refused(world):
    world.release("a2", checkout=world.clone())
    assert set(world.run("rollback").causes.values()) == {"log_behind"}
    assert world.run("rollback", to={"a": "a1"}).ok
    assert world.live() == ["a1"] * 3


def test_an_audit_from_an_old_checkout_reports_each_host_and_says_to_pull(world):
    world.release("a2", checkout=world.clone())
    run = world.run("audit")
    assert run.hosts_with("stale") == ["r1", "r2", "r3"]
    assert "Pull the project" in run.summary


@pytest.mark.parametrize("labels", [("a2", "a3"), ("a3", "a2"), ("a4", "a5"), ("a5", "a4")])
def test_of_two_runs_that_begin_together_the_one_whose_order_comes_first_finishes(world, labels):
    colleague = world.clone()
    world.declare(labels[0])
    world.declare(labels[1], checkout=colleague)
    first, second = world.start(), world.start(checkout=colleague)
    ours, theirs = first.steps(), second.steps()

    assert "after it has decided" in theirs
    assert "during the builds" in ours
    list(theirs)
    list(ours)

    assert (first.ok, second.ok) == (True, False)
    assert world.live() == [labels[0]] * 3


def test_a_host_does_not_give_up_its_release_for_the_part_of_a_colleagues_that_can_be_had(world):
    world.add("nx1", "nx2", module="nx")
    world.release("b1")
    colleague = world.clone(with_log=False)
    world.declare("c1", absent=("b",), checkout=colleague)
    world.run(checkout=colleague, limit="r1,r2,r3")
    assert world.release("b2", ring="2").causes == {"nx2": "log_behind"}
    assert world.live()[-1] == "a1+b1"


def test_changing_one_model_does_not_make_the_others_seen(world):
    world.release("b1")
    world.release("b2", checkout=world.clone())
    world.declare("a2")
    assert world.run(only="a").ok
    assert "b back from b2 to b1" in world.run().summary


def test_two_logs_that_grew_side_by_side_merge(world):
    colleague = world.clone()
    world.declare("b1", checkout=colleague)
    world.run(checkout=colleague, limit="r1")
    world.declare("a2")
    world.run(limit="r2")

    world.pull(world.checkout, colleague)

    assert world.release("a2").ok
    assert world.live() == ["a2+b1"] * 3


@pytest.mark.parametrize("options", [{"check": True}, {"operation": "audit"}])
def test_a_run_that_changes_nothing_adds_nothing_to_the_log(world, options):
    world.declare("a2")
    world.lose_log()
    assert world.run(**options).hosts_with("stale") == ["r1", "r2", "r3"]
    assert not world.checkout.log.documents()
