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
from .._fleet.hosts import INSTALLING, NO_FAULT, HostPlan, Operation, is_below

_FIRST_CAPABILITY = {"bf16": (8, 0), "fp8": (8, 9), "fp4": (10, 0)}


def _jetpack_work(declaration: Declaration, report: Report) -> list[str]:
    now, wanted = report.board.l4t, declaration.rollout_jetpack_l4t or ""
    if not is_below(report, wanted):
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
    found, spec = report.tensorrt, VersionSpec(declaration.tensorrt_version)
    if operation not in INSTALLING or (found and spec.matches(found.version)):
        return []
    if not comes_from_apt(declaration.order.options, report.board.is_jetson):
        raise FleetError(
            "Only the TensorRT in a Jetson's own packages can be installed or upgraded. "
            "Change this one yourself, then run rebuild_engines.",
            Cause.TENSORRT_VERSION,
        )
    require_supported(spec.prefix, report.board.l4t)
    if found and found.foreign_library:  # no package would change what loads
        spec.require(found)
    removals = [f"expect apt to remove {', '.join(report.removals)}"] * bool(report.removals)
    if operation == Operation.PROVISION and not (found and report.release):
        return [f"TensorRT {spec.text}".strip() + " is not installed", *removals * bool(found)]
    # Otherwise the version check names the right playbook.
    return (
        [f"TensorRT is {found.version}, not {spec.text}", *removals] if operation == Operation.UPGRADE and found else []
    )


def _tensorrt_warnings(report: Report) -> list[str]:
    found, board = report.tensorrt, report.board
    if not (found and found.packaged):
        return []
    why = objection(version_tuple(found.version), board.l4t) if board.is_jetson else None
    return [*found.warnings, *filter(None, [why])]


def _power_work(declaration: Declaration, board: BoardFacts) -> tuple[list[str], bool]:
    """The reasons, and whether the change of mode will change the GPU, and so every engine's key."""
    reasons, changes_gpu, now = [], False, board.power_mode
    if declaration.jetson_power_mode:
        wanted = choose_mode(board.power_modes, declaration.jetson_power_mode)
        if not now or now.id != wanted.id:
            changes_gpu = any(
                now and now.id == each.id and each.gpu_mask != wanted.gpu_mask for each in board.power_modes
            )
            consequence = ", which has another GPU mask: expect a reboot and new engines" if changes_gpu else ""
            reasons.append(f"the power mode is {now.name if now else 'not set'}, not {wanted.name}{consequence}")
    return reasons + _clock_work(declaration, board), changes_gpu


def _clock_work(declaration: Declaration, board: BoardFacts) -> list[str]:
    if declaration.jetson_power_lock_clocks is not True:
        return ["the clocks are locked at boot, and should not be"] * board.clocks_locked_at_boot
    if board.is_jetson and not (board.clocks_locked and board.clocks_locked_at_boot):
        return ["the clocks are not locked" + (" at boot" if board.clocks_locked else "")]
    return ["the unit that locks the clocks at boot is outdated"] * board.clocks_unit_is_outdated


def require_dla(order: Order, board: BoardFacts) -> None:
    mistakes, cores = Mistakes(), board.dla_cores if board.is_jetson else 0
    for model in order.models:
        for core in {settings.dla_core for settings in (model.settings, *model.fallbacks)}:
            if cores is not None and core is not None and core >= cores:
                mistakes.add(
                    model.name,
                    f"dla_core is {core}, but {board.module or 'this host'} has {cores or 'no'} DLA cores. "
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
    builder, mistakes, warnings = builder_of(installation), Mistakes(), []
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
                warnings += [
                    f"{model.name}: {each}" for each in lacking if settings is model.settings and model.name in stale
                ]
        for mismatch in _wrong_types(model, installation):
            mistakes.add(model.name, mismatch)
        if order.options.verify and not builder.runs_inferences and (model.check.compare or model.check.max_latency_ms):
            told = f"the {installation.builder} builder loads an engine but runs no check"
            mistakes.add(model.name, f"{told}. Set check: false for this host.")
    if mistakes.found:
        raise FleetError("\n".join(dict.fromkeys(mistakes.found)), Cause.BAD_OPTION)
    return warnings


def require_all_declared(order: Order, report: Report) -> None:
    """For an upgrade."""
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
    """The TensorRT that is to build, held against tensorrt_version. None if none is needed, or it is not chosen yet."""
    order, found = declaration.order, report.tensorrt
    if order.action == Action.ROLLBACK or not (order.models or declaration.tensorrt_version):
        return None
    if found and order.upgrade:
        found = found.replace(version=upstream_version(order.upgrade.version))
    elif is_installing and order.install:
        found = Installation(DEFAULT_BUILDER, order.install.version, [DEFAULT_BUILDER], packaged=True)
    elif is_installing:
        return None
    if not found:
        raise not_installed(order.options, report.board.is_jetson)
    VersionSpec(declaration.tensorrt_version).require(found)
    return found


def _obstacle(operation: Operation, report: Report, plan: HostPlan, *, is_installing: bool) -> FleetError | None:
    unproven = sorted({*plan.builds, *(name for name, work in report.actions.items() if work.uses_builder)})
    if report.blockers:
        return report.blockers[0]
    if report.unresolved_failure:
        return report.unresolved_failure
    if operation == Operation.ACTIVATE and unproven:
        return not_staged(unproven)
    if report.quarantine and (is_installing or any(work.uses_builder for work in report.actions.values())):
        return report.quarantine
    if report.busy and plan.has_work:
        return report.busy
    has_failed = report.last_failure and report.last_failure.cause not in NO_FAULT
    return report.last_failure if operation == Operation.AUDIT and plan.builds and has_failed else None


class Planned(NamedTuple):
    plan: HostPlan
    installation: Installation | None = None  # the TensorRT that will build, if there is work and that is known


def _work(operation: Operation, declaration: Declaration, report: Report, installing: list[str]) -> HostPlan:
    order = declaration.order
    sets_power = report.board.is_jetson and operation != Operation.ENGINES
    power, changes_gpu = _power_work(declaration, report.board) if sets_power else ([], False)
    if operation == Operation.ROLLBACK:  # it leaves the clocks alone
        power = [reason for reason in power if reason not in _clock_work(declaration, report.board)]
    if installing or changes_gpu:
        builds = [model.name for model in order.models]
    else:
        builds = [name for name, work in report.actions.items() if work.action == EngineAction.BUILD]
    setting_up = [*report.base_changes, *installing, *report.package_changes, *power]
    maintenance = [*report.base_changes, *report.package_changes, *report.maintenance]
    uses_builder = any(work.uses_builder for work in report.actions.values())
    changes_mode = any(reason not in _clock_work(declaration, report.board) for reason in power)
    changes_packages = bool(installing or order.upgrade or report.package_changes)
    return HostPlan(
        reasons=[*setting_up, *report.reasons],
        has_work=bool(setting_up or report.work or builds or order.upgrade or order.jetpack),
        has_maintenance=bool(maintenance or (sets_power and _clock_work(declaration, report.board))),
        needs_window=changes_mode or changes_packages or (uses_builder and bool(order.options.stop_services)),
        builds=builds,
        needs_packages=bool(installing) and not (order.upgrade or order.install),
        upgrades=operation == Operation.UPGRADE and bool(installing),
        upgrade=order.upgrade,
    )


def _without_what_tasks_may_bring(declaration: Declaration, report: Report) -> Report:
    """The worker looks again, after them."""
    if not declaration.rollout_before_tasks:
        return report
    return report.replace(blockers=[blocker for blocker in report.blockers if blocker.cause != Cause.HEALTH_COMMAND])


def plan_host(operation: Operation, declaration: Declaration, report: Report) -> Planned:
    report = _without_what_tasks_may_bring(declaration, report)
    order, warnings = declaration.order, [*declaration.warnings, *_tensorrt_warnings(report)]
    plan = HostPlan(report.reasons, has_work=bool(report.work))
    try:
        if operation == Operation.JETPACK and (reasons := _jetpack_work(declaration, report)):
            _require_hardware(order, report)
            stock = stock_of(declaration.rollout_jetpack_l4t)
            if stock and report.tensorrt and report.tensorrt.packaged:
                require_buildable(order, Installation(DEFAULT_BUILDER, stock[0], []), stale=())
            builds = [model.name for model in order.models]
            plan = HostPlan(reasons, has_work=True, builds=builds, warnings=warnings, needs_jetpack=True, upgrades=True)
            plan = plan.replace(needs_window=True)
            return Planned(plan.replace(failure=_obstacle(operation, report, plan, is_installing=True)))
        installing = _installation_work(operation, declaration, report)
        plan = _work(operation, declaration, report, installing)
        _require_hardware(order, report)
        installation = building_installation(declaration, report, is_installing=bool(installing))
        if installation and plan.has_work:  # an order holds every model, so this TensorRT must be able to build all
            warnings += require_buildable(order, installation, report.actions)
    except FleetError as error:
        return Planned(plan.replace(failure=error, warnings=warnings))
    failure = _obstacle(operation, report, plan, is_installing=bool(installing))
    return Planned(plan.replace(failure=failure, warnings=warnings), installation if plan.has_work else None)
