# GNU General Public License v3.0+ (see COPYING)
"""A model's options, and how each is read. doc_fragments/model.py describes them."""

from __future__ import annotations

import dataclasses
import re
import urllib.parse
from typing import Any

from ansible.module_utils.common.yaml import yaml_load
from ansible.module_utils.parsing.convert_bool import BOOLEANS_FALSE

from ...doc_fragments.model import ModuleDocFragment
from ...module_utils._builders.rtx import COMPUTE_CAPABILITIES
from ...module_utils._contract.order import CopyFormat
from ...module_utils._contract.settings import NOT_ON_THE_DLA, BuildSettings
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.arguments import IO_TYPES, MANAGED_FLAGS, MEMORY_POOLS, TACTIC_SOURCES
from . import shapes, values
from .copies import companion, copies, device_path
from .samples import declared_samples, quantize_option, share
from .values import Reader, boolean, integer, list_of, one_of, shown, text

AUTO = "auto"
_FOR_BEST = (
    "trtexec's --best is INT8 with FP16. Set precision: int8 and allow_fp16: true, with quantize, Q/DQ nodes or a "
    "calibration_cache. With none of them, set precision: fp16."
)
_LAYER_TYPES = ("fp32", "fp16", "bf16", "int32", "int8")
_GPU_FORMATS = ("chw", "chw2", "hwc8", "chw4", "chw16", "chw32", "dhwc8", "cdhw32", "hwc", "hwc16", "dhwc")
_FORMATS = (*_GPU_FORMATS, "dla_linear", "dla_hwc4")
_MAX_POOL_MIB = 1 << 20


def model_name(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", text(value)):
        raise FleetError(f"{shown(value)} cannot be a file name. Use up to 100 letters, digits, '_', '.' and '-'.")
    return text(value)


def version_label(value: Any) -> str:
    if isinstance(value, float):
        raise FleetError(
            f'is the number {value}, which may have been written {value} or {value}0. Put it in quotes, as "{value}". '
            f"On a host's line in an INI inventory, write '\"{value}\"'."
        )
    if len(text(value)) > 64 or re.search(r"[{}]", text(value)):
        raise FleetError(f"{shown(value)} cannot be a version. Use up to 64 characters, and no braces.")
    return text(value)


def _precision(value: Any) -> str:
    if str(value).strip().lower() == "best":
        raise FleetError(f"cannot be best. {_FOR_BEST}")
    return one_of(*MODEL_SPECS["precision"]["choices"])(value)


def _sparsity(value: Any) -> str:
    if isinstance(value, bool):
        return "enable" if value else "disable"
    return one_of("disable", "enable", "force")(value)


def _layer_pairs(entry: Any) -> list[tuple[Any, Any]]:
    """The names and types in a mapping or a text. What is no LAYER:TYPE comes back with an empty name."""
    if isinstance(entry, dict):
        return list(entry.items())
    if not isinstance(entry, str):
        return [("", "")]
    pairs = []
    for row in map(str.strip, re.split(r"[,\n]", entry)):
        if row and not row.startswith("#"):
            name, _, kind = row.rpartition(":")
            pairs.append((name.strip(" \"'"), kind))
    return pairs


def layer_precisions(value: Any) -> dict[str, str]:
    """A mapping, trtexec's own name:type list with commas or line breaks, or a list of either."""
    entries = value if isinstance(value, list) else [value]
    pairs = [pair for entry in entries for pair in _layer_pairs(entry)]
    if any(name == "" for name, _ in pairs):
        raise FleetError("each entry must be LAYER:TYPE, such as /head/Conv:fp32. Or write just auto.")
    layers: dict[str, str] = {}
    for typed_name, typed_kind in pairs:
        name = text(typed_name)
        kind = str(typed_kind).strip().lower()
        if kind not in _LAYER_TYPES:
            raise FleetError(f"the type of {shown(name)} must be one of {', '.join(_LAYER_TYPES)}.")
        if layers.setdefault(name, kind) != kind:
            raise FleetError(f"{shown(name)} is given as {layers[name]} and as {kind}. Keep one.")
    return layers


def _layers_or_auto(value: Any) -> dict[str, str] | str:
    if isinstance(value, str) and value.strip().lower() == AUTO:
        return AUTO
    return layer_precisions(value)


def _pool_size(value: Any) -> float:
    mib = values.positive(value)
    if mib > _MAX_POOL_MIB:
        raise FleetError(f"is in MiB, and {shown(value)} is over the limit of {_MAX_POOL_MIB}.")
    return mib


def _dla_core(value: Any) -> int | None:
    word = str(value).strip().lower()
    is_off = word in BOOLEANS_FALSE and not word[:1].isdigit()  # 0 is a core
    return None if is_off else integer(0, 7)(value)


def _io_format(value: Any) -> str:
    kind, _, layouts = text(value).lower().replace(" ", "").rpartition(":")
    if kind not in ("", *IO_TYPES) or not set(layouts.split("+")) <= set(_FORMATS):
        raise FleetError(
            f"{shown(value)} must be TYPE:FORMAT or FORMAT, such as fp16:chw. Formats: {', '.join(_FORMATS)}."
        )
    return f"{kind}:{layouts}" if kind else layouts


def _tactic_source(value: Any) -> str:
    source = text(value).upper()
    if source[0] not in "+-" or source[1:] not in TACTIC_SOURCES:
        raise FleetError(f"{shown(value)} must be + or - and one of {', '.join(TACTIC_SOURCES)}.")
    return source


def _compute_capability(value: Any) -> str:
    typed = text(str(value) if isinstance(value, float) else value)
    word = re.sub(r"^sm_?", "", typed.lower())
    if word.isdecimal():  # 87 is 8.7
        word = f"{word[:-1]}.{word[-1]}"
    return one_of(*COMPUTE_CAPABILITIES)(word)


def _compute_capabilities(value: Any) -> list[str]:
    return sorted(set(list_of(_compute_capability, commas=True)(value)))


def _extra_args(value: Any) -> list[str]:
    words = values.command(value)
    mistakes = values.Mistakes()
    for word in words:
        flag = word.partition("=")[0]
        if not re.fullmatch(r"--\w+", flag):
            mistakes.add("", f"{shown(word)} is no flag. trtexec takes --flag or --flag=value, one to an entry.")
        elif flag == "--best":
            mistakes.add("", f"--best is not passed on. {_FOR_BEST}")
        elif flag in MANAGED_FLAGS:
            instead = f"Use the option {MANAGED_FLAGS[flag]}." if MANAGED_FLAGS[flag] else "Remove it."
            mistakes.add("", f"{flag} is set by the collection, or makes no engine. {instead}")
    mistakes.raise_any()
    return words


def _secret_mapping(name_pattern: str, value_pattern: str) -> Reader:
    def read(value: Any) -> dict[str, str]:
        secrets = {}
        for position, (name, secret) in enumerate(values.mapping(value).items(), 1):
            # A wrong name is not shown: it may be NAME=value in one word.
            if not isinstance(name, str) or not re.fullmatch(name_pattern, name):
                raise FleetError(f"entry {position} has no valid name. Write `NAME: value`.")
            if isinstance(secret, bool) or not isinstance(secret, str | int):
                raise FleetError(f"the value of {name} must be text. Put it in quotes.")
            if not re.fullmatch(value_pattern, str(secret)):
                raise FleetError(f"the value of {name} holds a line break or another special character. Remove it.")
            secrets[name] = str(secret)
        return secrets

    return read


headers = _secret_mapping(r"[A-Za-z0-9_-]+", r"[ -~]*")


def url(value: Any) -> str:
    address = str(value).strip()
    try:
        parts = urllib.parse.urlsplit(address)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or not re.fullmatch(r"[!-~]+", address):
        raise FleetError("must start with http:// or https://, with spaces and special characters %-encoded.")
    return address


def _check(value: Any) -> dict[str, Any] | bool:
    """The suboptions that are set, of which `check: true` sets none. False for `check: false`."""
    if not isinstance(value, dict):
        return {} if boolean(value) else False
    special = {"samples": declared_samples, "min_score": share, "max_drop": share}
    readers = values.readers(MODEL_SPECS["check"]["suboptions"], special)
    return values.nested(readers)(value)


def setting_changes(value: Any) -> dict[str, Any]:
    return values.nested({name: MODEL[name] for name in _SETTINGS if name not in _FIXED})(value)


MODEL_SPECS = yaml_load(ModuleDocFragment.DOCUMENTATION)["options"]["models"]["suboptions"]
MODEL = values.readers(
    MODEL_SPECS,
    {
        "name": model_name,
        "version": version_label,
        "interface": integer(1, 1_000_000),
        "files": list_of(companion),
        "url": url,
        "url_headers": headers,
        "sha256": values.sha256,
        "shapes": shapes.profile,
        "profiles": list_of(shapes.profile),
        "workspace_mib": integer(1, 1 << 20),
        **dict.fromkeys(MEMORY_POOLS, _pool_size),
        "optimization_level": integer(0, 5),
        "max_aux_streams": integer(0, 64),
        "sparsity": _sparsity,
        "layer_precisions": _layers_or_auto,
        "dla_core": _dla_core,
        **dict.fromkeys(("input_formats", "output_formats"), list_of(_io_format, commas=True)),
        "tactic_sources": list_of(_tactic_source, commas=True),
        "compute_capabilities": _compute_capabilities,
        "extra_args": _extra_args,
        "device_plugins": list_of(device_path),
        "environment": _secret_mapping(r"[A-Za-z_][A-Za-z0-9_]*", r"[^\0]*"),
        "fallbacks": list_of(setting_changes),
        "check": _check,
        "quantize": quantize_option,
        "precision": _precision,
        "publish": copies(format=one_of(*CopyFormat), rect=boolean),
    },
)
_SETTINGS = [field.name for field in dataclasses.fields(BuildSettings) if field.name in MODEL]
# No fallback may change these: the application must be able to use either engine.
_FIXED = ("profiles", "input_formats", "output_formats", "profiling_verbosity", "compute_capabilities")


def _changed(settings: BuildSettings, changes: dict[str, Any]) -> BuildSettings:
    if "layer_precisions" in changes:
        is_auto = changes["layer_precisions"] == AUTO
        changes = {**changes, "fp32_on_overflow": is_auto}
        if is_auto:
            changes["layer_precisions"] = {}
    changed = settings.replace(**changes)
    # So auto can be a default for all models, whatever their precision.
    return changed if changed.uses_fp16 else changed.replace(fp32_on_overflow=False)


def build_settings(read: dict[str, Any]) -> BuildSettings:
    if read.get("shapes") and read.get("profiles"):
        raise FleetError("give shapes for one profile, or profiles for several, but not both.")
    profiles = [read["shapes"]] if read.get("shapes") else read.get("profiles", [])
    declared = {name: read[name] for name in _SETTINGS if name in read}
    return _changed(BuildSettings(), {**declared, "profiles": profiles})


def with_fallback(settings: BuildSettings, changes: dict[str, Any]) -> BuildSettings:
    """A fallback to another precision leaves behind what only made sense for the first."""
    precision = changes.get("precision", settings.precision)
    if precision == settings.precision:
        return _changed(settings, changes)
    dropped: dict[str, Any] = {"allow_fp16": False, "layer_precisions": AUTO if settings.fp32_on_overflow else {}}
    if precision in NOT_ON_THE_DLA:
        dropped.update(dla_core=None, memory_pools_mib={})
    return _changed(settings, {**dropped, **changes})
