# GNU General Public License v3.0+ (see COPYING)
"""One device, reached over a link: the loop's questions and orders, compiled and carried there."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...module_utils._contract.order import Order, PackageInstall, PackageUpgrade, Receipt
from ...module_utils._contract.report import Outcome, Report
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.dpkg import upstream_version
from .._compile.earlier import survey_for_order
from .._compile.planning import plan_host, require_all_declared
from .._compile.recipes import Recipes
from .._compile.releases import Compiled, Target, as_surveyed, compile_order
from .._declaration.sources import Sources
from .._deltas.choice import remember_shipped
from .._fleet.hosts import INSTALLING, Operation, is_below_l4t
from .._fleet.loop import SENT_INSTEAD, Survey
from .link import Link, as_first_call_failure
from .store import RemoteStore, Slot

_REASONS_TOLD = 10


@dataclass(frozen=True)
class PushOptions:
    read_only: bool = False
    is_in_turn: bool = False  # so a device that does not answer is waited for
    may_go_away: bool = False  # before its turn, since a later round will find it
    limits_transfers: bool = False
    slot: Slot = contextlib.nullcontext
    is_wanted: Callable[[], bool] = lambda: True


class _Prepared(NamedTuple):
    """The last survey, and the order that was compiled from it."""

    target: Target
    compiled: Compiled
    report: Report


def _without_downloads(target: Target) -> Target:
    models = [model.without_credentials() for model in target.declaration.order.models]
    return target._replace(declaration=target.declaration.with_order(models=models))


class PushedDevice:
    def __init__(
        self,
        link: Link,
        target: Target,
        options: PushOptions,
        recipes: Callable[[Order], Recipes | None] = lambda _: None,
    ) -> None:
        """``recipes`` gives None for an order whose models may not be looked up."""
        target = Target(target.operation, target.declaration.replace(edgefleet_pull=None))
        if link.is_local:  # a reboot would end the run
            target = Target(target.operation, target.declaration.replace(jetson_power_allow_reboot=False))
        declared = target.declaration
        self._link = link
        self._target = target
        self._declared = declared
        self._options = options
        self._recipes = recipes
        is_patient = options.is_in_turn or target.operation == Operation.ENGINES
        patience = declared.trt_engines_reconnect_timeout if is_patient else 0
        self.store = RemoteStore(link, declared.trt_engines_root, patience, options.slot, options.is_wanted)
        self._prepared: _Prepared | None = None

    def _ask(self, operation: str, **request: Any) -> Any:
        if self._options.is_in_turn:
            return self.store.ask(operation, **request)
        try:
            return self.store.ask_once(operation, **request)
        except FleetError as error:
            if self._target.operation == Operation.ENGINES:  # in an operator's play, Ansible calls it unreachable
                raise
            raise as_first_call_failure(error) from None

    def _report(self, target: Target, **request: bool) -> Report:
        operation, declared = target
        is_provision = operation == Operation.PROVISION
        answer = self._ask(
            "survey",
            order=declared.order.to_json(),
            read_only=self._options.read_only,
            power_mode=declared.jetson_power_mode,
            provision={"base": declared.base, "hold": declared.tensorrt_hold} if is_provision else None,
            with_removals=operation in INSTALLING,
            **request,
        )
        return Report.from_json(answer)

    def _compile(self, target: Target, report: Report) -> Survey:
        compiled = compile_order(target, report, self._link.progress)
        self._prepared = _Prepared(target, compiled, report)
        return Survey(report, compiled.plan, is_ours=report.board.is_jetson or self._declared.has_models)

    # Surveys.

    def survey(self) -> Survey:
        operation = self._target.operation
        target = as_surveyed(self._target)
        is_first = not self._options.is_in_turn
        asks_busy = is_first and operation not in (Operation.AUDIT, Operation.ENGINES)
        report = self._report(target, ask_busy=asks_busy, drop_partial=is_first and operation == Operation.REBUILD)
        return self._compile(target, report)

    def judge(self, report: Report) -> Survey:
        return Survey(report, plan_host(*self._target, report).plan)

    def survey_for(self, order: Order) -> Survey:
        target, report = survey_for_order(self._target, order, self._recipes, partial(self._report, ask_health=False))
        if target.operation == Operation.JETPACK and report.jetpack_unfinished:
            target = self._after_jetpack(target, report)
        survey = self._compile(target, report)
        if survey.plan.failure or self._options.read_only:
            return survey
        if target.operation == Operation.PROVISION and (survey.plan.needs_packages or report.package_changes):
            return self._compile(self._with_install(target, survey), report)
        if survey.plan.needs_packages or survey.plan.needs_jetpack:
            raise FleetError(
                "Its TensorRT or JetPack has changed since the survey. Run again.", Cause.CHANGED_MEANWHILE
            )
        return survey

    # Packages.

    def _with_source(self, operation: str, **request: Any) -> Any:
        def ask(source: Any) -> Any:
            return self.store.ask(operation, source=source, **request)

        return self.store.with_source(self._declared.tensorrt_source, Sources(self._declared.pins), ask)

    def _choose_tensorrt(self, spec: str) -> str:
        timeout = self._declared.tensorrt_apt_lock_timeout
        return str(self._with_source("choose_tensorrt", spec=spec, lock_timeout=timeout))

    def _with_install(self, target: Target, survey: Survey) -> Target:
        """The models must be made ready for the very version that will be installed."""
        declared = target.declaration
        version = declared.tensorrt_version
        only_apt_holds = all("hold" in change for change in survey.report.package_changes)
        if survey.plan.needs_packages or (declared.tensorrt_source and not only_apt_holds):
            version = upstream_version(self._choose_tensorrt(version))
        install = PackageInstall(version, declared.tensorrt_hold, declared.tensorrt_apt_lock_timeout)
        return Target(target.operation, declared.with_order(install=install))

    def _after_jetpack(self, target: Target, report: Report) -> Target:
        """The operator's tasks have run. What is left is a reboot, the apt holds, and a rebuild."""
        declared = target.declaration
        l4t = declared.rollout_jetpack_l4t or ""
        if is_below_l4t(report, l4t):
            raise FleetError(
                f"After rollout_jetpack_tasks L4T is {report.board.l4t}, not {l4t}. "
                "Check those tasks and the device's apt sources, or correct rollout_jetpack_l4t.",
                Cause.JETPACK,
            )
        install = None
        if report.tensorrt and report.tensorrt.packaged:
            install = PackageInstall("", declared.tensorrt_hold, declared.tensorrt_apt_lock_timeout)
        return Target(Operation.REBUILD, declared.with_order(jetpack=l4t, install=install))

    def prefetch_packages(self) -> Survey:
        """Find out and fetch all that an upgrade needs, while the device is still in service."""
        declared = self._declared
        upgrade = PackageUpgrade(
            self._choose_tensorrt(declared.tensorrt_version),
            declared.tensorrt_hold,
            declared.tensorrt_apt_lock_timeout,
            declared.tensorrt_allow_no_way_back,
        )
        target = Target(Operation.UPGRADE, declared.with_order(upgrade=upgrade))
        report = self._report(target)
        plan, shipment = compile_order(target, report, self._link.progress)
        if plan.failure:
            raise plan.failure
        require_all_declared(declared.order, report)
        removed = self._with_source("prefetch", upgrade=upgrade.to_json())
        on_device = self.store.send_deltas(shipment, report.files)
        self.store.send(shipment.files, on_device)
        if removed:
            warning = f"the upgrade removes {', '.join(sorted(removed))}; what they brought stays"
            self._link.progress(None, warning)
            plan = plan.replace(warnings=[*plan.warnings, warning])
        return Survey(report, plan)

    def lift_apt_hold(self) -> None:
        timeout = self._declared.tensorrt_apt_lock_timeout
        self._ask("begin_jetpack", services=self._declared.order.options.stop_services, lock_timeout=timeout)

    def set_apt_hold(self) -> None:
        self._ask(
            "set_apt_hold", hold=self._declared.tensorrt_hold, lock_timeout=self._declared.tensorrt_apt_lock_timeout
        )

    # The log.

    def read_log(self, names: Sequence[str]) -> Mapping[str, Any]:
        return dict(self._ask("read_log", names=list(names)))

    def keep_log(self, add: Mapping[str, Any], drop: Sequence[str], revoke: str | None) -> Receipt | None:
        receipt = self._ask("keep_log", add=add, drop=drop, revoke=revoke)
        return Receipt.from_json(receipt) if receipt else None

    # A turn.

    def open_turn(self, *, owes_tasks: bool) -> None:
        busy_command = self._declared.order.options.busy_command
        if not self._options.may_go_away:
            if busy_command or owes_tasks:
                self._ask("open_turn", busy_command=busy_command, owes_tasks=owes_tasks)
            return
        try:
            self.store.ask_once("open_turn", busy_command=busy_command, owes_tasks=owes_tasks)
        except FleetError as error:
            if error.cause == Cause.UNREACHABLE:
                raise FleetError("It went away before its turn, and nothing was done to it.", Cause.OFFLINE) from None
            raise

    def _surveyed(self) -> tuple[Compiled, Report]:
        if self._prepared is None:
            raise RuntimeError("an order is sent only after a survey")
        target, compiled, report = self._prepared
        Sources(target.declaration.pins).require_unchanged()
        return compiled, report

    def _compile_anew(self, **changes: Any) -> None:
        """Compile the order again, for the files that the device has by now."""
        if self._prepared:
            target, _, report = self._prepared
            on_device = self.store.ask("wait", seconds=0)
            self._compile(target, report.replace(files=on_device, **changes))

    def stop_downloading(self) -> bool:
        """From now on the controller sends the models that the device would download. Returns whether there are any."""
        had_any = any(model.is_downloaded for model in self._target.declaration.order.models)
        self._target = _without_downloads(self._target)
        if self._prepared:
            self._prepared = self._prepared._replace(target=_without_downloads(self._prepared.target))
        return had_any

    def _download(self, compiled: Compiled) -> None:
        """The job would download these too, but later, and under no limit."""
        for model in compiled.shipment.order.models:
            if model.onnx in compiled.shipment.downloads and model.name in compiled.plan.builds:
                self.store.download(model)

    def _prepare_transfer(self, *, downloads: bool) -> tuple[Compiled, Mapping[str, int]]:
        """Try the link's rate, send the deltas, and have the device download what it can.

        Returns the order, which may have been compiled anew, and the bytes of each file that the device should have.
        """
        compiled, report = self._surveyed()
        if compiled.shipment.least_rate:
            is_quick = self.store.send_quickly(compiled.shipment, report.files)
            self._compile_anew(link_rate=report.link_rate if is_quick else None)
            compiled, report = self._surveyed()
        on_device = self.store.send_deltas(compiled.shipment, report.files)
        try:
            if downloads:
                self._download(compiled)
        except FleetError as error:
            if error.cause != Cause.DOWNLOAD or not self.stop_downloading():
                raise
            self._link.progress(None, f"{error.message} {SENT_INSTEAD}")
            self._compile_anew()
            return self._prepare_transfer(downloads=False)
        if compiled.plan.failure:
            raise compiled.plan.failure
        return compiled, on_device

    def send_ahead(self) -> None:
        """Send the files of the order that was last surveyed."""
        compiled, on_device = self._prepare_transfer(downloads=True)
        self.store.send(compiled.shipment.files, on_device)

    def start(self, order: Order, log: Mapping[str, Any] | None) -> int:
        """Start the order that was last surveyed. ``order`` gives its number, its run, and what it may replace."""
        compiled, _ = self._surveyed()
        for reason in compiled.plan.reasons[:_REASONS_TOLD]:
            self._link.progress(None, reason)
        compiled, on_device = self._prepare_transfer(downloads=self._options.limits_transfers)
        numbered = compiled.shipment.order.replace(number=order.number, replaces=order.replaces, run=order.run)
        job = self.store.start(compiled.shipment.replace(order=numbered), on_device, log)
        remember_shipped(numbered.models, Sources(self._declared.pins))
        return job

    def follow(self, job: int) -> Outcome:
        may_reboot = self._declared.jetson_power_allow_reboot
        return self.store.follow(job, self._declared.jetson_power_reboot_timeout if may_reboot else 0)

    def close_turn(self) -> None:
        self._ask("close_turn")
