# GNU General Public License v3.0+ (see COPYING)
"""The agent's own code. It arrives by a signed order, and one that does not start gives way to the one before."""

from __future__ import annotations

import sys
from pathlib import Path

from ..._errors import Cause, FleetError
from ..._store.layout import Store
from ..._system.files import read_blocks, write_file
from ..._system.process import run

STARTS = "the agent starts"
_TRIAL_SECONDS = 120


class NewAgent(Exception):
    """A new agent is installed, and is to be run in this one's place."""


def does_not_start(reason: str) -> FleetError:
    message = f"The agent that came with its order does not start ({reason}), so it keeps the one before."
    return FleetError(f"{message} Install edgefleet again on the controller, then run again.", Cause.AGENT)


def install(store: Store, code: Path) -> None:
    """At every moment, one of the two files is an agent that works."""
    fallback = store.agent if store.agent.exists() else code
    write_file(store.earlier_agent, read_blocks(fallback), 0o600)
    write_file(store.agent, read_blocks(code), 0o600)


def try_and_install(store: Store, code: Path) -> None:
    trial = run([sys.executable, "-I", str(code), "pull", "trial", str(store.root)], timeout=_TRIAL_SECONDS)
    if trial.status or STARTS not in trial.output:
        raise does_not_start(trial.tail(1) or f"exit status {trial.status}")
    install(store, code)


def give_way(store: Store) -> None:
    write_file(store.agent, read_blocks(store.earlier_agent), 0o600)
