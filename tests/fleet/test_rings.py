"""rollout_stop_after, run after run."""

import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fleet.wishes import Version
from tests.fleet.world import World

MODULES = {"a": "nano", "b": "nx", "c": "agx"}


def fleet_of(places):
    """A place is two letters: the module, and the site."""
    world = World()
    for number, place in enumerate(places):
        world.add(f"{place}{number:02d}", module=MODULES[place[0]], site=place[1])
    world.release("a1")
    return world


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(
    places=st.lists(st.sampled_from(["an", "as", "bn", "bs", "cw"]), min_size=1, max_size=20), size=st.integers(0, 9)
)
def test_a_ring_rests_whoever_is_off_and_takes_the_same_hosts_for_the_next_change(places, size):
    world = fleet_of(places)
    ring = world.release("a2", ring=str(size)).changed
    assert len(ring) == min(size, len(places))

    world.switch_off(*ring[::2])
    assert world.run().changed == []
    world.switch_on(*ring)
    assert world.run().changed == []

    assert world.release("a3").changed == ring
    assert sorted(ring + world.release(ring=None).changed) == sorted(world.boards)


def test_it_is_spread_over_classes_and_sites_and_raising_it_promotes():
    world = fleet_of(["an"] * 20 + ["as"] * 16 + ["bs"] * 4)
    first = world.release("a2", ring="5%").changed
    assert sorted(host[:2] for host in first) == ["an", "bs"]
    more = world.release(ring="50%").changed
    assert collections.Counter(host[:2] for host in first + more) == {"an": 10, "as": 8, "bs": 2}
    assert world.release(ring="10%").changed == []


@pytest.mark.parametrize(("ring", "size"), [("33%", 2), ("34%", 2), ("1%", 1), ("0%", 0), ("canaries", 2), ("100%", 6)])
def test_its_size(ring, size):
    world = fleet_of(["an"] * 4 + ["bn"] * 2)
    assert len(world.release("a2", ring=ring).changed) == size
    assert world.run().changed == []


def test_a_small_class_is_in_it_even_if_that_takes_the_right_site():
    assert fleet_of(["an", "bn", "as", "as"]).release("a2", ring="50%").changed == ["bn01", "as02"]


def test_the_share_is_of_the_hosts_that_declare_the_change():
    world = fleet_of(["an"] * 10 + ["as"] * 30)
    pinned = {host: {"a": Version("a1", "a1")} for host in world.boards if host.startswith("as")}
    assert len(world.release("a2", ring="20%", own_models=pinned).changed) == 2


def test_a_limit_does_not_get_round_it(world):
    world.begin(10, "a1")
    world.release("a2", ring="10%")
    assert world.run(limit="r7").statuses == {"r7": "waiting"}


def test_a_run_for_one_model_does_not_get_round_it(world):
    world.begin(2, "a1", "b1")
    world.release("b2", ring="1")
    world.run(only="a")
    world.run()
    assert world.live() == ["a1+b2", "a1+b1"]


def test_nor_does_one_that_takes_back_a_part_of_what_rests(world):
    world.begin(2, "a1", "b1")
    world.release("a2", "b2", ring="1")
    world.declare("a1")
    world.run(only="a")
    world.run()
    assert world.live() == ["a1+b2", "a1+b1"]


def test_a_rollback_to_the_version_on_trial_does_not_get_round_it(world):
    world.begin(2, "a1")
    world.release("a2", ring="1")
    assert "a a2 is not kept on r2" in world.run("rollback", to={"a": "a2"}).summary
    world.run()
    assert world.live() == ["a2", "a1"]


def test_waiting_fails_neither_a_run_nor_an_audit(world):
    world.begin(2, "a1")
    for run in (world.release("a2", ring="1"), world.run("audit")):
        assert run.statuses == {"r1": "current", "r2": "waiting"}
        assert run.ok


def test_a_newcomer_gets_the_stable_release_and_waits(world):
    world.begin(2, "a1")
    world.release("a2", ring="1")
    world.add("new")
    assert world.run().statuses["new"] == "waiting"
    assert world.live() == ["a2", "a1", "a1"]


def test_a_host_that_missed_the_stable_release_gets_it_while_the_next_one_rests(world):
    world.begin(3, "a1")
    world.switch_off("r3")
    world.release("a2")
    world.release("a3", ring="1")
    world.switch_on("r3")
    world.run()
    assert world.live() == ["a3", "a2", "a2"]


def test_a_host_outside_it_is_repaired_with_what_it_ran(either_world):
    world = either_world
    world.begin(2, "a1")
    world.release("a2", ring="1")
    world.boards["r2"].tensorrt = world.tensorrts[1]

    assert world.run("activate").statuses["r2"] == "held"
    assert world.run().statuses["r2"] == "waiting"
    assert world.live() == ["a2", "a1"]
    assert world.boards["r2"].loads()


def test_a_change_that_rests_is_taken_back_at_once_and_one_that_was_everywhere_goes_back_by_rings(world):
    world.begin(10, "a1")
    assert world.release("a2", ring="30%").changed == world.release("a1").changed
    world.release("a2", ring=None)
    assert len(world.release("a1", ring="30%").changed) == 3
    assert world.run().changed == []


def test_outside_it_a_power_mode_that_has_drifted_is_put_right_and_a_new_one_waits(world):
    world.begin(2, "a1", power_mode=("15W",))
    world.release("a2", ring="1")
    outside = world.boards["r2"]
    outside.power_mode = "25W"
    world.run()
    assert (outside.power_mode, outside.live()) == ("15W", {"a": "a1"})

    assert world.release(power_mode=("25W",)).statuses == {"r1": "current", "r2": "waiting"}
    assert outside.power_mode == "15W"


def test_an_upgrade_rests_at_it_too(world):
    world.begin(3, "a1", tensorrt="10.3")
    world.declare(tensorrt="10.7", ring="2")
    assert world.run("upgrade").hosts_with("waiting") == ["r3"]
    assert world.run("upgrade").changed == world.run().changed == []
    assert [board.tensorrt[:4] for board in world.boards.values()] == ["10.7", "10.7", "10.3"]


def test_outside_it_a_host_that_missed_an_upgrade_waits_and_a_new_one_is_told_to_be_provisioned(world):
    world.begin(2, "a1", tensorrt="10.3")
    world.switch_off("r2")
    world.declare("a2", tensorrt="10.7")
    world.run("upgrade")
    world.release("a3", ring="1")
    world.switch_on("r2")
    world.add("new")

    run = world.run()

    assert run.statuses == {"r1": "current", "r2": "waiting", "new": "held"}
    assert "it should run a a2 with TensorRT 10.7, which it lacks. Run provision" in run.summary


def test_the_canary_that_failed_keeps_its_place_so_that_a_fixed_cause_ends_the_hold(world):
    world.begin(3, "a1")
    world.unbuildable.add("a2")
    assert world.release("a2", ring="2").statuses == {"r1": "failed", "r2": "held", "r3": "waiting"}
    world.release("a1")
    world.unbuildable.clear()
    assert world.release("a2", ring="1").changed == ["r1"]


def test_staged_hosts_come_first(world):
    world.begin(3, "a1")
    world.declare("a2")
    world.run(stage=True, limit="r3")
    world.declare(ring="1")
    assert world.run("activate").changed == ["r3"]


def test_activate_with_nothing_staged_fails_only_in_the_ring(world):
    world.begin(2, "a1")
    world.declare("a2", ring="1")
    run = world.run("activate")
    assert run.causes == {"r1": "not_staged"}
    assert run.statuses["r2"] == "waiting"


def test_a_release_by_day_and_night_and_a_mistake(either_world):
    world = either_world
    world.add("north1", "north2", "north3", site="north")
    world.add("south1", "south2", "south3", site="south")
    world.switch_off("south3")
    first = world.release("a1", site_limit=1, policy={"waves": ["100%"], "allow_offline": True})
    assert first.waves == [["north1"], ["north2", "south1"], ["north3", "south2"]]

    world.declare("a2")
    assert "change (5): a a1 to a2" in world.run(stage=True, check=True).summary
    assert "5 staged, 1 offline" in world.run(stage=True).summary
    assert world.live() == ["a1"] * 5 + [""]

    world.declare(ring="33%")
    assert world.run("activate").changed == ["north1", "south1"]
    assert "2 current, 3 waiting, 1 offline; 0 changed" in world.run().summary
    world.declare(ring=None)
    assert len(world.run("activate").changed) == 3
    assert world.builds() == [2] * 5 + [0]

    assert world.release("a3", ring="33%").changed == world.run("rollback").changed == ["north1", "south1"]
    assert world.run("rollback").changed == []

    world.switch_on("south3")
    assert "a a3 was rolled back" in world.release(ring=None).summary
    assert world.live() == ["a2"] * 6
    assert "6 current; 0 changed" in world.release("a2").summary
