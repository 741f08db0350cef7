# GNU General Public License v3.0+ (see COPYING)
"""Module options that stand for a role's variable, with the description from its argument spec."""

from __future__ import annotations

from collections.abc import Iterable

import yaml

from ..plugin_utils._declaration.variables import MODULE_OPTIONS, VARIABLES


def _fragment(names: Iterable[str]) -> str:
    return yaml.safe_dump({"options": {name: VARIABLES[MODULE_OPTIONS[name]] for name in names}})


class ModuleDocFragment:
    DOCUMENTATION = _fragment(name for name in MODULE_OPTIONS if name != "models")
    BUILDER = _fragment(["builder", "trtexec", "rtx_python"])
    ROOT = _fragment(["root"])
    RECONNECT = _fragment(["reconnect_timeout"])
    BUSY = _fragment(["busy_command"])
