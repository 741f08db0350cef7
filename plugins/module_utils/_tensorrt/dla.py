# GNU General Public License v3.0+ (see COPYING)
"""How much of an engine is on the DLA. With GPU fallback, a build passes though none of it is."""

from __future__ import annotations

from .._contract.engine import DlaShare
from .installation import version_tuple

_LISTS_ONLY_IF_VERBOSE = (8, 6)
_HEADING = "layers running on dla"


def listing_flags(version: str, arguments: list[str]) -> list[str]:
    """What ``arguments`` lack to make the log list the layers. trtexec refuses a flag that is given twice."""
    is_needed = version_tuple(version) >= _LISTS_ONLY_IF_VERBOSE and "--verbose" not in arguments
    return ["--verbose"] if is_needed else []


def read_share(log: str) -> DlaShare | None:
    """None if the log does not list the layers."""
    _, heading, listing = log.lower().rpartition(_HEADING)
    return DlaShare(listing.count("[dlalayer]"), listing.count("[gpulayer]")) if heading else None
