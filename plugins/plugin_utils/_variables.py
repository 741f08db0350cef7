# GNU General Public License v3.0+ (see COPYING)
"""The collection's variables. Their types, defaults and descriptions stand once, in the roles' argument specs."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._errors import FleetError

ROLES = ("trt_engines", "jetson_power", "tensorrt", "jetson_base", "rollout")
_VALIDATED = ("type", "elements", "default", "required")


def _read_spec(role: str) -> dict[str, Any]:
    text = (Path(__file__).parents[2] / "roles" / role / "meta" / "argument_specs.yml").read_text()
    return dict(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))["argument_specs"]["main"]["options"])


SPECS = {role: _read_spec(role) for role in ROLES}
VARIABLES = {name: option for spec in SPECS.values() for name, option in spec.items()}
# The trt_engines module's options, and the variables that they stand for.
MODULE_OPTIONS = {
    **{name.removeprefix("trt_engines_"): name for name in SPECS["trt_engines"]},
    "tensorrt_version": "tensorrt_version",
    "lock_clocks": "jetson_power_lock_clocks",
    "busy_command": "rollout_busy_command",
}


def plain(value: Any) -> Any:
    """Without Ansible's own subclasses, which tag, decrypt or template."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return "".join(str(value))


def validated(given: Mapping[str, Any], options: Mapping[str, Mapping[str, Any]] = VARIABLES) -> dict[str, Any]:
    """Every option, converted to its type or at its default. An empty value is an unset one."""
    spec = {name: {key: option[key] for key in _VALIDATED if key in option} for name, option in options.items()}
    result = ArgumentSpecValidator(spec).validate({name: value for name, value in given.items() if value is not None})
    if result.error_messages:
        raise FleetError("\n".join(result.error_messages), "declaration")
    return dict(result.validated_parameters)


def read_variables(source: Mapping[str, Any], render: Callable[[Any], Any]) -> dict[str, Any]:
    return validated({name: plain(render(source[name])) for name in VARIABLES if name in source})


def misspellings(source: Mapping[str, Any]) -> list[str]:
    """Ansible ignores a variable that nobody reads."""
    ours = [name for name in source if name.lower().startswith(("trt_engine", "jetson_", "tensorrt_", "rollout_"))]
    near = {name: difflib.get_close_matches(name.lower(), VARIABLES, 1, 0.9) for name in ours if name not in VARIABLES}
    return [
        f"{name} is not a variable of this collection. Did you mean {found[0]}?"
        for name, found in near.items()
        if found
    ]
