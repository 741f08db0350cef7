import datetime

import pytest
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._facts import blank_facts
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet import entries

from edgefleet.history import read_history, span_of
from tests.command.logs import day, facts, release


def ran(records, host="a"):
    periods = read_history(None, {host: records.store}, records.logs.read())
    return [(period.since, period.versions.get("m"), period.reason) for period in periods]


def switch(number, version, reason="rebuild", before=None):
    change = {"before": before and {"version": before}, "after": {"version": version}}
    told = {"reason": reason, "versions": {"m": version}, "changes": {"m": change}}
    return {"time": day(number), "run": day(number), **told}


def test_it_answers_for_a_day_or_a_moment(tmp_path, project, records, command):
    (tmp_path / "inventory/00-hosts.yml").write_text("orin_fleet: {hosts: {a: {}, new: {}, old: {}}}")
    times = [None, None, "2026-12-22T14:00:00Z", "2026-12-24T09:00:00Z"]
    history = [{"time": time, "reason": "rebuild", "versions": {"m": f"v{n}"}} for n, time in enumerate(times)]
    records.store.write("a", {**blank_facts(), "history": [*history[:3], "junk", history[3]]})
    records.store.write("old", {**blank_facts(), "engines": {"m": {"onnx_sha256": "ab" * 32}}})

    def live(at):
        return [period.versions["m"] for period in read_history(span_of(at), {"a": records.store}, records.logs.read())]

    assert live(datetime.date(2026, 12, 22)) == ["v1", "v2"]
    assert (live("2026-12-22 14:30+01:00"), live("2026-12-22t14:00z"), live("2027-01-01")) == (["v1"], ["v2"], ["v3"])
    assert command("history", "--at", "2026-12-23").stdout.splitlines()[1:] == [
        "a\t2026-12-22T14:00:00Z\t2026-12-24T09:00:00Z\tm v2\trebuild\t-",
        "new\t-\t-\t-\tnothing recorded\t-",
        "old\t-\t-\tm abababababab\tunknown\t-",
    ]


LOGGED = [(day(1), "v1", "rebuild"), (day(3), "v2", "rebuild"), (day(4), "v1", "rollback")]


@pytest.fixture
def rolled_back(records):
    """v2 is staged on day 2, live on day 3, and undone on day 4. On b it fails."""
    first = records.ship("v1", "ab")
    records.day = 2
    second = records.begin("v2", "ab")
    records.wave(second, "ab", stages=True)
    records.day = 3
    records.wave(second, "a")
    records.fail(second, "b", is_canary=False)
    records.day = 4
    records.reject(second)
    records.wave(first, "a")
    return records


def test_with_no_facts_the_log_tells(rolled_back):
    assert (ran(rolled_back), ran(rolled_back, "b")) == (LOGGED, LOGGED[:1])


def test_it_outlasts_a_reflash_and_the_loss_of_the_facts(rolled_back):
    rolled_back.store.write("a", facts("v1", 5, release=None, engines={}, history=[]))
    assert ran(rolled_back) == [*LOGGED, (day(5), None, "found with no engines")]
    rolled_back.store.write("a", facts("v1", 6, history=[switch(6, "v1")]))
    assert ran(rolled_back) == [*LOGGED, (day(6), "v1", "rebuild")]


def test_the_log_tells_what_a_colleague_did_before_a_reflash_or_since_the_facts(rolled_back):
    rolled_back.store.write("a", facts("v1", 1, history=[switch(1, "v1")]))
    assert ran(rolled_back) == LOGGED
    rolled_back.store.write("a", facts("v1", 6, history=[switch(1, "v1"), switch(6, "v1")]))
    assert ran(rolled_back) == [*LOGGED, (day(6), "v1", "rebuild")]


def test_what_the_device_has_told_is_not_told_twice(rolled_back):
    late = {**switch(2, "v2", "activate", before="v1"), "run": "one that did not see its wave end"}
    rolled_back.store.write("a", facts("v1", 4, history=[switch(1, "v1"), late, switch(4, "v1", "rollback", "v2")]))
    assert ran(rolled_back) == [LOGGED[0], (day(2), "v2", "activate"), LOGGED[2]]


def test_a_past_that_was_taken_over_is_history_too(records):
    kept = [
        entries.PastRelease("1" * 12, day(1), release("v1")),
        entries.PastRelease("2" * 12, day(2), release("v2"), is_undone=True),
    ]
    records.day = 3
    records.add(entries.TookOver, pasts=[entries.Past(["a"], kept, is_declared=False)])
    assert ran(records) == [(day(1), "v1", "unknown"), (day(2), "v2", "unknown"), (day(3), "v1", "rollback")]
