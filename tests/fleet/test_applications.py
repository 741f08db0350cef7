"""A release is trusted only while the application lives on it."""

import pytest

from tests.fleet.board import LONG_PROBATION, SHORT_PROBATION
from tests.fleet.stored import Stored


def failures(world):
    entries = Stored(world.checkout.log.documents()).of("failed")
    return [(entry["host"], entry["cause"], entry["is_canary"]) for entry in entries]


@pytest.fixture(params=["dying_late", "flapping"])
def spoil(request, either_world):
    return getattr(either_world, request.param).add


def test_an_application_that_dies_in_the_ring_fails_the_audit_and_the_ring_cannot_be_widened(either_world, spoil):
    world = either_world
    world.begin(3, "a1")
    spoil("a2")
    assert world.release("a2", ring="1").ok
    world.let_applications_run()

    audit = world.run("audit")
    assert (audit.ok, audit.hosts_with("unhealthy")) == (False, ["r1"])
    widened = world.release(ring=None)
    assert (widened.ok, widened.hosts_with("held"), world.live()) == (False, ["r2", "r3"], ["a2", "a1", "a1"])
    assert "the application is unhealthy on r1" in widened.summary

    world.switch_off("r1")
    assert world.run().hosts_with("held") == ["r2", "r3"]
    assert world.run(limit="r3").hosts_with("held") == ["r3"]


def test_the_reason_is_what_the_health_command_said(either_world):
    either_world.begin(2, "a1")
    either_world.release("a2", ring="1")
    either_world.boards["r1"].is_dead = True
    verdicts = either_world.release(ring=None).run_state.verdicts
    assert "no frames" in verdicts["r1"].reasons[0] and "no frames" in verdicts["r2"].reasons[0]


@pytest.mark.parametrize("way_out", ["mended", "retry", "fix", "rollback"])
def test_each_way_out_of_a_stopped_rollout(either_world, way_out):
    world = either_world
    world.begin(3, "a1")
    world.dying_late.add("a2")
    world.release("a2", ring="1")
    world.let_applications_run()
    world.release(ring=None)

    if way_out == "mended":
        world.dying_late.clear()
    elif way_out == "fix":
        world.declare("a3")
    world.run("rollback" if way_out == "rollback" else "rebuild", retry=way_out == "retry")
    assert world.live() == [{"fix": "a3", "rollback": "a1"}.get(way_out, "a2")] * 3


def test_past_the_canaries_unhealthy_hosts_count_against_max_failures(world):
    world.begin(5, "a1", policy={"max_failures": "1"})
    world.declare("a2")
    world.run(limit="r1,r2,r3")
    world.boards["r2"].is_dead = True
    assert world.run(limit="r2,r4").changed == ["r4"]
    world.boards["r3"].is_dead = True
    assert world.run().hosts_with("held") == ["r5"]


def test_a_release_that_was_left_unhealthy_is_not_what_a_late_host_catches_up_with(world):
    world.begin(4, "a1")
    world.declare("a2")
    world.run(limit="r1,r2")
    world.dying_late.add("a2")
    world.let_applications_run()
    world.release("a3", ring="1")
    assert world.live() == ["a2", "a2", "a3", "a1"]


def test_a_finished_rollout_gains_no_entries_from_its_hosts_health(world):
    world.begin(2, "a1")
    before = set(world.checkout.log.documents())
    world.boards["r1"].is_dead = True
    assert world.run().statuses == {"r1": "unhealthy", "r2": "current"}
    assert set(world.checkout.log.documents()) == before


# Dead already.


def test_a_host_that_was_dead_already_is_no_canary_and_no_evidence(either_world):
    world = either_world
    world.begin(4, "a1", policy={"waves": ["1"]}, canaries=("r1",))
    world.boards["r1"].is_dead = True
    run = world.release("a2")
    assert (run.waves[0], world.live(), failures(world)) == (["r2"], ["a2"] * 4, [])
    assert run.hosts_with("unhealthy") == ["r1"]


def test_nor_is_it_chosen_for_a_ring(world):
    world.begin(2, "a1")
    world.boards["r1"].is_dead = True
    assert world.release("a2", ring="1").changed == ["r2"]


def test_a_fix_reaches_a_fleet_that_is_dead_all_over(either_world, spoil):
    world = either_world
    world.begin(5, "a1")
    spoil("a1")
    world.let_applications_run()
    assert set(world.release("a2").statuses.values()) == {"current"}


def test_canaries_that_stay_dead_prove_nothing_however_often_the_run_is_repeated(either_world):
    world = either_world
    world.begin(5, "a1")
    for board in world.boards.values():
        board.is_dead = True
    world.release("a2")
    assert "nothing shows that this release works" in world.run().summary
    assert (world.live(), failures(world)) == (["a2"] * 3 + ["a1"] * 2, [])
    world.run(retry=True)
    assert world.live() == ["a2"] * 5


def test_a_host_that_had_only_crashed_still_goes_back_and_is_no_evidence(either_world):
    world = either_world
    world.begin(1, "a1")
    world.flapping.add("a1")
    world.let_applications_run()
    world.unhealthy.add("a2")
    assert (world.release("a2").causes, world.live(), failures(world)) == ({"r1": "unhealthy"}, ["a1"], [])


# Probation.


def test_a_short_probation_is_waited_out_and_its_failure_is_the_canarys(either_world, spoil):
    world = either_world
    world.begin(3, "a1", probation=SHORT_PROBATION)
    spoil("a2")
    run = world.release("a2")
    assert (run.statuses, run.causes) == ({"r1": "failed", "r2": "held", "r3": "held"}, {"r1": "health"})
    assert (world.live(), failures(world)) == (["a1"] * 3, [("r1", "health", True)])


def test_so_is_one_that_another_run_has_left(either_world):
    world = either_world
    world.begin(2, "a1", probation=SHORT_PROBATION)
    world.declare("a2")
    world.run(at="during the builds")
    world.let_jobs_end()
    assert set(world.run().statuses.values()) == {"current"}


def test_a_long_one_ends_the_run_and_each_next_run_takes_the_next_wave(world):
    world.begin(11, "a1", policy={"waves": ["1", "3", "100%"]})
    world.declare("a2", probation=LONG_PROBATION)
    sizes = []
    for _ in range(4):
        run = world.run()
        assert run.ok and run.hosts_with("probation") == run.changed
        assert world.run().changed == [] and world.run("audit").ok
        sizes.append(len(run.changed))
        world.let_applications_run()
    assert (sizes, set(world.run().statuses.values())) == ([1, 1, 3, 6], {"current"})


def test_until_done_waits_for_each_verdict(either_world):
    world = either_world
    world.begin(3, "a1")
    world.declare("a2", probation=LONG_PROBATION)
    run = world.start(until_done=True)
    for place in run.steps():
        if place == "between two rounds":
            world.let_applications_run()
    assert (run.waves, set(run.statuses.values())) == ([["r1"], ["r2"], ["r3"]], {"current"})


@pytest.mark.parametrize("loses_log", [False, True])
def test_a_device_goes_back_with_no_controller_and_no_later_run_spreads_the_release(either_world, spoil, loses_log):
    world = either_world
    world.begin(3, "a1")
    spoil("a2")
    assert world.release("a2", probation=LONG_PROBATION).hosts_with("waiting") == ["r2", "r3"]
    world.let_applications_run()
    assert world.live() == ["a1"] * 3
    if loses_log:
        world.lose_log()
    for _ in range(3):
        assert (world.run().hosts_with("held"), world.live()) == (["r2", "r3"], ["a1"] * 3)
    assert failures(world) == [("r1", "health", True)]


def test_a_failure_in_a_later_wave_halts_the_rest(world):
    world.begin(4, "a1", policy={"waves": ["1"]})
    world.release("a2", probation=LONG_PROBATION)
    world.let_applications_run()
    world.run()
    world.boards["r2"].is_dead = True
    world.let_applications_run()
    assert (world.run().hosts_with("held"), failures(world)) == (["r3", "r4"], [("r2", "health", False)])


def test_a_verdict_that_is_away_is_waited_for_until_the_operator_gives_it_up(world):
    world.begin(2, "a1", policy={"allow_offline": True})
    world.release("a2", probation=LONG_PROBATION)
    world.switch_off("r1")
    assert "Run with r1, or with -e trt_engines_retry=true" in world.run().summary
    assert world.run(retry=True).changed == ["r2"]


def test_a_rollback_does_not_wait_for_a_probation(either_world):
    either_world.begin(2, "a1")
    either_world.release("a2", probation=LONG_PROBATION)
    assert either_world.run("rollback").ok
    assert (either_world.live(), either_world.boards["r1"].probation()) == (["a1", "a1"], None)


def test_a_host_in_probation_is_not_taken_to_the_release_that_a_rollback_had_named(world):
    world.begin(1, "a1")
    world.release("a2")
    world.run("rollback", to={"a": "a1"})
    assert (world.release("a3", probation=LONG_PROBATION).statuses, world.live()) == ({"r1": "probation"}, ["a3"])


def test_what_a_device_refuses_takes_no_place_in_a_ring(world):
    world.add("r1")
    world.add("r2", tensorrt=world.tensorrts[1])
    world.unhealthy.add("a1")
    world.release("a1")
    world.release("b1", ring="1")
    assert world.run(retry=True).waves == [["r1"]]


def test_hosts_whose_engines_a_rollback_has_left_alone_wait_for_each_probation(world):
    world.begin(3, "a1")
    world.declare(tensorrt="10.3")
    world.run("upgrade")
    world.run("rollback")
    world.release("a2", probation=LONG_PROBATION)
    world.let_applications_run()

    assert world.run().hosts_with("waiting") == ["r3"]
