# GNU General Public License v3.0+ (see COPYING)
"""What the modules share."""

from __future__ import annotations

from typing import Any, Callable

from ._errors import FleetError, explain

BUILDER_OPTIONS: dict[str, dict[str, Any]] = {
    "builder": {"type": "str", "default": "auto"},
    "trtexec": {"type": "raw"},
    "rtx_python": {"type": "str"},
}


def changes_result(changes: list[str]) -> dict[str, Any]:
    return {"changed": bool(changes), "changes": changes, "diff": {"prepared": "\n".join(changes)}}


def answer(module: Any, work: Callable[[], dict[str, Any]]) -> None:
    """End an AnsibleModule with the result of ``work``, or with its error as a message."""
    try:
        result = work()
    except (FleetError, OSError) as error:
        failure = explain(error)
        module.fail_json(msg=failure.message, cause=failure.cause.value)
    else:
        module.exit_json(**{"changed": False, **result})
