"""Rings and hold-backs, run after run, on a fleet that is only its surveys."""

import collections

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.history import (
    Ground,
    Reason,
    Rejection,
    Switch,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.report import EngineState, EngineStatus
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import declaration, identity
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._plan.changes import reach_of, standing_of
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._plan.fleet import amended, plan_changes
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._plan.records import HostRecord, Operation, Reach
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.fleet.surveys import board, survey

BASE = read_declaration({})


def model(version, **settings):
    return Model("m", version * 32, BuildSettings(**settings), label=version)


class Fleet:
    def __init__(self, places):
        """A place is two letters: the module, and the site."""
        self.places = {f"{place}{number:02d}": place for number, place in enumerate(places)}
        self.ran = {host: [model("v1")] for host in self.places}
        self.facts, self.surveys = collections.defaultdict(Reach), collections.defaultdict(dict)

    def _record(self, host, declaration, offline):
        live, place = self.ran[host][-1], self.places[host]
        history = [Switch(None, Reason.REBUILD, None, {"m": each.version}, {}) for each in self.ran[host]]
        engines = {"m": EngineStatus(EngineState.CURRENT, [], False, live.version, identity(live))}
        found = (
            None
            if offline
            else survey(board=board(module=place[0]), engines=engines, history=history, **self.surveys[host])
        )
        reach = reach_of(declaration, found, self.facts[host].replace(group=place[1]))
        return HostRecord(host, reach=reach, standing=found and standing_of(declaration, found)), found

    def run(self, wanted, ring, offline=(), limit=None, pinned=(), rolled_back=None):
        """The hosts that change."""
        declared = {host: model("v1") if host in pinned else wanted for host in limit or self.places}
        declarations = {
            host: BASE.replace(rollout_stop_after=ring).with_job(models=[each], partial=False)
            for host, each in declared.items()
        }
        self.records = [self._record(host, each, host in offline)[0] for host, each in declarations.items()]
        others = [reach for host, reach in self.facts.items() if host not in declared]
        plan_changes(self.records, rolled_back or {}, others, is_audit=False)
        going = [each for each in self.records if each.standing and each.standing.needs]
        changed = [each.name for each in going if each.status != "waiting" and not each.amendment]
        for host in changed:
            self.ran[host].append(declared[host])
        self.facts.update(
            {host: self._record(host, each, host in offline)[0].reach for host, each in declarations.items()}
        )
        return changed


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    places=st.lists(st.sampled_from(["an", "as", "bn", "bs", "cw"]), min_size=1, max_size=25), count=st.integers(0, 9)
)
def test_a_ring_rests_whoever_is_offline_and_takes_the_same_hosts_for_the_next_change(places, count):
    fleet = Fleet(places)
    ring = fleet.run(model("v2"), str(count))
    assert len(ring) == min(count, len(places))
    assert fleet.run(model("v2"), str(count), offline=ring[::2]) == fleet.run(model("v2"), str(count)) == []
    assert fleet.run(model("v3"), str(count)) == ring
    assert sorted(ring + fleet.run(model("v3"), None)) == sorted(fleet.places)


def test_it_is_spread_over_classes_and_sites_and_raising_it_promotes():
    fleet = Fleet(["an"] * 20 + ["as"] * 16 + ["bs"] * 4)
    assert sorted(host[:2] for host in fleet.run(model("v2"), "5%")) == ["an", "bs"]
    fleet.run(model("v2"), "50%")
    reached = collections.Counter(host[:2] for host, ran in fleet.ran.items() if ran[1:])
    assert reached == {"an": 10, "as": 8, "bs": 2}
    assert fleet.run(model("v2"), "10%") == []


@pytest.mark.parametrize(("ring", "size"), [("33%", 2), ("34%", 2), ("1%", 1), ("0%", 0), ("canaries", 2), ("100%", 6)])
def test_its_size(ring, size):
    fleet = Fleet(["an"] * 4 + ["bn"] * 2)
    assert (len(fleet.run(model("v2"), ring)), fleet.run(model("v2"), ring)) == (size, [])


def test_the_share_is_of_the_hosts_that_declare_the_change():
    fleet = Fleet(["an"] * 10 + ["as"] * 30)
    assert len(fleet.run(model("v2"), "20%", pinned=list(fleet.places)[10:])) == 2


def test_other_settings_are_a_change_too():
    assert len(Fleet(["an"] * 10).run(model("v1", precision="fp16"), "20%")) == 2


def test_a_limit_does_not_get_round_it():
    fleet = Fleet(["an"] * 10)
    fleet.run(model("v2"), "10%")
    assert fleet.run(model("v2"), "10%", limit=["an07"]) == []


def test_staged_hosts_come_first_and_one_outside_is_only_repaired():
    fleet = Fleet(["an"] * 4)
    fleet.surveys.update(an02={"staged": True}, an03={"needs_repair": True})
    assert fleet.run(model("v2"), "1") == ["an02"]
    assert [bool(each.amendment and each.amendment.repairs_only) for each in fleet.records] == [False] * 3 + [True]


def test_a_change_that_rests_can_be_taken_back_at_once_and_one_that_was_everywhere_goes_back_by_rings():
    fleet = Fleet(["an"] * 10)
    assert fleet.run(model("v2"), "30%") == fleet.run(model("v1"), "30%")
    fleet.run(model("v2"), None)
    assert (len(fleet.run(model("v1"), "30%")), fleet.run(model("v1"), "30%")) == (3, [])


@pytest.mark.parametrize(
    ("wanted", "changed"), [(model("v3"), 0), (model("v3", precision="fp16"), 0), (model("v4"), 2)]
)
def test_a_version_that_was_rolled_back_elsewhere_is_held_back_in_every_class(wanted, changed):
    entry = Rejection(Ground.ROLLBACK, {"m": declaration(model("v3"))}, versions={"m": "v3"})
    assert len(Fleet(["an", "bs"]).run(wanted, None, rolled_back={"other": [entry]})) == changed


def test_a_small_class_is_in_it_even_if_that_takes_the_right_site():
    assert Fleet(["an", "bn", "as", "as"]).run(model("v2"), "50%") == ["bn01", "as02"]


@pytest.mark.parametrize(("had_it", "status", "modes"), [(True, "current", ["15W"]), (False, "waiting", None)])
def test_outside_it_a_power_mode_that_has_drifted_is_put_right_and_a_new_one_waits(had_it, status, modes):
    declared = BASE.replace(rollout_stop_after="0", jetson_power_mode=["15W"]).with_job(models=[model("v2")])
    reach = reach_of(declared, survey(), Reach(changes={"power mode 15W": had_it}))
    record = HostRecord("it", reach=reach, standing=standing_of(declared, survey()))
    plan_changes([record], {}, [], is_audit=False)
    repair = record.amendment and amended(Operation.REBUILD, declared, record.amendment)[1]
    assert (record.status, repair and repair.jetson_power_mode) == (status, modes)
    assert not (repair and repair.job.models)
