# GNU General Public License v3.0+ (see COPYING)
"""One device, reached over a link: the loop's questions and orders, compiled and carried there."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...module_utils._contract.order import Order, PackageInstall, PackageUpgrade, Receipt
from ...module_utils._contract.report import Outcome, Report
from ...module_utils._errors import Cause, FleetError
from ...module_utils._system.dpkg import upstream_version
from .._compile.earlier import surveyed_for
from .._compile.planning import plan_host, require_all_declared
from .._compile.recipes import Recipes
from .._compile.releases import Compiled, Target, as_surveyed, compile_order
from .._declaration.sources import Sources
from .._deltas.choice import remember
from .._fleet.hosts import INSTALLING, Operation, is_below
from .._fleet.loop import SENT_INSTEAD, Survey
from .link import Link, at_first_call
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
        self._link = link
        self._target = target
        self._declared = declared = target.declaration
        self._options = options
        self._recipes = recipes
        is_patient = options.is_in_turn or target.operation == Operation.ENGINES
        patience = declared.trt_engines_reconnect_timeout if is_patient else 0
        self.store = RemoteStore(link, declared.trt_engines_root, patience, options.slot, options.is_wanted)
        self._ready: tuple[Target, Compiled, Report] | None = None

    def _ask(self, operation: str, **request: Any) -> Any:
        if self._options.is_in_turn:
            return self.store.ask(operation, **request)
        try:
            return self.store.ask_once(operation, **request)
        except FleetError as error:
            if self._target.operation == Operation.ENGINES:  # in an operator's play, Ansible calls it unreachable
                raise
            raise at_first_call(error) from None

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
        self._ready = (target, compiled, report)
        return Survey(report, compiled.plan, is_ours=report.board.is_jetson or self._declared.has_models)

    # Surveys.

    def survey(self) -> Survey:
        operation, target = self._target.operation, as_surveyed(self._target)
        is_first = not self._options.is_in_turn
        asks_busy = is_first and operation not in (Operation.AUDIT, Operation.ENGINES)
        report = self._report(target, ask_busy=asks_busy, drop_partial=is_first and operation == Operation.REBUILD)
        return self._compile(target, report)

    def judge(self, report: Report) -> Survey:
        return Survey(report, plan_host(*self._target, report).plan)

    def survey_for(self, order: Order) -> Survey:
        target, report = surveyed_for(self._target, order, self._recipes, partial(self._report, ask_health=False))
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
        return str(
            self._with_source("choose_tensorrt", spec=spec, lock_timeout=self._declared.tensorrt_apt_lock_timeout)
        )

    def _with_install(self, target: Target, survey: Survey) -> Target:
        """The models must be made ready for the very version that will be installed."""
        declared, version = target.declaration, target.declaration.tensorrt_version
        only_holds = all("hold" in change for change in survey.report.package_changes)
        if survey.plan.needs_packages or (declared.tensorrt_source and not only_holds):
            version = upstream_version(self._choose_tensorrt(version))
        install = PackageInstall(version, declared.tensorrt_hold, declared.tensorrt_apt_lock_timeout)
        return Target(target.operation, declared.with_order(install=install))

    def _after_jetpack(self, target: Target, report: Report) -> Target:
        """The operator's tasks have run. What is left is a reboot, the holds, and a rebuild."""
        declared, l4t = target.declaration, target.declaration.rollout_jetpack_l4t or ""
        if is_below(report, l4t):
            raise FleetError(
                f"After rollout_jetpack_tasks L4T is {report.board.l4t}, not {l4t}. "
                "Check those tasks and the device's apt sources, or correct rollout_jetpack_l4t.",
                Cause.JETPACK,
            )
        is_packaged = report.tensorrt and report.tensorrt.packaged
        install = (
            PackageInstall("", declared.tensorrt_hold, declared.tensorrt_apt_lock_timeout) if is_packaged else None
        )
        return Target(Operation.REBUILD, declared.with_order(jetpack=l4t, install=install))

    def prefetch_packages(self) -> Survey:
        """All that can be found out and fetched for an upgrade while the device is still in service."""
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
        self.store.send(shipment.files, self.store.send_deltas(shipment, report.files))
        if removed:
            told = f"the upgrade removes {', '.join(sorted(removed))}; what they brought stays"
            self._link.progress(None, told)
            plan = plan.replace(warnings=[*plan.warnings, told])
        return Survey(report, plan)

    def unhold_packages(self) -> None:
        timeout = self._declared.tensorrt_apt_lock_timeout
        self._ask("begin_jetpack", services=self._declared.order.options.stop_services, lock_timeout=timeout)

    def hold_packages(self) -> None:
        self._ask("hold", hold=self._declared.tensorrt_hold, lock_timeout=self._declared.tensorrt_apt_lock_timeout)

    # The log.

    def read_log(self, names: Sequence[str]) -> Mapping[str, Any]:
        return dict(self._ask("read_log", names=list(names)))

    def keep_log(self, add: Mapping[str, Any], drop: Sequence[str], revoke: str | None) -> Receipt | None:
        receipt = self._ask("keep_log", add=add, drop=drop, revoke=revoke)
        return Receipt.from_json(receipt) if receipt else None

    # A turn.

    def open_turn(self, *, owes_tasks: bool) -> None:
        request: dict[str, Any] = {"busy_command": self._declared.order.options.busy_command, "owes_tasks": owes_tasks}
        if not self._options.may_go_away:
            if any(request.values()):
                self._ask("open_turn", **request)
            return
        try:
            self.store.ask_once("open_turn", **request)
        except FleetError as error:
            if error.cause == Cause.UNREACHABLE:
                raise FleetError("It went away before its turn, and nothing was done to it.", Cause.OFFLINE) from None
            raise

    def _surveyed(self) -> tuple[Compiled, Report]:
        if self._ready is None:
            raise RuntimeError("an order is sent only after a survey")
        target, compiled, report = self._ready
        Sources(target.declaration.pins).require_unchanged()
        return compiled, report

    def _compile_anew(self, **changes: Any) -> None:
        """With the files that it has by now."""
        if self._ready:
            target, _, report = self._ready
            self._compile(target, report.replace(files=self.store.ask("wait", seconds=0), **changes))

    def stop_downloading(self) -> bool:
        """The controller sends those models from now on. Returns whether there are any."""

        def sending(target: Target) -> Target:
            models = [model.without_credentials() for model in target.declaration.order.models]
            return target._replace(declaration=target.declaration.with_order(models=models))

        had_any = any(model.is_downloaded for model in self._target.declaration.order.models)
        self._target = sending(self._target)
        if self._ready:
            self._ready = (sending(self._ready[0]), *self._ready[1:])
        return had_any

    def _download(self, compiled: Compiled) -> None:
        """The job would do it too, but later, and under no limit."""
        for model in compiled.shipment.order.models:
            if model.onnx in compiled.shipment.downloads and model.name in compiled.plan.builds:
                self.store.download(model)

    def _bring_what_is_not_sent_whole(self, *, downloads: bool) -> tuple[Compiled, Mapping[str, int]]:
        """Returns the order as it stands then, and what the device is taken to hold."""
        compiled, report = self._surveyed()
        if compiled.shipment.least_rate:
            is_quick = self.store.send_quickly(compiled.shipment, report.files)
            self._compile_anew(link_rate=report.link_rate if is_quick else None)
            compiled, report = self._surveyed()
        held = self.store.send_deltas(compiled.shipment, report.files)
        try:
            if downloads:
                self._download(compiled)
        except FleetError as error:
            if error.cause != Cause.DOWNLOAD or not self.stop_downloading():
                raise
            self._link.progress(None, f"{error.message} {SENT_INSTEAD}")
            self._compile_anew()
            return self._bring_what_is_not_sent_whole(downloads=False)
        if compiled.plan.failure:
            raise compiled.plan.failure
        return compiled, held

    def send_ahead(self) -> None:
        """The files of what was last surveyed."""
        compiled, held = self._bring_what_is_not_sent_whole(downloads=True)
        self.store.send(compiled.shipment.files, held)

    def start(self, order: Order, log: Mapping[str, Any] | None) -> int:
        """What was last surveyed, in the place that ``order`` names."""
        for reason in self._surveyed()[0].plan.reasons[:_REASONS_TOLD]:
            self._link.progress(None, reason)
        compiled, held = self._bring_what_is_not_sent_whole(downloads=self._options.limits_transfers)
        whole = compiled.shipment.order.replace(number=order.number, replaces=order.replaces, run=order.run)
        job = self.store.start(compiled.shipment.replace(order=whole), held, log)
        remember(whole.models, Sources(self._declared.pins))
        return job

    def follow(self, job: int) -> Outcome:
        may_reboot = self._declared.jetson_power_allow_reboot
        return self.store.follow(job, self._declared.jetson_power_reboot_timeout if may_reboot else 0)

    def close_turn(self) -> None:
        self._ask("close_turn")
