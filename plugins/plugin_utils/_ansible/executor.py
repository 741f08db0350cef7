# GNU General Public License v3.0+ (see COPYING)
"""Survey one host, and carry out its plan. Nothing here reads a variable, or a file that is not pinned."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from ...module_utils._contract.codec import Record
from ...module_utils._contract.order import Model, PackageUpgrade
from ...module_utils._contract.report import Report
from ...module_utils._errors import Cause, FleetError
from ...module_utils._module import BUILDER_OPTIONS
from .._declaration.host import Declaration
from .._declaration.preparation import Shipment, prepare
from .._declaration.sources import Sources
from .._plan.host import HostPlan, Step, plan_host
from .._plan.jetpack import require_reached
from .._plan.records import INSTALLING, Operation
from .._delivery.link import Link, T
from .._delivery.power import reboot, set_power_mode
from .._delivery.store import RemoteStore, Slot


class Turn(Record):
    """A host's plan, with what it was made from and what it ships."""

    operation: Operation
    declaration: Declaration
    survey: Report
    plan: HostPlan
    shipment: Shipment

    def bytes_to_send(self) -> int:
        source, files = self.declaration.tensorrt_source, self.shipment.files
        if self.plan.installs and source and source.sha256 and not source.url:
            files = {**files, source.sha256: Sources(self.declaration.pins).path(source.sha256)}
        return sum(max(0, path.stat().st_size - self.survey.files.get(digest, 0)) for digest, path in files.items())

    def downloads(self) -> list[Model]:
        return [model for model in self.shipment.job.models if model.url and model.name in self.plan.builds]

    def unblocked(self) -> Turn:
        if self.plan.failure:
            raise self.plan.failure
        return self


def plan_turn(operation: Operation, declaration: Declaration, survey: Report) -> Turn:
    plan, shipment = plan_host(operation, declaration, survey), Shipment(declaration.job)
    rejected = [name for each in survey.rejected for name in each.engines]
    try:
        shipment = (
            prepare(declaration, plan.installation, rejected) if plan.installation and not plan.failure else shipment
        )
    except FleetError as error:
        plan = plan.replace(failure=error)
    return Turn(operation, declaration, survey, plan, shipment)


class Executor:
    def __init__(self, link: Link, declaration: Declaration, slot: Slot = contextlib.nullcontext) -> None:
        self._link, self._declaration = link, declaration
        self.store = RemoteStore(link, declaration.trt_engines_root, declaration.trt_engines_reconnect_timeout, slot)

    def survey(self, operation: Operation, *, read_only: bool = False, **request: bool) -> Report:
        declared = self._declaration
        provision = (
            {"base": declared.base, "hold": declared.tensorrt_hold} if operation == Operation.PROVISION else None
        )
        return self.store.survey(
            declared.job,
            read_only=read_only,
            power_mode=declared.jetson_power_mode,
            provision=provision,
            with_removals=operation in INSTALLING,
            **request,
        )

    def _survey_again(self, operation: Operation) -> Report:
        return self._link.with_reconnect(
            lambda: self.survey(operation), self._declaration.trt_engines_reconnect_timeout
        )

    def _with_source(self, call: Callable[[dict[str, Any]], T]) -> T:
        declared, timeout = self._declaration, self._declaration.tensorrt_apt_lock_timeout
        return self.store.with_source(
            declared.tensorrt_source,
            Sources(declared.pins),
            lambda source: call({"source": source, "lock_timeout": timeout}),
        )

    def stage_upgrade(self) -> Turn:
        """All that can be found out and fetched while the device is still in service."""
        declared, timeout = self._declaration, self._declaration.tensorrt_apt_lock_timeout
        version = self._with_source(
            lambda how: self.store.ask("choose_tensorrt", spec=declared.tensorrt_version, **how)
        )
        job = declared.job.replace(upgrade=PackageUpgrade(version, declared.tensorrt_hold, timeout))
        self._declaration = declared.replace(job=job)
        turn = plan_turn(Operation.UPGRADE, self._declaration, self._survey_again(Operation.UPGRADE)).unblocked()
        if undeclared := sorted(set(turn.survey.engines) - {model.name for model in job.models} - set(job.absent)):
            raise FleetError(
                f"{', '.join(undeclared)} is live but not declared, so it cannot be checked against the new TensorRT. "
                "Declare it, or give it state: absent.",
                Cause.UNDECLARED,
            )
        allowed = declared.tensorrt_allow_no_way_back
        removed = self._with_source(
            lambda how: self.store.ask("stage", version=version, allow_no_way_back=allowed, **how)
        )
        self.store.send(turn.shipment.files, turn.survey.files)
        told = [f"the upgrade removes {', '.join(sorted(removed))}; what they brought stays"] * bool(removed)
        for line in told:
            self._link.progress(None, line)
        return turn.replace(plan=turn.plan.replace(warnings=told))

    def _prepare_base(self) -> None:
        self._link.module("jetson_base", self._declaration.base)

    def _install_packages(self, *, keep_version: bool = False) -> None:
        declared, options = self._declaration, self._declaration.job.options
        version = declared.tensorrt_version
        wanted = {
            "version": "" if keep_version else version,
            "hold": declared.tensorrt_hold,
            "root": declared.trt_engines_root,
        }
        self._with_source(lambda how: self._link.module("tensorrt_packages", {**wanted, **how}))
        builder = {name: getattr(options, name) for name in BUILDER_OPTIONS}
        self._link.module("tensorrt_info", {"version": version, "load": True, **builder})

    def _finish_jetpack(self) -> Turn:
        """After the user's tasks. Returns the rebuild that is left."""
        declared = self._declaration
        require_reached(declared, survey := self._survey_again(Operation.REBUILD))
        needs_reboot, services = self.store.ask("jetpack_state")
        if needs_reboot and not declared.jetson_power_allow_reboot:
            raise FleetError(
                "JetPack is upgraded and needs a reboot; until then its engines may not load. Reboot it, or set "
                "jetson_power_allow_reboot: true. Then run upgrade_jetpack again.",
                Cause.REBOOT_REQUIRED,
            )
        if needs_reboot:
            busy, timeout = declared.job.options.busy_command, declared.jetson_power_reboot_timeout
            reboot(
                self._link, "into the new JetPack", lambda: self.store.ask_once("reboot", busy_command=busy), timeout
            )
        if survey.tensorrt and survey.tensorrt.packaged:
            self._install_packages(keep_version=True)
        self.store.ask("finish_jetpack")
        self._declaration = declared.with_job(after_jetpack=services)
        return plan_turn(Operation.REBUILD, self._declaration, self._survey_again(Operation.REBUILD)).unblocked()

    def _set_power(self) -> None:
        declared = self._declaration
        if declared.jetson_power_mode:
            set_power_mode(
                self._link,
                mode=declared.jetson_power_mode,
                allow_reboot=declared.jetson_power_allow_reboot,
                reboot_timeout=declared.jetson_power_reboot_timeout,
                busy_command=declared.job.options.busy_command,
            )
        self._link.module(
            "jetson_clocks", {"state": "locked" if declared.jetson_power_lock_clocks is True else "released"}
        )

    def prepare_device(self, turn: Turn) -> Turn:
        """The steps before the job. Returns the turn that is left, which has the job or nothing."""
        if Step.JETPACK in turn.plan.steps:
            turn = self._finish_jetpack()
        survey = self._survey_again(turn.operation)
        if survey != turn.survey:
            self._link.progress(None, "has changed since the survey; planning again")
            turn = plan_turn(turn.operation, self._declaration, survey).unblocked()
        if turn.plan.needs_staging or Step.JETPACK in turn.plan.steps:
            raise FleetError(
                "Its TensorRT or JetPack has changed since the survey. Run again.", Cause.CHANGED_MEANWHILE
            )
        doing: dict[Step, Callable[[], None]] = {
            Step.BASE: self._prepare_base,
            Step.PACKAGES: self._install_packages,
            Step.POWER: self._set_power,
        }
        steps = [step for step in turn.plan.steps if step in doing]
        for step in steps:
            self._link.progress(None, f"setting up: {step}")
            doing[step]()
        if not steps:
            return turn.replace(survey=survey)
        # Only the device can tell which TensorRT and which GPU those steps have left.
        return plan_turn(Operation.ENGINES, self._declaration, self._survey_again(Operation.ENGINES)).unblocked()

    def download(self, turn: Turn) -> None:
        """The job would do it too, but later, and under no limit."""
        for model in turn.downloads():
            self.store.download(model)

    def send_ahead(self, turn: Turn) -> None:
        Sources(self._declaration.pins).require_unchanged()
        self.store.send(turn.shipment.files, turn.survey.files)
        self.download(turn)

    def start_job(self, turn: Turn) -> int:
        Sources(self._declaration.pins).require_unchanged()
        for reason in turn.survey.work[:10]:
            self._link.progress(None, reason)
        return self.store.start(turn.shipment, turn.survey.files)
