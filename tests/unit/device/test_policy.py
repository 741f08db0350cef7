import itertools

import pytest
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.policy import CURES, decide
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.declaration.project import trtexec

FP16, FP32 = BuildSettings(precision="fp16"), BuildSettings(optimization_level=0)


def signature(version):
    return lambda each: trtexec(version).settings_digest(Model("m", "0", each), each)


def walk(declared, fallbacks, outcomes, memory_mib=8192, version="10.16.2"):
    """The settings that are tried, when the attempts end with `outcomes` in turn."""
    tried, failures, sign = [], {}, signature(version)
    for outcome in [*outcomes, None]:
        chosen = decide(declared, fallbacks, failures, sign, memory_mib).settings
        if chosen is None:
            break
        tried.append(chosen)
        failures[sign(chosen)] = outcome
    return tried


@pytest.mark.parametrize(
    ("level", "fallbacks", "outcomes", "expected"),
    [
        (None, [FP32], ["hard_reset", "ktm_assertion"], [("fp16", 3, None), ("fp16", 0, 0), ("fp32", 0, None)]),
        (None, [], ["hard_reset", "ktm_assertion"], [("fp16", 3, None), ("fp16", 0, 0)]),
        (5, [], ["hard_reset"] * 3, [("fp16", 5, None), ("fp16", 3, None), ("fp16", 0, 0)]),
        (2, [], ["ktm_assertion"], [("fp16", 2, None), ("fp16", 3, None)]),
        (5, [], ["builder_error"] * 2, [("fp16", 5, None), ("fp16", 3, None)]),
        (None, [FP32], ["check_failed"], [("fp16", 3, None), ("fp32", 0, None)]),
        (None, [FP32], ["unsupported_op"], [("fp16", 3, None)]),
        (None, [FP32], ["disk_full"], [("fp16", 3, None)]),
    ],
)
def test_the_steps(level, fallbacks, outcomes, expected):
    tried = walk(FP16.replace(optimization_level=level), fallbacks, outcomes)
    assert [(each.precision, each.level, each.max_aux_streams) for each in tried] == expected


@pytest.mark.parametrize(
    ("declared", "memory_mib", "outcomes", "expected"),
    [
        (None, 8192, ["out_of_memory"] * 3, [2048, 512, 256]),
        (None, 65536, ["workspace_too_small"] * 2, [2048, 16384]),
        (None, 8192, ["workspace_too_small"], [2048]),
        (1024, 65536, ["workspace_too_small"], [1024]),
        (None, 8192, ["out_of_memory", "workspace_too_small"], [2048, 512, 1280]),
    ],
)
def test_the_workspace(declared, memory_mib, outcomes, expected):
    tried = walk(FP16.replace(workspace_mib=declared), [], outcomes, memory_mib)
    assert [each.workspace_mib for each in tried] == expected


def test_on_8_5_level_0_is_the_very_command_that_reset_the_board():
    assert walk(FP16, [], ["hard_reset"], version="8.5.2") == [FP16.on_device(8192)]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    level=st.none() | st.integers(0, 5),
    workspace=st.none() | st.integers(1, 20000),
    memory=st.sampled_from([3600, 7619, 62800]),
    outcomes=st.lists(st.sampled_from(sorted(CURES)[3:] + ["hard_reset"] * 2), min_size=40, max_size=40),
)
def test_it_ends_repeats_nothing_keeps_the_precision_and_bounds_the_workspace(level, workspace, memory, outcomes):
    tried = walk(FP16.replace(optimization_level=level, workspace_mib=workspace), [], outcomes, memory)
    assert len(tried) < len(outcomes)
    assert len(set(map(signature("10.16.2"), tried))) == len(tried)
    assert {each.precision for each in tried} == {"fp16"}
    for before, after in itertools.pairwise(tried):
        assert after.workspace_mib <= max(before.workspace_mib, min(memory // 4, workspace or memory))
