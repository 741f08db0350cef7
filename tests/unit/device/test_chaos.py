"""A slice of `make chaos`."""

import pytest

from tests.chaos.history import run_history

SEEDS = range(16)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_history_loses_nothing(seed):
    wrong, mishaps, _ = run_history(seed)
    assert not wrong, wrong
    assert mishaps


@pytest.mark.parametrize(
    "without",
    ["fsync in files.write_file", "fsync in files.rename", "settle in running.run_job", "settle in main._boot"],
)
def test_histories_go_wrong_with_one_call_left_out(without):
    assert any(run_history(seed, without)[0] for seed in range(30))
