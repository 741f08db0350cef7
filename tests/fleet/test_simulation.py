"""A fixed part of `make chaos`, and what makes the simulation worth trusting."""

import ast
from pathlib import Path

import pytest

from tests.fleet.history import QUICK_APPLICATIONS, QUICK_PART, history_of
from tests.fleet.playing import Player, explain, failure_of
from tests.fleet.real import real_world
from tests.fleet.world import World


@pytest.mark.parametrize("first", [*QUICK_PART[::100], *QUICK_APPLICATIONS[::100]])
def test_the_invariants_hold_on_the_model(first):
    for seed in range(first, first + 100):
        assert failure_of(history_of(seed)) is None, explain(seed)


def course_of(world, steps):
    """After each step, all that an operator could see."""
    player, seen = Player(world), []
    for step in steps:
        player.play(step)
        run = player.last_run
        seen.append((str(step), world.live(), run and (run.statuses, run.causes, run.waves)))
    player.settle()
    return [*seen, world.live()]


@pytest.mark.parametrize("seed", [*QUICK_PART[:30], *QUICK_APPLICATIONS[:15]])
def test_they_hold_on_the_real_store_and_the_model_takes_the_same_course(seed):
    steps = history_of(seed, has_packages=False)
    with real_world() as world:
        real = course_of(world, steps)
    assert course_of(World(), steps) == real


@pytest.mark.parametrize("name", ["oracle.py", "application_oracle.py", "knowledge.py", "stored.py"])
def test_the_oracle_imports_nothing_of_the_product(name):
    imported = set()
    for node in ast.walk(ast.parse(Path(__file__).with_name(name).read_text())):
        if isinstance(node, ast.Import):
            imported.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imported.add(node.module)
    own = {f"tests.fleet.{name}" for name in ("application_oracle", "knowledge", "stored")}
    assert imported <= {"collections", "dataclasses", "hashlib", *own}
