"""The summary says in which way a host is stale, and the next step."""

import re

import pytest


@pytest.fixture
def fleet(either_world):
    either_world.begin(2, "a1")
    return either_world


def stale_kinds(run):
    return re.findall(r"^stale, (.*?) \(.*\n    Next: (.*)", run.summary, re.MULTILINE)


def test_a_new_model_needs_a_build(fleet):
    fleet.declare("a2")
    assert stale_kinds(fleet.run("audit")) == [("needs a build", "run `edgefleet rebuild` for these hosts.")]
    [(kind, step)] = stale_kinds(fleet.run(check=True))
    assert kind == "needs a build" and "`rebuild` in place of `plan`" in step


def test_a_kept_version_needs_a_run_and_no_build(fleet):
    fleet.release("a2")
    fleet.declare("a1")
    assert [kind for kind, _ in stale_kinds(fleet.run("audit"))] == ["needs a run"]


def test_what_was_rolled_back_needs_another_declaration(fleet):
    fleet.release("a2")
    for run in (fleet.run("rollback"), fleet.run(), fleet.run("audit")):
        [(kind, step)] = stale_kinds(run)
        assert kind == "was rolled back" and step.startswith("change the declaration")
    fleet.declare("a1")
    assert stale_kinds(fleet.run("audit")) == []


def test_a_model_that_the_run_left_out_is_outside_it(fleet):
    fleet.release("a1", "b1")
    fleet.declare("a2", "b2")
    run = fleet.run(only="a")
    assert set(run.statuses.values()) == {"stale"}
    [(kind, step)] = stale_kinds(run)
    assert kind == "outside this run" and "edgefleet plan" in step
