# GNU General Public License v3.0+ (see COPYING)
"""What the launcher, edgefleet-pull, runs: `pull trial|now|due [DIRECTORY] ROOT`. Its exit statuses are in units.py."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

from ..._errors import Cause, FleetError, explain
from ..._store.layout import Store
from ..._system.files import locked
from . import updating
from .agent import Agent
from .units import FAILED, RUN_AGAIN


def _poll(store: Store, stick: Path | None, *, by_hand: bool) -> list[FleetError]:
    """Returns all that keeps the device from having done its order and reported."""
    agent = Agent(store, stick)
    earlier_outcome = agent.state.progress.outcome
    if Path(sys.argv[0]) == store.earlier_agent:  # the launcher has found the newer one broken
        updating.give_way(store)
        task = agent.state.open_task
        if task and not task.order.goes_back:
            agent.fail_its_task(updating.does_not_start("it crashed"))
    elif not (by_hand or agent.is_due):
        return []
    troubles = agent.poll(by_hand=by_hand)
    progress = agent.state.progress
    failures = [failure for failure in (progress.refusal, progress.obstacle) if failure]
    if progress.outcome and progress.outcome is not earlier_outcome:
        task_failure = progress.outcome.failure
        if task_failure and task_failure.cause != Cause.REPLACED:  # the controller has asked for that
            failures.append(task_failure)
    return failures + troubles


def main(mode: str, *arguments: str) -> int:
    *directories, root = arguments
    stick = Path(directories[0]) if directories else None
    by_hand = mode == "now"
    try:
        store = Store(root).open()
        if mode == "trial":
            Agent(store)
            print(updating.STARTS)
            return 0
        failures = []
        with contextlib.suppress(BlockingIOError), locked(store.pull_lock, wait=by_hand):
            failures = _poll(store, stick, by_hand=by_hand)
    except updating.NewAgent:
        return RUN_AGAIN
    except (FleetError, OSError) as error:
        failures = [explain(error)]
    for message in dict.fromkeys(failure.message for failure in failures):
        print(message, file=sys.stderr)
    return FAILED if failures else 0
