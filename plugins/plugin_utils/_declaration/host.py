# GNU General Public License v3.0+ (see COPYING)
"""All that is declared for one host, checked, with every file pinned by its digest."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import field
from typing import Any

from ...module_utils._contract.codec import Record
from ...module_utils._contract.enrolment import StoreAccess
from ...module_utils._contract.order import Action, Options, Order, PackageSource
from .._fleet.windows import Window
from .._waiting import Tell, tell_nobody
from . import pulling
from .fetching import Downloads, Fetcher
from .models import Models, read_models
from .package_source import is_at_hand, pin_source
from .sources import Pins, Recall, Sources
from .values import Mistakes
from .variables import MODULE_OPTIONS, SPECS, read_variables

_TASK_FILES = {"rollout_before_tasks", "rollout_after_tasks", "rollout_jetpack_tasks"}
_NOTHING_TO_ASK = (
    "trt_engines_probation only lets time pass, since nothing tells how the application is. "
    "Set trt_engines_restart_services or trt_engines_health_command"
)


class Declaration(Record):
    order: Order
    pins: Pins
    has_models: bool
    # The variables that the controller acts on itself. The device's are in the order.
    trt_engines_root: str
    trt_engines_reconnect_timeout: int
    jetson_base_gpu_users: list[str]
    jetson_base_journal_max_mib: int
    jetson_base_swap_mib: int
    jetson_base_swap_file: str
    jetson_power_lock_clocks: bool | str
    jetson_power_allow_reboot: bool
    jetson_power_reboot_timeout: int
    tensorrt_hold: bool
    tensorrt_apt_lock_timeout: int
    tensorrt_allow_no_way_back: bool
    rollout_canaries: list[str]
    jetson_power_mode: list[str] = field(default_factory=list)
    tensorrt_version: str = ""
    tensorrt_source: PackageSource | None = None
    rollout_jetpack_tasks: str | None = None
    rollout_jetpack_l4t: str | None = None
    rollout_before_tasks: str | None = None
    rollout_after_tasks: str | None = None
    rollout_stop_after: str | None = None
    rollout_group_by: str | None = None
    rollout_max_per_group: int | None = None
    rollout_window: Window | None = None
    edgefleet_pull: StoreAccess | None = None
    edgefleet_store: str | None = None
    edgefleet_signing_key: str | None = None
    edgefleet_public_keys: list[str] = field(default_factory=list)
    trt_engines_rollback_to: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    is_whole: bool = True  # False if a model is left out, since its files were not fetched

    @property
    def base(self) -> dict[str, Any]:
        """The options of the jetson_base module."""
        return {name.removeprefix("jetson_base_"): getattr(self, name) for name in SPECS["jetson_base"]}

    def with_order(self, **changes: Any) -> Declaration:
        return self.replace(order=self.order.replace(**changes))


def _fields_from(variables: Mapping[str, Any], record: Any, stand_for: Mapping[str, str]) -> dict[str, Any]:
    """Values for the fields of ``record``. Each is the variable that ``stand_for`` names, or that of the same name."""
    fields = {}
    for record_field in dataclasses.fields(record):
        variable = stand_for.get(record_field.name, record_field.name)
        if variable in variables:
            fields[record_field.name] = variables[variable]
    return fields


def _order(variables: Mapping[str, Any], models: Models) -> Order:
    options = Options(**_fields_from(variables, Options, MODULE_OPTIONS))
    options = options.replace(lock_clocks=variables["jetson_power_lock_clocks"] == "build")
    is_partial = bool(variables["trt_engines_only"]) or not (models.present or models.absent)
    action = Action.STAGE if variables["trt_engines_stage"] else Action.BUILD
    return Order(options, models.present, models.absent, is_partial, action)


def read_declaration(
    given: Mapping[str, Any],
    *,
    with_models: bool = True,
    with_source: bool = False,
    tries_source: bool = False,
    downloads: Downloads = Downloads.IF_NEEDED,
    recall: Recall = lambda digest: None,
    tell: Tell = tell_nobody,
) -> Declaration:
    """tensorrt_source may be gigabytes, so only a run that can use it asks for it, by ``with_source``.

    With ``tries_source``, it is checked if its files are there.
    """
    mistakes = Mistakes()
    variables = read_variables(given, mistakes)
    sources = Sources(Pins(), variables.get("trt_engines_project_dir"), tell=tell)
    fetcher = Fetcher(sources, downloads, recall)
    for name in variables.keys() & _TASK_FILES:
        with mistakes.at(name):
            variables[name] = str(sources.locate(variables[name]))
    pulling.resolve_files(variables, sources, mistakes)
    source = variables.pop("tensorrt_source", None)
    with mistakes.at("tensorrt_source"):
        is_read = with_source or (tries_source and is_at_hand(source, sources))
        variables["tensorrt_source"] = pin_source(source, sources) if is_read else None
    models = Models(present=[], absent=[], warnings=[])
    with mistakes.at():
        if with_models:
            models = read_models(variables, fetcher, mistakes)
    if "rollout_max_per_group" in variables and "rollout_group_by" not in variables:
        mistakes.add(
            "rollout_max_per_group", "needs rollout_group_by, the name of the variable that tells a host's group."
        )
    mistakes.raise_any()

    order = _order(variables, models)
    warnings = list(models.warnings)
    if order.options.probation and not (order.options.health_command or order.options.units):
        warnings.append(_NOTHING_TO_ASK)
    return Declaration(
        order,
        sources.pins,
        has_models=bool(variables["trt_engines_models"]),
        warnings=warnings,
        is_whole=fetcher.is_whole,
        **_fields_from(variables, Declaration, {}),
    )
