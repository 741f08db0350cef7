# GNU General Public License v3.0+ (see COPYING)
"""The one error type that is shown to the operator."""

from __future__ import annotations

import errno


class FleetError(Exception):
    """A failure whose message names the cause and the next step. Summaries group failures by ``cause``."""

    def __init__(self, message: str, cause: str = "error") -> None:
        super().__init__(message)
        self.message = message
        self.cause = cause

    def to_json(self) -> dict[str, str]:
        return {"cause": self.cause, "message": self.message}


def explain(error: FleetError | OSError) -> FleetError:
    """Put an error of the operating system into the operator's words."""
    if isinstance(error, FleetError):
        return error
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return FleetError(f"The disk is full{where}. Free some space and run again.", "disk_full")
    if error.errno in (errno.EACCES, errno.EPERM):
        return FleetError(
            f"Permission denied{where}. Run with become, or use a directory that this user owns.", "permission"
        )
    return FleetError(f"{error.strerror or error}{where}. Correct that and run again.", "system")
