"""What a rollback rejects, whom it changes, and what lifts it."""

import hashlib

import pytest

from tests.fleet.wishes import Version
from tests.fleet.world import World


@pytest.fixture
def world(either_world):
    return either_world


def test_it_changes_only_the_hosts_that_got_the_newest_rollout_and_builds_nothing(world):
    world.begin(3, "a1")
    world.release("a2")
    world.release("a3", ring="2")
    builds = world.builds()

    assert "change (2): a a3 to a2" in world.run("rollback", check=True).summary
    run = world.run("rollback")

    assert run.ok
    assert run.changed == ["r1", "r2"]
    assert (world.live(), world.builds()) == (["a2"] * 3, builds)
    assert world.run("rollback").changed == []


def test_it_obeys_the_waves_and_has_no_canaries(world):
    world.begin(4, "a1", policy={"waves": ["2"]})
    world.release("a2")
    assert world.run("rollback").waves == [["r1", "r2"], ["r3", "r4"]]


def test_repeating_it_finishes_it(world):
    world.begin(2, "a1")
    world.release("a2")
    world.release("a3")
    assert world.run("rollback", limit="r1").changed == ["r1"]
    assert world.run("rollback", limit="r1").changed == []
    assert world.run("rollback").changed == ["r2"]
    assert world.live() == ["a2"] * 2


def test_a_host_that_only_caught_up_is_left_alone(world):
    world.begin(2, "a1")
    world.switch_off("r2")
    world.release("a2")
    world.release("a3", ring="1")
    world.switch_on("r2")
    world.run()
    assert world.run("rollback").changed == ["r1"]
    assert world.live() == ["a2"] * 2


def test_a_repair_is_no_rollout(world):
    world.begin(2, "a1")
    world.release("a2")
    world.reflash("r2")
    world.run()
    world.run("rollback")
    world.run()
    assert world.live() == ["a1"] * 2


def test_only_the_versions_that_were_new_are_rejected(world):
    world.begin(1, "a1", "b1")
    world.release("a2")
    world.release("b2")
    world.run("rollback")
    world.release("b3")
    assert world.live() == ["a2+b3"]


def test_an_older_version_that_was_declared_again_can_be_rolled_back(world):
    world.begin(2, "a1")
    world.release("a2")
    world.release("a1")
    world.run("rollback")
    assert world.live() == ["a2"] * 2


def test_a_new_model_and_a_removal_are_undone(world):
    world.begin(1, "a1")
    world.release("b1")
    world.run("rollback")
    assert world.live() == ["a1"]

    world.release("b2")
    world.release(absent=("b",))
    world.run("rollback")
    assert "stays rejected" in world.run().summary
    assert world.live() == ["a1+b2"]


def test_the_first_release_has_nothing_to_go_back_to(world):
    world.begin(1, "a1")
    assert world.run("rollback").causes == {"r1": "no_previous_release"}
    assert world.run().statuses == {"r1": "current"}


def test_after_a_failed_health_check_it_goes_back_no_further(world):
    world.begin(1, "a1")
    world.release("a2")
    world.unhealthy.add("a3")
    world.release("a3")
    assert world.run("rollback").changed == []
    assert world.live() == ["a2"]


def test_a_rejected_version_stays_away_from_every_class_and_across_a_change_of_tensorrt(world):
    world.add("nano")
    world.add("nx", module="nx")
    world.release("a1")
    world.declare("a2")
    world.run(limit="nano")
    world.run("rollback")
    world.boards["nano"].tensorrt = world.tensorrts[1]

    assert world.run().hosts_with("stale") == ["nano", "nx"]
    assert world.live() == ["a1"] * 2
    assert world.boards["nano"].loads()


def test_another_label_does_not_make_a_rejected_version_new(world):
    world.begin(1, "a1")
    world.release("a2")
    world.run("rollback")
    world.checkout.declare(models={"a": Version("renamed", "a2")})
    assert "stays rejected" in world.run().summary
    assert world.live() == ["a1"]


def test_a_host_that_had_the_version_all_along_keeps_it(world):
    world.add("pinned", "other")
    world.release("a1", own_models={"pinned": {"a": Version("a2", "a2")}})
    world.release("a2")
    world.run("rollback")
    assert world.run().statuses == {"pinned": "current", "other": "stale"}
    assert world.live() == ["a2", "a1"]


def test_a_retry_lifts_only_what_is_declared_and_only_on_the_runs_hosts(world):
    world.begin(2, "a1")
    for label in ("a2", "a3"):
        world.release(label)
        world.run("rollback")

    world.run(retry=True, limit="r1")
    world.run()
    assert world.live() == ["a3", "a1"]

    assert "a a2 was rolled back" in world.release("a2").summary
    assert world.live() == ["a3", "a1"]


@pytest.mark.parametrize("by_digest", [False, True])
def test_it_goes_to_a_named_version_and_back_again(world, by_digest):
    world.begin(2, "a1", "b1")
    world.release("a2")
    name = hashlib.sha256(b"a1").hexdigest()[:12] if by_digest else "a1"

    assert world.run("rollback", to={"a": name}).ok
    assert world.run().changed == []
    assert world.live() == ["a1+b1"] * 2

    world.run("rollback", to={"a": "a2"})
    assert world.run().hosts_with("current") == ["r1", "r2"]


def test_a_bare_rollback_after_one_to_a_named_version_does_nothing(world):
    world.begin(2, "a1")
    world.release("a2")
    world.run("rollback", to={"a": "a1"})
    world.declare("a1")
    assert "2 current; 0 changed" in world.run("rollback").summary


@pytest.mark.parametrize(
    ("to", "message"), [({"x": "a1"}, "no host has a model 'x'"), ({"a": "a9"}, "it knows a2, a1")]
)
def test_a_target_that_does_not_exist_rejects_nothing(world, to, message):
    world.begin(1, "a1")
    world.release("a2")
    assert message in world.run("rollback", to=to).summary
    assert world.run().statuses == {"r1": "current"}


def test_a_forced_build_is_undone_and_its_version_stays(world):
    world.begin(1, "a1")
    world.release("a2")
    world.run(force=True)
    assert world.run("rollback").changed == ["r1"]
    assert world.run("rollback").changed == []
    assert world.run().statuses == {"r1": "current"}
    assert (world.live(), world.builds()) == (["a2"], [3])


def test_a_rollback_of_a_job_that_a_power_cut_has_interrupted_ends_it(world):
    world.begin(1, "a1")
    world.declare("a2")
    world.run(at="during the builds")
    world.switch_off("r1")
    world.run("rollback")
    world.switch_on("r1")
    world.run()
    assert world.run().waves == []
    assert world.live() == ["a1"]


def test_it_does_not_undo_what_began_after_its_operator_gave_the_command(world):
    world.begin(1, "a1")
    world.release("a2")
    run = world.run("rollback", at="after the survey", then=lambda: world.release("a3"))
    assert run.causes == {"r1": "changed_meanwhile"}
    assert world.live() == ["a3"]


def test_across_an_upgrade_it_refuses_and_says_what_to_declare():
    world = World()  # the real store has no packages
    world.begin(2, "a1", tensorrt="10.3")
    world.declare(tensorrt="10.7")
    assert world.run("upgrade").ok
    assert "set tensorrt_version to 10.3 and run upgrade_tensorrt" in world.run("rollback").summary
    assert world.run().hosts_with("current") == ["r1", "r2"]
