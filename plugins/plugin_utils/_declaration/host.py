# GNU General Public License v3.0+ (see COPYING)
"""All that is declared for one host, checked."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._board.modes import wished_names
from ...module_utils._engines.job import Job, Model, Options
from ...module_utils._errors import FleetError
from .._variables import MODULE_OPTIONS
from .._versions import VersionWish
from . import values
from .models import read_models
from .options import device_path
from .sources import Sources
from .values import Mistakes, Reader, command, integer

_WEEK = 7 * 24 * 3600


def clock_wish(value: Any) -> bool | str:
    if str(value).strip().lower() == "build":
        return "build"
    try:
        return values.boolean(value)
    except FleetError:
        raise FleetError(f"must be true, false or build, not {values.shown(value)}.") from None


def store_root(value: Any) -> str:
    if not re.fullmatch(r"[\w./+@-]+", device_path(value)):
        raise FleetError("may hold only letters, digits and . / _ + @ -, since trtexec splits paths at others.")
    return device_path(value)


def _service(value: Any) -> str:
    if not re.fullmatch(r"\w[\w:.@-]*", values.text(value)):
        raise FleetError(f"{values.shown(value)} is not the name of a systemd unit.")
    return values.text(value)


# What Ansible's own validation leaves to do, by the device's name for the option.
_READERS: dict[str, Reader] = {
    "builder": values.one_of("auto", "trtexec", "rtx"),
    "trtexec": command,
    "max_resets": integer(1, 100),
    "build_timeout": integer(1, _WEEK),
    "cooldown_timeout": integer(0, _WEEK),
    "keep_releases": integer(1, 100),
    "stop_services": values.list_of(_service),
    "restart_services": values.list_of(_service),
    "health_command": command,
    "health_timeout": integer(1, _WEEK),
    "busy_command": command,
    "build_power_mode": wished_names,
    "lock_clocks": lambda value: clock_wish(value) == "build",
}


@dataclasses.dataclass(frozen=True)
class Declaration:
    variables: Mapping[str, Any]
    root: str
    job: Job
    version: VersionWish
    power_mode: list[str]
    lock_clocks: bool | str
    user_tasks: dict[str, str | None]
    sources: Sources

    def with_job(self, **changes: Any) -> Declaration:
        return dataclasses.replace(self, job=self.job.replace(**changes))


def read_declaration(variables: Mapping[str, Any], *, with_models: bool = True) -> Declaration:
    mistakes = Mistakes()

    def read(variable: str, reader: Reader) -> Any:
        with mistakes.at(variable):
            return reader(variables[variable])
        return None

    chosen = {name: read(MODULE_OPTIONS[name], _READERS.get(name, lambda value: value)) for name in vars(Options())}
    root = read("trt_engines_root", store_root)
    power_mode = read("jetson_power_mode", wished_names)
    lock_clocks = read("jetson_power_lock_clocks", clock_wish)
    version = VersionWish(None)
    models: list[Model] = []
    absent: list[str] = []
    sources = Sources(variables["trt_engines_project_dir"])
    user_tasks = {
        when: read(f"rollout_{when}_tasks", lambda name: str(sources.locate(name)) if name else None)
        for when in ("before", "after")
    }
    with mistakes.at():
        version = VersionWish(variables["tensorrt_version"])
    with mistakes.at():
        if with_models:
            models, absent = read_models(variables, sources, mistakes)
    mistakes.raise_any()
    job = Job(Options(**chosen), models, absent, partial=bool(variables["trt_engines_only"]) or not (models or absent))
    return Declaration(variables, root, job, version, power_mode, lock_clocks, user_tasks, sources)
