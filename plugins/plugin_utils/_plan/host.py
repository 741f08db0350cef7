# GNU General Public License v3.0+ (see COPYING)
"""From a host's declaration and its survey: what there is to do, or what stands in the way. Pure."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import field

from ...module_utils._board.modes import choose_mode
from ...module_utils._builders.choice import builder_of
from ...module_utils._contract.codec import Record, Word, digest_value, encode
from ...module_utils._contract.order import Order, Action
from ...module_utils._contract.report import BoardFacts, EngineAction, Installation, Report
from ...module_utils._engines.key import declared_parts
from ...module_utils._errors import Cause, FleetError, not_staged
from ...module_utils._system.dpkg import upstream_version
from ...module_utils._tensorrt.installation import comes_from_apt, not_installed, version_tuple
from ...module_utils._tensorrt.support import objection, require_supported
from ...module_utils._tensorrt.versions import VersionSpec
from .._declaration.host import Declaration
from .._declaration.values import Mistakes
from .jetpack import jetpack_work
from .records import INSTALLING, Operation


class Step(Word):
    JETPACK = "jetpack"  # the rest is planned after it
    BASE = "base"
    PACKAGES = "packages"
    POWER = "power"
    JOB = "job"


class HostPlan(Record):
    reasons: list[str]
    steps: list[Step] = field(default_factory=list)
    builds: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    failure: FleetError | None = None
    failed_before: bool = False
    needs_staging: bool = False  # of an upgrade's packages
    installs: bool = False
    installation: Installation | None = None  # the TensorRT that will build, if there is a job and that is known


def device_class(declaration: Declaration, survey: Report) -> str:
    """Hosts of one class build the same on the same, so that one can be the canary of the rest."""
    models = {
        model.name: [declared_parts(model), encode(model.fallbacks), model.device_plugins]
        for model in declaration.job.models
    }
    l4t = declaration.rollout_jetpack_tasks and survey.board.l4t
    return digest_value([survey.board.module, l4t, survey.tensorrt and survey.tensorrt.version, models])


def _installation_work(operation: Operation, declaration: Declaration, survey: Report) -> list[str]:
    """Why this operation will install another TensorRT, if it will."""
    found, spec = survey.tensorrt, VersionSpec(declaration.tensorrt_version)
    if operation not in INSTALLING or (found and spec.matches(found.version)):
        return []
    if not comes_from_apt(declaration.job.options, survey.board.is_jetson):
        raise FleetError(
            "Only the TensorRT in a Jetson's own packages can be installed or upgraded. "
            "Change this one yourself, then run rebuild_engines.",
            Cause.TENSORRT_VERSION,
        )
    require_supported(spec.prefix, survey.board.l4t)
    if found and found.foreign_library:  # no package would change what loads
        spec.require(found)
    removals = [f"expect apt to remove {', '.join(survey.removals)}"] * bool(survey.removals)
    if operation == Operation.PROVISION and not (found and survey.release):
        return [f"TensorRT {spec.text}".strip() + " is not installed", *removals * bool(found)]
    # Otherwise the version check names the right playbook.
    return (
        [f"TensorRT is {found.version}, not {spec.text}", *removals] if operation == Operation.UPGRADE and found else []
    )


def _tensorrt_warnings(survey: Report) -> list[str]:
    found, board = survey.tensorrt, survey.board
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
    return reasons + clock_work(declaration, board), changes_gpu


def clock_work(declaration: Declaration, board: BoardFacts) -> list[str]:
    if declaration.jetson_power_lock_clocks is not True:
        return ["the clocks are locked at boot, and should not be"] * board.clocks_locked_at_boot
    if board.is_jetson and not (board.clocks_locked and board.clocks_locked_at_boot):
        return ["the clocks are not locked" + (" at boot" if board.clocks_locked else "")]
    return ["the unit that locks the clocks at boot is outdated"] * board.clocks_unit_is_outdated


def require_dla(job: Order, board: BoardFacts) -> None:
    mistakes, cores = Mistakes(), board.dla_cores if board.is_jetson else 0
    for model in job.models:
        for core in {settings.dla_core for settings in (model.settings, *model.fallbacks)}:
            if cores is not None and core is not None and core >= cores:
                mistakes.add(
                    model.name,
                    f"dla_core is {core}, but {board.module or 'this host'} has {cores or 'no'} DLA cores. "
                    "Set dla_core: false for such boards, in trt_engines_overrides_SUFFIX.",
                )
    mistakes.raise_any()


def require_buildable(job: Order, installation: Installation, stale: Collection[str]) -> list[str]:
    """Returns warnings for the hints that this TensorRT lacks, of the models that are ``stale``."""
    builder, mistakes, warnings = builder_of(installation), Mistakes(), []
    if job.options.verify and job.models and not builder.has_gpu:
        raise FleetError(
            "There is no GPU here to run an engine on, and none goes live unproven. "
            "To build all the same, set trt_engines_verify: false.",
            Cause.GPU_UNAVAILABLE,
        )
    for model in job.models:
        for settings in (model.settings, *model.fallbacks):
            with mistakes.at(model.name):
                _, lacking = builder.describe(model, settings)
                warnings += [
                    f"{model.name}: {each}" for each in lacking if settings is model.settings and model.name in stale
                ]
        if job.options.verify and not builder.runs_inferences and (model.check.compare or model.check.max_latency_ms):
            told = f"the {installation.builder} builder loads an engine but runs no check"
            mistakes.add(model.name, f"{told}. Set check: false for this host.")
    if mistakes.found:
        raise FleetError("\n".join(dict.fromkeys(mistakes.found)), Cause.BAD_OPTION)
    return warnings


def _installation(declaration: Declaration, survey: Report) -> Installation | None:
    """The TensorRT that is to build, held against tensorrt_version."""
    job, found = declaration.job, survey.tensorrt
    if job.action == Action.ROLLBACK or not (job.models or declaration.tensorrt_version):
        return None
    if not found:
        raise not_installed(job.options, survey.board.is_jetson)
    found = found.replace(version=upstream_version(job.upgrade.version)) if job.upgrade else found
    VersionSpec(declaration.tensorrt_version).require(found)
    return found


def _obstacle(operation: Operation, survey: Report, plan: HostPlan, *, installing: bool) -> FleetError | None:
    rejected = [each.message for each in survey.rejected if each.tensorrt and operation != Operation.ROLLBACK]
    uses_builder = installing or any(each.uses_builder for each in survey.actions.values())
    unproven = sorted({*plan.builds, *(name for name, each in survey.actions.items() if each.uses_builder)})
    found = [
        *survey.blockers,
        not_staged(unproven) if operation == Operation.ACTIVATE and unproven else None,
        *(FleetError(message, Cause.REJECTED) for message in rejected),
        survey.quarantine if uses_builder else None,
        survey.busy if plan.steps else None,
        survey.last_failure if operation == Operation.AUDIT and plan.failed_before else None,
        survey.standing_failure
        if operation not in (Operation.ENGINES, Operation.ROLLBACK) and not plan.steps
        else None,
    ]
    return next(filter(None, found), None)


def plan_host(operation: Operation, declaration: Declaration, survey: Report) -> HostPlan:
    job, plan = declaration.job, HostPlan(survey.reasons, warnings=[*declaration.warnings, *_tensorrt_warnings(survey)])
    sets_power = survey.board.is_jetson and operation not in (Operation.ROLLBACK, Operation.ENGINES)
    try:
        if operation == Operation.JETPACK and (reasons := jetpack_work(declaration, survey)):
            require_dla(job, survey.board)
            plan = plan.replace(reasons=reasons, steps=[Step.JETPACK], builds=[model.name for model in job.models])
            return plan.replace(failure=_obstacle(operation, survey, plan, installing=True))
        installing = _installation_work(operation, declaration, survey)
        power, changes_gpu = _power_work(declaration, survey.board) if sets_power else ([], False)
        builds = [name for name, work in survey.actions.items() if work.action == EngineAction.BUILD]
        builds = [model.name for model in job.models] if installing or changes_gpu else builds
        upgrades = bool(job.upgrade or (installing and operation == Operation.UPGRADE))
        needs = {
            Step.BASE: survey.base_changes,
            Step.PACKAGES: operation == Operation.PROVISION and (installing or survey.package_changes),
            Step.POWER: power,
            Step.JOB: survey.work or builds or upgrades,
        }
        plan = HostPlan(
            reasons=[*survey.base_changes, *installing, *survey.package_changes, *power, *survey.reasons],
            steps=[step for step, needed in needs.items() if needed and operation != Operation.AUDIT],
            builds=builds,
            warnings=plan.warnings,
            failed_before=bool(builds and survey.last_failure and survey.last_failure.cause != Cause.BUSY),
            needs_staging=upgrades and not job.upgrade,
            installs=bool(installing),
        )
        require_dla(job, survey.board)
        if found := None if installing and not job.upgrade else _installation(declaration, survey):
            # A job holds every model, so with a job they must all be ones that this TensorRT can build.
            models = [each for each in job.models if Step.JOB in plan.steps or each.name in survey.actions]
            warnings = require_buildable(job.replace(models=models), found, survey.actions)
            plan = plan.replace(
                warnings=[*plan.warnings, *warnings], installation=found if Step.JOB in plan.steps else None
            )
    except FleetError as error:
        return plan.replace(failure=error)
    return plan.replace(failure=_obstacle(operation, survey, plan, installing=bool(installing or upgrades)))
