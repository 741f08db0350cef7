import collections

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.values import Mistakes
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.variables import read_variables
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._plan import rollout, summary
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._plan.records import (
    HostRecord,
    Operation,
    Policy,
    Reach,
    Run,
    Status,
)
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.progress import Progress
from hypothesis import given, settings
from hypothesis import strategies as st


def fleet(**sizes):
    names = [(f"{kind}{index}", kind) for kind, size in sizes.items() for index in range(size)]
    return [
        HostRecord(name, position, Status.STALE, has_work=True, device_class=kind)
        for position, (name, kind) in enumerate(names)
    ]


def play(records, policy, outcomes):
    """The batches, as the playbooks would run them."""
    batches = []

    def go(hosts, wave):
        batches.append([record.name for record in hosts])
        for record in hosts:
            outcome = outcomes.get(record.name, "current")
            record.wave, record.has_work = wave, False
            record.status = Status("current" if outcome == "degraded" else outcome)
            record.built, record.degraded = ["m"], ["m"] * (outcome == "degraded")

    candidates = rollout.canary_candidates(records, policy)
    while canaries := rollout.next_canaries(records, policy):
        assert all(each in candidates for each in canaries), "the others have left the play"
        go(canaries, 0)
    for wave in rollout.waves(records, policy):
        if not rollout.halt_reason(records, policy):
            go(wave, len(batches) + 1)
    return batches


def test_waves_grow_up_to_the_limit():
    batches = play(fleet(a=60, b=40), Policy(["10%", "30%", "100%"], max_in_flight=25), {})
    assert batches[0] == ["a0", "b0"]
    assert [len(batch) for batch in batches] == [2, 10, 25, 25, 25, 13]


def test_a_named_canary_goes_first_and_one_that_failed_before_last():
    records = fleet(a=3, b=3)
    records[2].named_canary = records[3].failed_before = True
    assert play(records, Policy(), {}) == [["a2", "b1"], ["a0", "a1", "b2", "b0"]]


def test_a_host_that_builds_nothing_is_no_canary_for_those_that_do():
    records = fleet(a=2)
    records[0].named_canary, records[1].failed_before, records[1].builds = True, True, ["m"]
    assert play(records, Policy(), {}) == [["a1"], ["a0"]]


@pytest.mark.parametrize(
    ("outcomes", "policy", "held"),
    [
        ({"a0": "failed"}, Policy(), ["a1", "a2", "a3"]),
        ({"a0": "quarantined"}, Policy(max_failures="100%"), ["a1", "a2", "a3"]),
        ({"a0": "degraded"}, Policy(), []),
        ({"a0": "degraded", "a1": "degraded"}, Policy(), ["a2", "a3"]),
        ({"a0": "degraded", "a1": "degraded"}, Policy(allow_degraded=True), []),
        ({"a0": "busy", "a1": "degraded"}, Policy(), []),
        ({"a0": "busy", "a1": "busy", "a2": "busy"}, Policy(), ["a3"]),
        ({"a1": "failed"}, Policy(["2"]), ["a3", "b1"]),
        ({"a1": "failed"}, Policy(["2"], max_failures="1"), []),
        ({"a1": "failed", "a2": "failed"}, Policy(["2"], max_failures="20%"), ["a3", "b1"]),
        ({"a1": "busy"}, Policy(["1"]), []),
    ],
)
def test_who_is_held(outcomes, policy, held):
    records = fleet(a=4, b=2)
    play(records, policy, outcomes)
    assert list(rollout.held(records, policy)) == held


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    outcomes=st.lists(st.sampled_from(["current"] * 4 + ["failed", "busy", "degraded"]), min_size=18, max_size=18),
    waves=st.lists(st.sampled_from(["1", "4", "10%", "100%"]), min_size=1, max_size=3),
    limit=st.integers(1, 8),
)
def test_no_host_goes_twice_or_before_its_class_is_proven(outcomes, waves, limit):
    records, policy = fleet(a=10, b=7, c=1), Policy(waves, limit, "2")
    outcome_of = dict(zip((record.name for record in records), outcomes, strict=True))
    batches = play(records, policy, outcome_of)
    went = [host for batch in batches for host in batch]
    assert max(map(len, batches)) <= limit
    assert sorted([*went, *rollout.held(records, policy)]) == sorted(outcome_of)
    for record in records:
        canaries = [
            outcome_of[each.name] for each in records if each.device_class == record.device_class and each.wave == 0
        ]
        assert not record.wave or ("current" in canaries and "failed" not in canaries)


@pytest.mark.parametrize(
    "wrong",
    [{"rollout_waves": []}, {"rollout_waves": ["0%"]}, {"rollout_waves": [0.1]}, {"rollout_max_failures": "-1"}],
)
def test_a_policy_that_makes_no_sense_is_refused(wrong):
    with pytest.raises(FleetError, match=next(iter(wrong))):
        read_declaration(wrong)


def test_a_policy_as_people_type_it():
    variables = read_variables({"rollout_waves": "5, 25 %", "rollout_max_in_flight": "10"}, Mistakes())
    assert (variables["rollout_waves"], variables["rollout_max_in_flight"]) == (["5", "25%"], 10)


@pytest.mark.parametrize(
    ("status", "operation", "allow_offline", "bad"),
    [
        ("failed", "rebuild", True, True),
        ("quarantined", "rebuild", True, True),
        ("held", "rebuild", True, True),
        ("offline", "rebuild", False, True),
        ("busy", "rebuild", False, True),
        ("offline", "rebuild", True, False),
        ("stale", "audit", False, True),
        ("stale", "rebuild", False, False),
        ("current", "audit", False, False),
        ("waiting", "audit", False, False),
        ("staged", "audit", False, False),
        ("waiting", "rebuild", False, False),
        ("skipped", "rebuild", False, False),
    ],
)
def test_which_host_fails_the_run(status, operation, allow_offline, bad):
    run = Run(Operation(operation), False, Policy(allow_offline=allow_offline))
    assert summary.run_result([HostRecord("good"), HostRecord("it", 1, Status(status), ["why"])], run)["ok"] != bad


def test_the_summary_is_a_few_lines_for_any_fleet_and_holds_no_escape():
    records = fleet(a=3000)
    for record in records[:1000]:
        record.fail(FleetError(f"\x1b[2J{record.name} broke", ["dla", "timeout"][record.position % 2]))
    for record in records[1000:]:
        record.reasons = [f"reason {record.position}"]
    lines = summary.summary_lines(records, Run(Operation.REBUILD, check_mode=False))
    assert lines[0] == "3000 hosts: 2000 stale, 1000 failed; 0 changed"
    assert "failed, dla (500): a0, a2, a4, a6, a8 and 495 more" in lines
    assert len(lines) < 15
    assert "\x1b" not in "".join(lines)


def test_a_progress_line_reads_back():
    progress = Progress("orin-07", "wave 2", "xfeat", "building (fp16 | level 3)", 754)
    assert Progress.parse(progress.line()) == progress
    assert Progress.parse("TASK [x] ***") is None


def test_a_plan_names_the_canaries_and_waves_that_a_run_then_takes():
    policy = Policy(["10%", "30%", "100%"], max_in_flight=25)
    lines = summary.summary_lines(fleet(a=60, b=40), Run(Operation.REBUILD, True, policy))
    canaries, *waves = play(fleet(a=60, b=40), policy, {})
    assert lines[1:3] == [
        f"canaries (2): {', '.join(canaries)}",
        f"waves (5): {', '.join(str(len(each)) for each in waves)}",
    ]


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(sites=st.lists(st.sampled_from("nsw"), min_size=18, max_size=18), limit=st.integers(1, 3))
def test_no_site_has_more_in_a_turn_than_its_limit_and_the_plan_says_so(sites, limit):
    records, policy = fleet(a=10, b=5, c=2, d=1), Policy(["10%", "100%"])
    for record, site in zip(records, sites, strict=True):
        record.reach, record.group_limit = Reach(group=site), limit
    site_of = {record.name: record.reach.group for record in records}
    canaries, sizes = rollout.forecast(records, policy)
    batches = play(records, policy, {})
    went = [host for batch in batches for host in batch]
    assert sorted(went) == sorted(site_of)
    assert max(max(collections.Counter(map(site_of.get, batch)).values()) for batch in batches) <= limit
    assert (canaries, sizes) == (went[:4], list(map(len, batches[-len(sizes) :])))


def test_sites_go_side_by_side():
    records = fleet(a=7)
    for record, site in zip(records, "nnnnsss", strict=True):
        record.reach, record.group_limit = Reach(group=site), 1
    assert play(records, Policy(), {}) == [["a0"], ["a1", "a4"], ["a2", "a5"], ["a3", "a6"]]


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        ({"a1": "busy", "a2": "offline"}, ["a1", "a2"]),
        (dict.fromkeys(("a0", "a1", "a2"), "offline"), ["a0", "a1", "a2", "a3"]),  # a3 has had no canary
        ({"a1": "busy", "a2": "failed"}, []),
    ],
)
def test_another_round_is_for_the_absent_and_for_those_whose_canaries_were(outcomes, expected):
    records, run = fleet(a=4), Run(Operation.REBUILD, False, in_rounds=True)
    play(records, run.policy, outcomes)
    for record in records:
        if why := rollout.held(records, run.policy).get(record.name):
            record.hold(why)
    assert [each.name for each in rollout.awaited(records, run)] == expected
    assert rollout.awaited(records, run.replace(in_rounds=False)) == []
