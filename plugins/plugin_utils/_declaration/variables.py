# GNU General Public License v3.0+ (see COPYING)
"""The collection's variables. Their types, defaults and descriptions stand once, in the roles' argument specs."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

from ...module_utils._board.modes import mode_names
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.versions import VersionSpec
from .._fleet.hosts import CANARIES
from . import times, values
from .copies import device_path
from .layers import PEERS
from .options import model_name, version_label
from .package_source import read_source
from .pulling import read_access
from .values import Mistakes, Reader, command, integer, list_of, shown

ROLES = ("trt_engines", "jetson_power", "tensorrt", "jetson_base", "rollout")
_PREFIXES = ("trt_engine", "jetson_", "tensorrt_", "rollout_", "edgefleet_")
_WEEK = 7 * 24 * 3600


def _read_spec(role: str) -> dict[str, Any]:
    text = (Path(__file__).parents[3] / "roles" / role / "meta" / "argument_specs.yml").read_text()
    return dict(yaml_load(text)["argument_specs"]["main"]["options"])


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
    return "".join(str(value))  # str() alone may return the subclass


def _lock_clocks(value: Any) -> bool | str:
    if str(value).strip().lower() == "build":
        return "build"
    try:
        return values.boolean(value)
    except FleetError:
        raise FleetError(f"must be true, false or build, not {shown(value)}.") from None


def _store_root(value: Any) -> str:
    if not re.fullmatch(r"[\w./+@-]+", device_path(value)):
        raise FleetError("may contain only letters, digits and . / _ + @ -, since trtexec splits paths at others.")
    return device_path(value)


def _metrics_file(value: Any) -> str:
    if not device_path(value).endswith(".prom"):
        raise FleetError("must be a file whose name ends in .prom: node_exporter reads no other.")
    return device_path(value)


def _service(value: Any) -> str:
    if not re.fullmatch(r"\w[\w:.@-]*", values.text(value)):
        raise FleetError(f"{shown(value)} is not the name of a systemd unit.")
    return values.text(value)


def _tensorrt_version(value: Any) -> str:
    try:
        return VersionSpec(value).text
    except FleetError as error:  # its name is put in front again
        raise FleetError(error.message.removeprefix("tensorrt_version ")) from None


def _l4t(value: Any) -> str:
    release = re.fullmatch(r"[Rr]?((?:3[2-9]|[4-9]\d)(?:\.\d{1,3}){0,2})", version_label(value))
    if not release:
        raise FleetError(f'{shown(value)} must be a release of L4T, such as "36.4.7", and not JetPack\'s own number.')
    return release[1]


def _amount(value: Any) -> str:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"\d{1,9}|(100|\d{1,2}(\.\d+)?)%", text):
        raise FleetError(f'{shown(value)} must be a number of hosts, or a percentage such as "10%".')
    return text


def _waves(value: Any) -> list[str]:
    waves = list_of(_amount, commas=True)(value)
    if not (waves and all(float(wave.rstrip("%")) for wave in waves)):
        raise FleetError("needs at least one wave, and none of size 0.")
    return list(waves)


def _ring(value: Any) -> str:
    if str(value).strip().lower() == CANARIES:
        return CANARIES
    with contextlib.suppress(FleetError):
        return _amount(value)
    raise FleetError(f'{shown(value)} must be a number of hosts, a percentage such as "10%", or canaries.')


def _rollback_to(value: Any) -> dict[str, str]:
    mistakes = Mistakes()
    read = {}
    for name, version in values.mapping_or_text(value).items():
        with mistakes.at(str(name)):
            read[model_name(name)] = version_label(version)
    mistakes.raise_any()
    return read


_NAMES = list_of(lambda name: str(name).strip(), commas=True)
_READERS = values.readers(
    VARIABLES,
    {
        "trt_engines_models": lambda models: models,  # read with the defaults and overrides over them
        **{name: values.mapping_or_text for name, spec in VARIABLES.items() if spec["type"] == "dict"},
        **dict.fromkeys(("trt_engines_only", "jetson_base_gpu_users", "rollout_canaries"), _NAMES),
        **dict.fromkeys(("trt_engines_trtexec", "trt_engines_health_command", "rollout_busy_command"), command),
        **dict.fromkeys(("trt_engines_stop_services", "trt_engines_restart_services"), list_of(_service, commas=True)),
        **dict.fromkeys(("trt_engines_max_resets", "trt_engines_keep_releases"), integer(1, 100)),
        **dict.fromkeys(("trt_engines_build_timeout", "trt_engines_health_timeout"), integer(1, _WEEK)),
        **dict.fromkeys(("trt_engines_build_power_mode", "jetson_power_mode"), mode_names),
        "trt_engines_cooldown_timeout": integer(0, _WEEK),
        "trt_engines_probation": times.duration,
        "edgefleet_pull": read_access,
        "edgefleet_public_keys": lambda keys: keys,  # they may be files
        "rollout_window": times.window,
        "trt_engines_root": _store_root,
        "trt_engines_metrics_file": _metrics_file,
        "edgefleet_hosts": list_of(values.text),
        "trt_engines_builder": values.one_of("auto", "trtexec", "rtx"),
        "jetson_power_lock_clocks": _lock_clocks,
        "tensorrt_version": _tensorrt_version,
        "tensorrt_source": read_source,
        "rollout_jetpack_l4t": _l4t,
        "tensorrt_apt_lock_timeout": integer(-1, 2**32),  # to apt, -1 is for ever
        "rollout_waves": _waves,
        "rollout_max_in_flight": integer(1, 100_000),
        "rollout_max_failures": _amount,
        "rollout_stop_after": _ring,
        "rollout_max_per_group": integer(1, 100_000),
        "rollout_max_transfers": integer(1, 1000),
        "trt_engines_rollback_to": _rollback_to,
    },
)


def read_options(
    given: Mapping[str, Any], stand_for: Mapping[str, str], mistakes: Mistakes, **more_readers: Reader
) -> dict[str, Any]:
    """Options that are read as the variables that they ``stand_for``. One that is empty or wrong has its default."""
    readers = {**{name: _READERS[variable] for name, variable in stand_for.items()}, **more_readers}
    defaults = {name: VARIABLES[variable].get("default") for name, variable in stand_for.items()}
    # Before 2.19, a template that gives null gives an empty string.
    given = {name: value for name, value in given.items() if value != ""}
    return {**values.options(defaults, readers, mistakes), **values.options(given, readers, mistakes)}


def read_variables(given: Mapping[str, Any], mistakes: Mistakes) -> dict[str, Any]:
    return read_options(given, {name: name for name in VARIABLES}, mistakes)


def named_overrides(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name.startswith(f"{PEERS}_"))


def _variable_meant_by(name: str) -> str | None:
    if close := difflib.get_close_matches(name.lower(), VARIABLES, n=1, cutoff=0.9):
        return close[0]
    # Ansible would drop a site's pin for one missing letter.
    if prefix := re.match(r"(?i)trt_engines?_overr?ides?_", name):
        suffix = name[prefix.end() :]
        return f"{PEERS}_{suffix}"
    return None


def misspellings(source: Mapping[str, Any]) -> list[str]:
    """A message for each variable that is nearly one of ours. Ansible ignores a variable that nobody reads."""
    with_our_prefix = [name for name in source if name.lower().startswith(_PREFIXES)]
    unknown = set(with_our_prefix) - VARIABLES.keys() - set(named_overrides(with_our_prefix))
    messages = []
    for name in sorted(unknown):
        if meant := _variable_meant_by(name):
            messages.append(f"{name} is not a variable of this collection. Did you mean {meant}?")
    return messages
