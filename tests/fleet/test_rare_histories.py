"""Histories that only one in some ten thousand seeds has. The oracle watches them too."""

BUILDING = "during the builds"


def test_staging_does_not_open_a_ring_that_has_filled_without_a_staged_host(world):
    world.begin(3, "a1")
    world.declare("a2", ring="2")
    staged = world.run(stage=True).hosts_with("staged")
    world.switch_off(staged[0])
    world.run()
    world.run(stage=True)
    world.switch_on(staged[0])

    assert world.run().hosts_with("waiting") == staged[:1]


def test_a_retry_frees_a_class_whose_failed_canary_has_lost_its_place_in_the_ring(world):
    world.begin(2, "a1", "b1")
    colleague = world.clone()
    world.unbuildable.add("a2")
    assert world.release("a2", absent=("b",), ring="1").hosts_with("failed") == ["r1"]
    world.declare("c1", absent=("b",), checkout=colleague)
    world.run(checkout=colleague, limit="r2", at=BUILDING)
    world.let_jobs_end()
    world.unbuildable.clear()
    world.pull(world.checkout, colleague)
    world.declare("a2", absent=("b", "c"), ring="1")

    assert "r1 failed, and is outside the ring now" in world.run().summary
    assert world.run(retry=True).ok


def test_a_canary_that_passes_by_way_of_an_upgrade_frees_its_class(world):
    world.begin(2, "a1")
    world.declare(tensorrt="10.7")
    world.run("upgrade")
    world.unbuildable.add("a2")
    assert world.release("a2").hosts_with("failed") == ["r1"]
    world.unbuildable.clear()
    world.boards["r1"].tensorrt = world.tensorrts[0]

    assert world.run("upgrade").ok


def test_a_ring_that_is_taken_over_stays_shut_for_a_host_that_was_never_heard_from(world):
    world.add("r1", "r2", "r3")
    assert world.release("a1", ring="1").changed == ["r1"]
    world.switch_off("r3")
    world.own_play("r1,r2", "a2")
    world.release("a2")
    world.switch_on("r3")

    assert world.run().hosts_with("waiting") == ["r3"]


def test_a_newcomer_gets_the_stable_release_from_a_runner_with_no_log_and_a_new_ring(world):
    world.begin(1, "a1")
    world.lose_log()
    world.add("r2")

    assert world.release("a1", "b1", ring="1").ok

    assert world.live() == ["a1+b1", "a1"]


def test_a_host_that_is_first_heard_from_late_keeps_the_models_that_nobody_has_named(world):
    world.add("r1", module="nano")
    world.add("r2", module="nx")
    world.own_play("r1,r2", "a1", "b1")
    world.declare("a2")
    world.run(limit="r1", only="a")

    assert world.run().ok

    assert world.live() == ["a2+b1"] * 2


def test_a_model_that_another_runs_job_is_building_is_not_left_out(world):
    world.begin(1, "a1", "b1")
    colleague = world.clone()
    world.declare("b2", checkout=colleague)
    world.add("r2", module="nx")
    world.run(checkout=colleague, at=BUILDING)

    world.run(only="a")

    world.let_jobs_end()
    assert world.live() == ["a1+b2"] * 2


def test_a_reflashed_host_gets_no_part_of_a_release_that_was_never_declared_alone(world):
    world.begin(3, "a1", "c1")
    colleague = world.clone(with_log=False)
    colleague.declare(models={}, ring="1")
    world.declare("a1", "b1", checkout=colleague)
    world.reflash("r3")

    run = world.run(checkout=colleague, take_over=True)

    assert (run.causes, world.live()[-1]) == ({"r3": "log_behind"}, "")


def test_a_host_that_another_runs_job_keeps_drained_fails_the_run(world):
    world.begin(2, "a1", has_tasks=True)
    world.declare(tensorrt="10.7")
    world.run("upgrade", at=BUILDING)
    world.declare("a2", tensorrt="", ring="1")
    world.own_play("r2", "a2")

    assert world.run().statuses == {"r1": "held", "r2": "current"}
