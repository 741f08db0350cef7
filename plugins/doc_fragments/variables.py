# GNU General Public License v3.0+ (see COPYING)
"""Module options that stand for a role's variable, with the description from its argument spec."""

from __future__ import annotations

from collections.abc import Mapping

import yaml

from ..plugin_utils._declaration.variables import MODULE_OPTIONS, SPECS, VARIABLES


def _fragment(stand_for: Mapping[str, str], *names: str) -> str:
    return yaml.safe_dump({"options": {name: VARIABLES[stand_for[name]] for name in names or stand_for}})


class ModuleDocFragment:
    DOCUMENTATION = _fragment(MODULE_OPTIONS, *(name for name in MODULE_OPTIONS if name != "models"))
    BUILDER = _fragment(MODULE_OPTIONS, "builder", "trtexec", "rtx_python")
    ROOT = _fragment(MODULE_OPTIONS, "root")
    RECONNECT = _fragment(MODULE_OPTIONS, "reconnect_timeout")
    BUSY = _fragment(MODULE_OPTIONS, "busy_command")
    BASE = _fragment({name.removeprefix("jetson_base_"): name for name in SPECS["jetson_base"]})
    SOURCE = _fragment({"source": "tensorrt_source", "project_dir": "trt_engines_project_dir"})
