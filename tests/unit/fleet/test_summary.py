"""A run's policy as it is typed, and what the run says at its end."""

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import FleetError
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.host import read_declaration
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.values import Mistakes
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._declaration.variables import read_variables
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._delivery.progress import Progress
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.hosts import Operation, Policy, Run
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.summary import RunState, run_result
from ansible_collections.edgefleet.jetson.plugins.plugin_utils._fleet.verdicts import Status, Verdict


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
    run = Run("1", Operation(operation), policy=Policy(allow_offline=allow_offline))
    run_state = RunState({"good": Verdict(), "it": Verdict(Status(status), ["why"])})
    assert run_result(run_state, run)["ok"] != bad


def test_the_summary_is_a_few_lines_for_any_fleet_and_holds_no_escape():
    verdicts = {f"a{number}": Verdict(Status.STALE, [f"reason {number}"]) for number in range(3000)}
    for number in range(1000):
        verdicts[f"a{number}"] = Verdict().failing(FleetError("\x1b[2Jit broke", ["dla", "timeout"][number % 2]))
    lines = run_result(RunState(verdicts), Run("1", Operation.REBUILD))["summary"]
    assert lines[0] == "3000 hosts: 2000 stale, 1000 failed; 0 changed"
    assert "failed, dla (500): a0, a2, a4, a6, a8 and 495 more" in lines
    assert len(lines) < 15
    assert "\x1b" not in "".join(lines)


def test_a_progress_line_is_one_line():
    progress = Progress("orin-07", "wave 2", None, "building\n(fp16)", 754)
    assert progress.line() == "[orin-07] wave 2 | - | building (fp16) | 12:34"
