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
    named = ", ".join(names[:_HOSTS_NAMED])
    if len(names) > _HOSTS_NAMED:
        return f"{named} and {len(names) - _HOSTS_NAMED} more"
    return named


def some_versions(versions: Mapping[str, str]) -> str:
    return some_hosts([f"{name} {version}" for name, version in sorted(versions.items())])


def tell_seconds(seconds: int) -> str:
    """The unit is so coarse that the hosts of one wave get the same words."""
    if seconds >= 2 * 3600:
        return f"{round(seconds / 3600)} h"
    if seconds >= 2 * 60:
        return f"{round(seconds / 60)} min"
    return f"{seconds} s"


def name_rollout(began: Began) -> str:
    if began.author.who:
        return f"rollout {began.id} of {began.author.who}"
    return f"rollout {began.id}"
