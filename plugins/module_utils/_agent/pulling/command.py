# GNU General Public License v3.0+ (see COPYING)
"""What /usr/local/sbin/edgefleet-pull runs: `pull HOW [DIRECTORY] ROOT`. Its exit statuses are the launcher's too."""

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
    """Returns all that keeps it from having done its order and reported."""
    agent = Agent(store, stick)
    had_ended = agent.state.progress.outcome
    if Path(sys.argv[0]) == store.earlier_agent:  # the launcher has found the newer one broken
        updating.give_way(store)
        task = agent.state.open_task
        if task and not task.order.goes_back:
            agent.fail_its_task(updating.does_not_start("it crashed"))
    elif not (by_hand or agent.is_due):
        return []
    troubles = agent.poll(by_hand=by_hand)
    progress = agent.state.progress
    failure = progress.outcome.failure if progress.outcome and progress.outcome is not had_ended else None
    if failure and failure.cause == Cause.REPLACED:  # as the controller has asked
        failure = None
    return [*filter(None, [progress.refusal, progress.obstacle, failure]), *troubles]


def main(how: str, *arguments: str) -> int:
    *stick, root = arguments
    try:
        store = Store(root).open()
        if how == "trial":
            Agent(store)
            print(updating.STARTS)
            return 0
        failures = []
        with contextlib.suppress(BlockingIOError), locked(store.pull_lock, wait=how == "now"):
            failures = _poll(store, Path(stick[0]) if stick else None, by_hand=how == "now")
    except updating.NewAgent:
        return RUN_AGAIN
    except (FleetError, OSError) as error:
        failures = [explain(error)]
    for message in dict.fromkeys(failure.message for failure in failures):
        print(message, file=sys.stderr)
    return FAILED if failures else 0
