# GNU General Public License v3.0+ (see COPYING)
"""One device that pulls: the loop's questions answered from its report, and its orders put in the store."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from ....module_utils._builders.choice import builder_of
from ....module_utils._contract.codec import digest_value
from ....module_utils._contract.order import Action, Order, PackageUpgrade, Receipt
from ....module_utils._contract.pull import PullOrder, Task, TaskKind
from ....module_utils._contract.report import Report
from ....module_utils._engines.snapshot import PullReport, survey_against
from ....module_utils._errors import Cause, FleetError
from ....module_utils._system.signatures import MALFORMED
from ..._compile.earlier import survey_for_order
from ..._compile.planning import require_all_declared
from ..._compile.preparation import Shipment
from ..._compile.recipes import Recipes
from ..._compile.releases import Compiled, Target, as_surveyed, compile_order
from ..._declaration.host import Declaration
from ..._declaration.sources import Sources
from ..._deltas.choice import remember_shipped
from ..._fleet.hosts import NO_FAULT, HostPlan, Operation, Turn
from ..._fleet.log import Log
from ..._fleet.loop import Survey, changed_meanwhile
from .mailbox import Mailbox
from .order_store import OrderStore, key_list_of

_POLLS_OF_PATIENCE = 3
_SECONDS_TO_REPORT = 30
_REPLACED_NAMED = 20


def declaration_digest(declared: Declaration) -> str:
    """The digest of all that an order takes from the declaration, except what only a single run asks for."""
    order = declared.order.without_credentials().replace(
        options=declared.order.options.without_one_run_options(), action=Action.BUILD
    )
    return digest_value(
        [
            order.to_json(),
            declared.tensorrt_version,
            declared.jetson_power_mode,
            declared.jetson_power_lock_clocks,
            declared.jetson_power_allow_reboot,
        ]
    )


class PullSettings:
    """What one run asks of the hosts that are declared alike."""

    def __init__(self, target: Target, run: str, recipes: Callable[[Order], Recipes | None], agent: Callable[[], Path]):
        declared = target.declaration
        # The ONNX comes from the store, so the device needs neither its address nor its credentials.
        models = [model.without_credentials() for model in declared.order.models]
        self.target = Target(target.operation, declared.with_order(models=models))
        self.run = run
        self.recipes = recipes
        self.agent = agent
        self.digest = declaration_digest(declared)
        poll_seconds = declared.edgefleet_pull.every if declared.edgefleet_pull else 0
        self.patience = _POLLS_OF_PATIENCE * poll_seconds + _SECONDS_TO_REPORT


class PulledDevice:
    def __init__(self, store: OrderStore, log: Log, host: str, settings: PullSettings) -> None:
        self._store = store
        self._log = log
        self._host = host
        self._settings = settings
        self._declared = settings.target.declaration
        self._mailbox = self._read_mailbox()

    def _read_mailbox(self) -> Mailbox:
        return Mailbox(self._store.order(self._log, self._host), self._store.report(self._log, self._host))

    # Surveys.

    @property
    def _last_report(self) -> PullReport:
        if self._mailbox.report is None:
            raise self._mailbox.no_report()
        return self._mailbox.report

    def _report(self, target: Target) -> Report:
        try:
            snapshot = self._last_report.snapshot
            report = survey_against(snapshot, target.declaration.order, self._declared.trt_engines_root)
            if report.tensorrt:
                builder_of(report.tensorrt)  # fails if the report names no known builder
        except MALFORMED:
            raise FleetError("its report in the store does not count: it is damaged", Cause.PENDING) from None
        # A busy device waits by itself. And the rate of its last push says nothing of its way to the store.
        return self._mailbox.counting_its_order(report).replace(busy=None, link_rate=None)

    def _is_of_this_run(self) -> bool:
        return self._mailbox.task is not None and self._mailbox.task.order.run == self._settings.run

    def _target(self) -> Target:
        """The target, with the TensorRT that the device has chosen."""
        operation, declared = self._settings.target
        task = self._mailbox.task
        if task and task.kind == TaskKind.JOB and self._is_of_this_run():
            # Options such as force are for one order, and the device has had that.
            declared = declared.with_order(options=declared.order.options.without_one_run_options())
        chosen = self._last_report.progress.chosen
        if operation == Operation.UPGRADE and chosen and chosen.spec == declared.tensorrt_version:
            declared = declared.with_order(upgrade=self._upgrade_to(chosen.upgrade.version))
        return as_surveyed(Target(operation, declared))

    def _upgrade_to(self, version: str) -> PackageUpgrade:
        declared = self._declared
        return PackageUpgrade(
            version, declared.tensorrt_hold, declared.tensorrt_apt_lock_timeout, declared.tensorrt_allow_no_way_back
        )

    def _plan(self, target: Target, report: Report) -> HostPlan:
        plan = compile_order(target, report).plan
        chosen = self._last_report.progress.chosen
        warnings = [*plan.warnings, *self._mailbox.warnings()]
        if plan.upgrade and chosen and chosen.removes:
            warnings.append(f"the upgrade removes {', '.join(sorted(chosen.removes))}; what they brought stays")
        outcome = self._mailbox.outcome
        if outcome and not plan.has_work:
            warnings += outcome.warnings
        try:
            if plan.upgrades:
                require_all_declared(target.declaration.order, report)
        except FleetError as error:
            plan = plan.replace(failure=plan.failure or error)
        return plan.replace(warnings=warnings)

    def _is_as_declared(self) -> bool:
        task = self._mailbox.task
        options = self._declared.order.options
        asks_anew = (options.force or options.retry) and not self._is_of_this_run()
        return task is not None and task.declaration == self._settings.digest and not asks_anew

    def _has_refused_a_file(self) -> bool:
        answer = self._mailbox.answer
        return bool(answer and answer.progress.obstacle and answer.progress.obstacle.cause == Cause.REFUSED)

    def _lacks_files(self) -> bool:
        task = self._mailbox.open_task
        if task is None:
            return False
        if self._has_refused_a_file():
            return True
        return not all(self._store.has_file(digest, size) for digest, size in task.files.items())

    def survey(self) -> Survey:
        target = self._target()
        report = self._report(target)
        pulled = self._mailbox.as_pulled(self._settings.patience).replace(
            is_busy=self._last_report.snapshot.survey.busy is not None,
            is_as_declared=self._is_as_declared(),
            lacks_files=self._lacks_files(),
        )
        is_ours = report.board.is_jetson or self._declared.has_models
        return Survey(report, self._plan(target, report), is_ours, pulled)

    # Orders.

    def _write(self, task: Task | None, *, is_reminder: bool = False) -> None:
        key_list = key_list_of(self._log)
        order = PullOrder(
            fleet=key_list.fleet,
            device=self._host,
            device_key=self._log.device_keys[self._host],
            number=self._mailbox.number + 1,
            keys=key_list.number,
            task=task,
            is_reminder=is_reminder,
        )
        self._store.write_order(self._log, order)
        self._mailbox = self._read_mailbox()

    def _is_overdue(self) -> bool:
        pulled = self._mailbox.as_pulled(self._settings.patience)
        return pulled.open_turn is not None and self._store.clock() - pulled.last_sign > pulled.patience

    def look_after(self) -> None:
        """Sign the order anew if the store has lost it, the keys have changed, or the device should report again."""
        mailbox = self._mailbox
        order = mailbox.order
        if order is None or not mailbox.is_order_in_place or order.keys < key_list_of(self._log).number:
            self._write(mailbox.task)
        elif mailbox.misses_a_report or (self._is_overdue() and not order.is_reminder):
            self._write(mailbox.task, is_reminder=True)

    def require_order(self, number: int) -> None:
        self._store.read_orders(self._log, [self._host])
        self._mailbox = self._read_mailbox()
        if self._mailbox.number != number:
            raise changed_meanwhile("given it an order")

    def _replaced(self) -> list[str]:
        """The names of the order that the device last reported, and of all that it may have taken since."""
        receipt = self._last_report.snapshot.survey.receipt
        names = []
        if task := self._mailbox.open_task:
            names.extend(task.order.replaces[-_REPLACED_NAMED:])
            names.append(task.name)
        if receipt:
            names.append(receipt.name)
        return list(dict.fromkeys(names))

    def _as_another_try(self, task: Task) -> Task:
        """Count the tries, if the task repeats one that has not succeeded."""
        earlier = self._mailbox.task
        outcome = self._mailbox.outcome
        if earlier is None or earlier.kind != task.kind or earlier.declaration != task.declaration:
            return task
        if earlier.order.release != task.order.release:
            return task
        if outcome is None:
            failure = self._mailbox.trouble() or earlier.last_failure
        elif outcome.failure:
            failure = outcome.failure
        else:
            return task
        if failure and failure.cause in (*NO_FAULT, Cause.CHANGED_MEANWHILE):
            return task.replace(tries=earlier.tries)
        return task.replace(tries=earlier.tries + 1, last_failure=failure)

    def _give(self, kind: TaskKind, shipment: Shipment, **notes: object) -> None:
        """The files are stored first, so that no device finds an order without them."""
        agent = self._settings.agent()
        tensorrt = self._last_report.snapshot.survey.tensorrt
        files = {**shipment.files, agent.name: agent}
        sources = Sources(self._declared.pins)
        deltas = {delta.file: sources.path(delta.file) for delta in shipment.deltas.values()}
        for digest, path in {**files, **deltas}.items():
            self._store.keep_file(digest, path, is_suspect=self._has_refused_a_file())
        sources.require_unchanged()
        order = shipment.order.replace(
            number=self._mailbox.number + 1, replaces=self._replaced(), run=self._settings.run
        )
        task = Task(
            name=Receipt.of(order, 0).name,
            kind=kind,
            order=order,
            files={digest: path.stat().st_size for digest, path in files.items()},
            agent=agent.name,
            tensorrt=tensorrt.version if tensorrt else None,
            issued=self._store.clock(),
            deltas=shipment.deltas,
            declaration=self._settings.digest,
        )
        self._write(self._as_another_try(task.replace(**notes)))

    def _compiled(self, order: Order) -> Compiled:
        target, report = survey_for_order(self._settings.target, order, self._settings.recipes, self._report)
        compiled = compile_order(target, report)
        if compiled.plan.failure:
            raise compiled.plan.failure
        return compiled

    def post(self, turn: Turn, ends: Sequence[str]) -> None:
        shipment = self._compiled(turn.order).shipment
        self._give(TaskKind.JOB, shipment, wave=turn.wave, device_class=turn.device_class, ends=list(ends))
        remember_shipped(shipment.order.models, Sources(self._declared.pins))

    def withdraw(self) -> None:
        task = self._mailbox.open_task
        if task and not task.is_withdrawn:
            self._write(task.replace(is_withdrawn=True, issued=self._store.clock(), last_failure=None))

    def prefetch_packages(self) -> None:
        declared = self._declared
        source = declared.tensorrt_source
        upgrade = self._upgrade_to(declared.tensorrt_version)
        order = Order(declared.order.options.without_one_run_options(), partial=True, upgrade=upgrade, source=source)
        files = {}
        if source and source.sha256 and not source.url:
            files[source.sha256] = Sources(declared.pins).path(source.sha256)
        self._give(TaskKind.PACKAGES, Shipment(order, files))

    def send_ahead(self, order: Order) -> None:
        task = self._mailbox.task
        if task and task.kind == TaskKind.FILES:
            if task.declaration == self._settings.digest:  # it has been given these files already
                return
        elif self._mailbox.open_task:  # a job or an upgrade, which must not be replaced
            return
        nothing = Order(self._declared.order.options.without_one_run_options(), partial=True)
        self._give(TaskKind.FILES, self._compiled(order).shipment.replace(order=nothing))
