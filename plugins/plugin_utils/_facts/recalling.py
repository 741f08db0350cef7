# GNU General Public License v3.0+ (see COPYING)
"""What the facts tell a run of the hosts that it cannot ask. It may hold a change back, and never starts one."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...module_utils._contract.codec import R
from ...module_utils._contract.history import Rejection, Switch
from ...module_utils._errors import FleetError
from .._plan.records import Reach
from .store import FactsStore

# To look for these is much quicker than to parse the facts of a whole fleet.
_CONCERNS_OTHERS = re.compile(rb'"rejected":\s*\[\s*\{|"stop_after"')


def _records(kind: type[R], entries: Any) -> list[R]:
    found = []
    for entry in entries if isinstance(entries, list) else []:
        with contextlib.suppress(TypeError, AttributeError, ValueError):
            found.append(kind.from_json(entry))
    return found


def history_in(facts: Mapping[str, Any]) -> list[Switch]:
    return _records(Switch, facts.get("history"))


def reach_in(facts: Mapping[str, Any]) -> Reach:
    return next(iter(_records(Reach, [facts.get("rollout")])), Reach())


def recall(directories: Sequence[str], hosts: Iterable[str]) -> tuple[dict[str, list[Rejection]], dict[str, Reach]]:
    """By host: what it was rolled back from, and its place in a ring."""
    stores, rolled_back, reaches = [FactsStore(Path(directory)) for directory in directories], {}, {}
    for host in hosts:
        store = next((store for store in stores if store.path(host).exists()), None)
        with contextlib.suppress(FleetError):
            if store and _CONCERNS_OTHERS.search(store.path(host).read_bytes()):
                facts = store.previous(host)
                rolled_back[host], reaches[host] = _records(Rejection, facts.get("rejected")), reach_in(facts)
    return rolled_back, reaches
