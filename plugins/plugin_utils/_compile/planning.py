# GNU General Public License v3.0+ (see COPYING)
"""From a host's declaration and its report: what there is to do, or what stands in the way. Pure."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...module_utils._board.modes import choose_mode
from ...module_utils._builders.choice import DEFAULT_BUILDER, builder_of
from ...module_utils._builders.inferences import engine_tensors
from ...module_utils._contract.order import Action, Model, Order
from ...module_utils._contract.report import BoardFacts, EngineAction, Installation, Report
from ...module_utils._errors import Cause, FleetError, not_staged
from ...module_utils._proof.tensors import CODES
from ...module_utils._system.dpkg import upstream_version
from ...module_utils._tensorrt.installation import comes_from_apt, not_installed, version_tuple
from ...module_utils._tensorrt.support import objection, require_supported, stock_of
from ...module_utils._tensorrt.versions import VersionSpec
from .._declaration.host import Declaration
from .._declaration.values import Mistakes
from .._fleet.hosts import INSTALLING, NO_FAULT, HostPlan, Operation, is_below_l4t

_FIRST_CAPABILITY = {"bf16": (8, 0), "fp8": (8, 9), "fp4": (10, 0)}


def _jetpack_work(declaration: Declaration, report: Report) -> list[str]:
    now = report.board.l4t
    wanted = declaration.rollout_jetpack_l4t or ""
    if not is_below_l4t(report, wanted):
        return ["an upgrade of JetPack must be finished"] if report.jetpack_unfinished else []
    # Found out afterwards, this would leave a device whose engines do not load.
    stock = stock_of(wanted)
    changes_tensorrt = stock and stock != stock_of(now) and report.tensorrt and report.tensorrt.packaged
    if changes_tensorrt and not VersionSpec(declaration.tensorrt_version).matches(stock[0]):
        raise FleetError(
            f"L4T {wanted} brings TensorRT {stock[0]}, but tensorrt_version is {declaration.tensorrt_version}. "
            "Correct that, or unset it for this run.",
            Cause.TENSORRT_VERSION,
        )
    return [f"L4T is {now}, not {wanted}"]


def _installation_work(operation: Operation, declaration: Declaration, report: Report) -> list[str]:
    """Why this operation will install another TensorRT, if it will."""
    tensorrt = report.tensorrt
    spec = VersionSpec(declaration.tensorrt_version)
    if operation not in INSTALLING or (tensorrt and spec.matches(tensorrt.version)):
        return []
    if not comes_from_apt(declaration.order.options, report.board.is_jetson):
        raise FleetError(
            "Only the TensorRT in a Jetson's own packages can be installed or upgraded. "
            "Change this one yourself, then run rebuild_engines.",
            Cause.TENSORRT_VERSION,
        )
    require_supported(spec.prefix, report.board.l4t)
    if tensorrt and tensorrt.foreign_library:  # no package would change what loads
        spec.require(tensorrt)
    if operation == Operation.PROVISION and not (tensorrt and report.release):
        wanted = f"TensorRT {spec.text}".strip()
        reasons = [f"{wanted} is not installed"]
    elif operation == Operation.UPGRADE and tensorrt:
        reasons = [f"TensorRT is {tensorrt.version}, not {spec.text}"]
    else:
        return []  # the version check names the right playbook
    if tensorrt and report.removals:
        reasons.append(f"expect apt to remove {', '.join(report.removals)}")
    return reasons


def _tensorrt_warnings(report: Report) -> list[str]:
    tensorrt = report.tensorrt
    if not (tensorrt and tensorrt.packaged):
        return []
    warnings = list(tensorrt.warnings)
    if report.board.is_jetson and (why := objection(version_tuple(tensorrt.version), report.board.l4t)):
        warnings.append(why)
    return warnings


class _ModeWork(NamedTuple):
    reasons: list[str]
    changes_gpu: bool = False  # which changes every engine's key


def _mode_work(declaration: Declaration, board: BoardFacts) -> _ModeWork:
    if not declaration.jetson_power_mode:
        return _ModeWork([])
    now = board.power_mode
    wanted = choose_mode(board.power_modes, declaration.jetson_power_mode)
    if not now:
        return _ModeWork([f"the power mode is not set, not {wanted.name}"])
    if now.id == wanted.id:
        return _ModeWork([])
    reason = f"the power mode is {now.name}, not {wanted.name}"
    if any(mode.id == now.id and mode.gpu_mask != wanted.gpu_mask for mode in board.power_modes):
        return _ModeWork([f"{reason}, which has another GPU mask: expect a reboot and new engines"], changes_gpu=True)
    return _ModeWork([reason])


def _clock_work(declaration: Declaration, board: BoardFacts) -> list[str]:
    if declaration.jetson_power_lock_clocks is not True:
        return ["the clocks are locked at boot, and should not be"] if board.clocks_locked_at_boot else []
    if board.is_jetson and not board.clocks_locked:
        return ["the clocks are not locked"]
    if board.is_jetson and not board.clocks_locked_at_boot:
        return ["the clocks are not locked at boot"]
    if board.clocks_unit_is_outdated:
        return ["the unit that locks the clocks at boot is outdated"]
    return []


def require_dla(order: Order, board: BoardFacts) -> None:
    mistakes = Mistakes()
    cores = board.dla_cores if board.is_jetson else 0
    module = board.module or "this host"
    for model in order.models:
        for core in {settings.dla_core for settings in (model.settings, *model.fallbacks)}:
            if cores is not None and core is not None and core >= cores:
                count = cores or "no"
                mistakes.add(
                    model.name,
                    f"dla_core is {core}, but {module} has {count} DLA cores. "
                    "Set dla_core: false for such boards, in trt_engines_overrides_SUFFIX.",
                )
    mistakes.raise_any()


def require_gpu_types(order: Order, capability: str | None) -> None:
    mistakes = Mistakes()
    for model in order.models:
        for kind in model.rare_types:
            if capability and version_tuple(capability) < _FIRST_CAPABILITY[kind]:
                mistakes.add(
                    model.name,
                    f"its ONNX has {kind.upper()}, which this GPU lacks (compute capability {capability}). "
                    "Give such boards a model in FP16 or INT8, in trt_engines_overrides_SUFFIX.",
                )
    if mistakes.found:
        raise FleetError("\n".join(mistakes.found), Cause.UNSUPPORTED_GPU)


def _require_hardware(order: Order, report: Report) -> None:
    require_dla(order, report.board)
    # TensorRT-RTX builds for other GPUs too.
    own_gpu = report.tensorrt.gpu if report.tensorrt and report.tensorrt.builder == DEFAULT_BUILDER else None
    require_gpu_types(order, report.board.compute_capability or own_gpu)


def _wrong_types(model: Model, installation: Installation) -> Iterator[str]:
    """TensorRT 8 narrows int64, so an upgrade may change what a config must say."""
    sides = engine_tensors(model, model.settings, installation.tool_version)
    actual = {tensor.name: tensor.type for side in sides.values() for tensor in side if tensor.type in CODES}
    for companion in model.companions:
        for name, expected in companion.expected_types.items():
            if actual.get(name, expected) != expected:
                yield (
                    f"files: {companion.name}: data_type of {name} is TYPE_{expected.upper()}, but with TensorRT "
                    f"{installation.version} the engine has TYPE_{actual[name].upper()}. Correct it, and the client."
                )


def require_buildable(order: Order, installation: Installation, stale: Collection[str]) -> list[str]:
    """Returns warnings for the hints that this TensorRT lacks, of the models that are ``stale``."""
    builder = builder_of(installation)
    mistakes = Mistakes()
    warnings = []
    if order.options.verify and order.models and not builder.has_gpu:
        raise FleetError(
            "There is no GPU here to run an engine on, and none goes live unproven. "
            "To build all the same, set trt_engines_verify: false.",
            Cause.GPU_UNAVAILABLE,
        )
    for model in order.models:
        for settings in (model.settings, *model.fallbacks):
            with mistakes.at(model.name):
                _, lacking = builder.describe(model, settings)
                if settings is model.settings and model.name in stale:
                    warnings += [f"{model.name}: {hint}" for hint in lacking]
        for mismatch in _wrong_types(model, installation):
            mistakes.add(model.name, mismatch)
        if order.options.verify and not builder.runs_inferences and (model.check.compare or model.check.max_latency_ms):
            reason = f"the {installation.builder} builder loads an engine but runs no check"
            mistakes.add(model.name, f"{reason}. Set check: false for this host.")
    if mistakes.found:
        raise FleetError("\n".join(dict.fromkeys(mistakes.found)), Cause.BAD_OPTION)
    return warnings


def require_all_declared(order: Order, report: Report) -> None:
    """An upgrade of TensorRT needs every live model to be declared."""
    named = {*(model.name for model in order.models), *order.absent}
    if undeclared := sorted(report.engines.keys() - named):
        raise FleetError(
            f"{', '.join(undeclared)} is live but not declared, so it cannot be checked against the new TensorRT. "
            "Declare it, or give it state: absent.",
            Cause.UNDECLARED,
        )


def building_installation(
    declaration: Declaration, report: Report, *, is_installing: bool = False
) -> Installation | None:
    """The TensorRT that is to build, checked against tensorrt_version. None if it is not needed or not yet chosen."""
    order = declaration.order
    tensorrt = report.tensorrt
    if order.action == Action.ROLLBACK or not (order.models or declaration.tensorrt_version):
        return None
    if tensorrt and order.upgrade:
        tensorrt = tensorrt.replace(version=upstream_version(order.upgrade.version))
    elif is_installing and order.install:
        tensorrt = Installation(DEFAULT_BUILDER, order.install.version, [DEFAULT_BUILDER], packaged=True)
    elif is_installing:
        return None
    if not tensorrt:
        raise not_installed(order.options, report.board.is_jetson)
    VersionSpec(declaration.tensorrt_version).require(tensorrt)
    return tensorrt


def _needing_the_builder(report: Report) -> set[str]:
    return {name for name, work in report.actions.items() if work.uses_builder}


def unproven_models(plan: HostPlan, report: Report) -> set[str]:
    """The names of the models whose engines are still to be built, or to be checked."""
    return {*plan.builds, *_needing_the_builder(report)}


def _obstacle(operation: Operation, report: Report, plan: HostPlan, *, is_installing: bool) -> FleetError | None:
    unproven = sorted(unproven_models(plan, report))
    if report.blockers:
        return report.blockers[0]
    if report.unresolved_failure:
        return report.unresolved_failure
    if operation == Operation.ACTIVATE and unproven:
        return not_staged(unproven)
    if report.quarantine and (is_installing or _needing_the_builder(report)):
        return report.quarantine
    if report.busy and plan.has_work:
        return report.busy
    has_failed = report.last_failure and report.last_failure.cause not in NO_FAULT
    if operation == Operation.AUDIT and plan.builds and has_failed:
        return report.last_failure
    return None


class Planned(NamedTuple):
    plan: HostPlan
    installation: Installation | None = None  # the TensorRT that will build, if there is work and that is known


def _work(operation: Operation, declaration: Declaration, report: Report, installing: list[str]) -> HostPlan:
    order = declaration.order
    sets_power = report.board.is_jetson and operation != Operation.ENGINES
    mode = _mode_work(declaration, report.board) if sets_power else _ModeWork([])
    clocks = _clock_work(declaration, report.board) if sets_power else []
    if installing or mode.changes_gpu:
        builds = [model.name for model in order.models]
    else:
        builds = [name for name, work in report.actions.items() if work.action == EngineAction.BUILD]
    setting_up = [*report.base_changes, *installing, *report.package_changes, *mode.reasons]
    if operation != Operation.ROLLBACK:  # a rollback leaves the clocks alone
        setting_up += clocks
    maintenance = [*report.base_changes, *report.package_changes, *report.maintenance, *clocks]
    changes_packages = installing or order.upgrade or report.package_changes
    stops_services = _needing_the_builder(report) and order.options.stop_services
    return HostPlan(
        reasons=[*setting_up, *report.reasons],
        has_work=bool(setting_up or report.work or builds or order.upgrade or order.jetpack),
        has_maintenance=bool(maintenance),
        needs_window=bool(mode.reasons or changes_packages or stops_services),
        builds=builds,
        needs_packages=bool(installing) and not (order.upgrade or order.install),
        upgrades=operation == Operation.UPGRADE and bool(installing),
        upgrade=order.upgrade,
    )


def _without_what_tasks_may_bring(declaration: Declaration, report: Report) -> Report:
    """rollout_before_tasks may install the health command. The worker looks for it again after them."""
    if not declaration.rollout_before_tasks:
        return report
    return report.replace(blockers=[blocker for blocker in report.blockers if blocker.cause != Cause.HEALTH_COMMAND])


def _jetpack_plan(declaration: Declaration, report: Report, reasons: list[str], warnings: list[str]) -> HostPlan:
    order = declaration.order
    _require_hardware(order, report)
    stock = stock_of(declaration.rollout_jetpack_l4t)
    if stock and report.tensorrt and report.tensorrt.packaged:
        require_buildable(order, Installation(DEFAULT_BUILDER, stock[0], []), stale=())
    plan = HostPlan(
        reasons,
        has_work=True,
        builds=[model.name for model in order.models],
        warnings=warnings,
        needs_jetpack=True,
        needs_window=True,
        upgrades=True,
    )
    return plan.replace(failure=_obstacle(Operation.JETPACK, report, plan, is_installing=True))


def plan_host(operation: Operation, declaration: Declaration, report: Report) -> Planned:
    report = _without_what_tasks_may_bring(declaration, report)
    order = declaration.order
    warnings = [*declaration.warnings, *_tensorrt_warnings(report)]
    plan = HostPlan(report.reasons, has_work=bool(report.work))
    try:
        if operation == Operation.JETPACK and (reasons := _jetpack_work(declaration, report)):
            return Planned(_jetpack_plan(declaration, report, reasons, warnings))
        installing = _installation_work(operation, declaration, report)
        plan = _work(operation, declaration, report, installing)
        _require_hardware(order, report)
        installation = building_installation(declaration, report, is_installing=bool(installing))
        if installation and plan.has_work:  # an order has every model, so this TensorRT must be able to build all
            warnings += require_buildable(order, installation, report.actions)
    except FleetError as error:
        return Planned(plan.replace(failure=error, warnings=warnings))
    failure = _obstacle(operation, report, plan, is_installing=bool(installing))
    return Planned(plan.replace(failure=failure, warnings=warnings), installation if plan.has_work else None)
