# GNU General Public License v3.0+ (see COPYING)
"""Options that several actions take, read as the variables that they stand for are."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._declaration import values
from .._declaration.host import store_root
from .._variables import MODULE_OPTIONS, VARIABLES, validated
from .link import DeviceAction


def module_options(arguments: Mapping[str, Any], *shared: str, **own: Mapping[str, Any]) -> dict[str, Any]:
    options = validated(arguments, {**{name: VARIABLES[MODULE_OPTIONS[name]] for name in shared}, **own})
    mistakes = values.Mistakes()
    with mistakes.at("root"):
        if "root" in options:
            options["root"] = store_root(options["root"])
    mistakes.raise_any()
    return options


def builder_arguments(action: DeviceAction, arguments: Mapping[str, Any]) -> dict[str, Any]:
    mistakes, read = values.Mistakes(), {"rtx_python": arguments.get("rtx_python") or action.controller_python()}
    with mistakes.at("builder"):
        read["builder"] = values.one_of("auto", "trtexec", "rtx")(arguments.get("builder") or "auto")
    with mistakes.at("trtexec"):
        read["trtexec"] = values.command(arguments.get("trtexec"))
    mistakes.raise_any()
    return {**arguments, **read}
