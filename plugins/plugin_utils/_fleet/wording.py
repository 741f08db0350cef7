# GNU General Public License v3.0+ (see COPYING)
"""How hosts, versions and rollouts are named to the operator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from .entries import Began

_HOSTS_NAMED = 5


def printable(text: str) -> str:
    """A device's text, without what would steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)


def some_hosts(names: Sequence[str]) -> str:
    more = f" and {len(names) - _HOSTS_NAMED} more" if len(names) > _HOSTS_NAMED else ""
    return ", ".join(names[:_HOSTS_NAMED]) + more


def some_versions(versions: Mapping[str, str]) -> str:
    return some_hosts([f"{name} {version}" for name, version in sorted(versions.items())])


def tell_seconds(seconds: int) -> str:
    """In a unit so large that the hosts of one wave share the words."""
    if seconds >= 2 * 3600:
        return f"{round(seconds / 3600)} h"
    return f"{round(seconds / 60)} min" if seconds >= 120 else f"{seconds} s"


def name_rollout(began: Began) -> str:
    return f"rollout {began.id}" + (f" of {began.author.who}" if began.author.who else "")
