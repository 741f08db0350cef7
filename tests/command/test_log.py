import json

import pytest
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet import entries

from edgefleet.releases.rollouts import read_rollouts
from tests.command.logs import AUTHOR, day, release


def listed(records, hosts=None):
    return list(read_rollouts(records.logs.read(), hosts))


def newest(records):
    return listed(records)[0].summary


def test_the_command_lists_who_when_which_commit_what_and_where_it_stands(project, records, command):
    first = records.ship("v1", "abc")
    records.day = 2
    second = records.begin("v2", "ab", AUTHOR.replace(who="bot\x1b[2J\tx", dirty=True))
    records.wave(second, "a")

    assert command("log").stdout.splitlines() == [
        "Rollout\tBegan\tBy\tCommit\tChanges\tState",
        f"{second.id}\t{day(2)}\tbot [2J x\tc0ffeec0ff (dirty)\tm v1 to v2\tresting at 1 of 2 hosts",
        f"{first.id}\t{day(1)}\tci\tc0ffeec0ff\tm none to v1\tstable, passed on 3 of 3 hosts",
    ]
    (only,) = json.loads(command("log", "-l", "c", "--json").stdout)
    assert (only["id"], only["commit"], only["dirty"], only["state"]) == (first.id, AUTHOR.commit, False, "stable")


@pytest.mark.parametrize(("content", "told"), [("{", "Restore it from git"), ('{"format": 2}', "Upgrade edgefleet")])
def test_a_log_that_cannot_be_read_is_not_taken_for_an_empty_one(project, records, command, content, told):
    path = records.logs.directories[0] / f"{records.ship('v1', 'a').name}.json"
    records.store.write("a", {"format": 1, "status": "current", "device": {}, "tensorrt": {}, "engines": {}})
    path.write_text(content)
    for name in ("log", "status"):
        done = command(name)
        assert (done.returncode, done.stdout) == (1, "") and told in done.stderr and path.name in done.stderr
    assert path.read_text() == content


def test_a_rollout_from_staging_to_its_rejection(records):
    records.ship("v1", "abc")
    began = records.begin("v2", "abc")
    assert newest(records) == "on trial at 0 of 3 hosts"
    records.wave(began, "abc", stages=True)
    assert newest(records) == "staged on 3 of 3 hosts"
    records.wave(began, "a", result=None)
    assert newest(records) == "on trial at 3 of 3 hosts"
    records.add(entries.WaveEnded, rollout=began.id, results={"passed": ["a"]})
    assert newest(records) == "resting at 1 of 3 hosts"
    records.add(entries.Stable, rollout=began.id)
    assert newest(records) == "stable, passed on 1 of 3 hosts"
    records.reject(began)
    assert newest(records) == "rejected by ops"


def test_a_failure_shows_until_it_is_lifted(records):
    began = records.begin("v1", "abc")
    failed = records.fail(began, "a")
    assert newest(records) == "failed on its canary a (builder_error)"
    records.add(entries.Lifted, entry=failed.id, why="a has passed")
    records.wave(began, "a")
    assert (newest(records), listed(records)[0].retried) == ("resting at 1 of 3 hosts", True)
    records.fail(began, "b", is_canary=False)
    assert newest(records) == "halted after it failed on b (builder_error)"


def test_a_change_is_told_against_what_stood_and_only_a_standing_rollout_supersedes(records):
    records.ship("v1", "ab")
    records.wave(records.begin("v2", "ab"), "a")
    third = records.begin("v3", "ab")
    assert listed(records)[1].summary == "superseded at 1 of 2 hosts"
    records.reject(third)
    assert listed(records)[1].state == "resting"
    records.begin("v4", "ab")
    assert [rollout.changes for rollout in listed(records)[:2]] == [["m v2 to v4"], ["m v2 to v3"]]


def test_a_take_over_a_forced_build_and_a_newcomer_are_listed(records):
    past = entries.Past(["a"], [entries.PastRelease("0" * 12, day(1), release("v1"))], is_declared=True)
    records.add(entries.TookOver, pasts=[past])
    records.ship("v2", "a")
    records.add(entries.Joined, peers={"b": "a"})
    records.add(entries.Forced, author=AUTHOR, hosts=["a"])

    assert [(rollout.kind, rollout.changes) for rollout in listed(records)] == [
        ("forced build", ["new engines of the same release on a"]),
        ("change", ["m v1 to v2"]),
        ("take-over", ["found m v1 on a"]),
    ]
    assert [rollout.changes for rollout in listed(records, {"b"})] == [["m v1 to v2"]]
