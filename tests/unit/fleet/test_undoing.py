"""Which hosts a rollback concerns, from their histories."""

import re

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.history import (
    ModelChange,
    ModelVersion,
    Reason,
    Switch,
)
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._plan.undoing import newest_change


def history(text):
    """Switches such as "1:a1,b1 2:a2 3<a1": the run, and what it made live. < is a rollback, and ~ a repair."""
    live, switches = {}, []
    for word in text.split():
        run, sign, names = re.fullmatch(r"(\d*)([:<~])(.*)", word).groups()
        new = {each[0]: ModelVersion(each[1:], each, f"{each} {run}") for each in names.split(",")}
        changes = {name: ModelChange(live.get(name), each) for name, each in new.items()}
        live = {**live, **new}
        reason = Reason({":": "rebuild" if run else "unknown", "<": "rollback", "~": "repair"}[sign])
        switches.append(Switch(None, reason, None, {name: each.version for name, each in live.items()}, changes, run))
    return switches


def undone(*histories):
    found = newest_change({str(host): history(each) for host, each in enumerate(histories)})
    return [",".join(each.identity if each else "none" for each in targets.values()) for targets in found.values()]


@pytest.mark.parametrize(
    ("histories", "targets"),
    [
        (["1:a1 2:a2 3:a3", "1:a1 2:a2"], ["a2", ""]),
        (["1:a1 2:a2 3:a3 4<a2", "1:a1 2:a2"], ["", ""]),  # a second rollback
        (["1:a1 2:a2", "1:a1 3:a2"], ["a1", "a1"]),  # a ring, then the rest
        (["1:a1 2:a2 3:a3", "1:a1 4:a2"], ["a2", ""]),  # one that only caught up
        (["1:a1 2:a2 3:a3", "1:a1 4:a3"], ["a2", "a1"]),  # each to what it had
        (["1:a1 2:a2 3:a3", "1:a1 2:a2 4~a2"], ["a2", ""]),
        (["1:a1 2:a2 3:a1", "1:a1 2:a2 4:a1", "1:a1"], ["a2", "a2", ""]),  # an older version, declared again
        (["1:a1 2:a2", "1:a1 2:a2 3<a1 4:a2"], ["a1", "a1"]),  # a second try
        (["1:a1,b1 2:a2 3:b2", "1:a1,b1 3:a2,b2"], ["b1", "b1"]),
        (["1:a1 2:a2", "1:a1 2:a7"], ["a1", "a1"]),  # two sites in one run
        (["1:a1 2:b1"], ["none"]),
        ([":a1 :a2", ":a1 :a2"], ["a1", "a1"]),
        ([":a1 :a2 5:a3", ":a1 :a2"], ["a2", ""]),
        ([":a1 :a2", ":a1 5:a2"], ["a1", "a1"]),
        (["<a1", "<a1"], ["", ""]),
    ],
)
def test_the_newest_change_is_undone_on_the_hosts_that_got_it(histories, targets):
    assert undone(*histories) == targets


@pytest.mark.parametrize("histories", [[":a2 :a3", ":a1 :a2"], ["<a2", ":a1 :a2"]])
def test_where_no_time_was_recorded_and_the_hosts_differ_it_asks_for_a_target(histories):
    with pytest.raises(FleetError, match="--to MODEL=VERSION"):
        undone(*histories)


def test_a_version_that_was_labelled_later_is_the_same_change():
    relabelled = history("1:a1 2:a2 3:a3")
    relabelled.insert(2, relabelled[1].replace(reason=Reason.RELABEL, versions={"a": "two"}, changes={}, run="25"))
    late = history("1:a1 4:a2")
    late[1] = late[1].replace(versions={"a": "two"})
    assert list(map(bool, newest_change({"0": relabelled, "1": late}).values())) == [True, False]
