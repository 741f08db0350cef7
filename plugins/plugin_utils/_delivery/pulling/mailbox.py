# GNU General Public License v3.0+ (see COPYING)
"""One host's newest order and report, and what they say together."""

from __future__ import annotations

import functools

from ....module_utils._contract.order import Receipt
from ....module_utils._contract.pull import PullOrder, Task, TaskKind, document_digest
from ....module_utils._contract.report import Outcome, Report
from ....module_utils._engines.snapshot import PullReport
from ....module_utils._errors import Cause, FleetError
from ....module_utils._system.signatures import content_of
from ..._fleet.hosts import PullStatus, Turn
from .verified import MISSING, OLDER, VerifiedDocument


class Mailbox:
    def __init__(self, order: VerifiedDocument, report: VerifiedDocument) -> None:
        self._known_order = order
        self._known_report = report

    @functools.cached_property
    def report(self) -> PullReport | None:
        document = self._known_report.document
        return PullReport.from_json(content_of(document)) if document else None

    @functools.cached_property
    def order(self) -> PullOrder | None:
        """Also None if the device has had a later order, which the store has lost: it would refuse this one."""
        document = self._known_order.document
        report = self.report
        order = PullOrder.from_json(content_of(document)) if document else None
        if order is None or report is None or report.order < order.number:
            return order
        task_name = order.task.name if order.task else None
        is_the_same = report.order == order.number and report.task == task_name
        return order if is_the_same else None

    @property
    def number(self) -> int:
        """The highest number that an order has had, pushed or pulled."""
        numbers = [0, self._known_order.number]
        if self.report:
            numbers.append(self.report.order)
            if receipt := self.report.snapshot.survey.receipt:
                numbers.append(receipt.number)
        return max(numbers)

    @property
    def task(self) -> Task | None:
        return self.order.task if self.order else None

    @property
    def is_order_in_place(self) -> bool:
        return self.order is not None and self._known_order.problem is None

    @property
    def misses_a_report(self) -> bool:
        """The store lacks the newest report, and the device has no unread order that would make it send another."""
        report = self.report
        order = self.order
        if self._known_report.problem is None:
            return False
        if report is None:
            return order is None or not order.is_reminder
        return order is not None and report.order == order.number

    @property
    def answer(self) -> PullReport | None:
        """The report, if it is about the task of the newest order."""
        if self.report and self.task and self.report.task == self.task.name:
            return self.report
        return None

    @property
    def outcome(self) -> Outcome | None:
        """How the task has ended, with the verdict of its probation."""
        if self.answer is None or self.answer.progress.outcome is None:
            return None
        outcome = self.answer.progress.outcome
        survey = self.answer.snapshot.survey
        if survey.receipt and survey.receipt.name == self.answer.task and survey.receipt_outcome:
            return outcome.replace(failure=outcome.failure or survey.receipt_outcome.failure)
        return outcome

    @property
    def open_task(self) -> Task | None:
        return self.task if self.outcome is None else None

    @property
    def reported(self) -> float:
        """When the device last reported. Its own time counts first, since a stick's files say when they were copied."""
        report = self.report
        if report is None:
            return 0
        known = self._known_report
        claimed = report.time or known.time or known.seen
        return max(report.not_before, min(claimed, known.seen))

    def no_report(self) -> FleetError:
        problem = self._known_report.problem
        if problem == MISSING:
            return FleetError("it has not reported", Cause.PENDING)
        return FleetError(f"its report in the store does not count: {problem}", Cause.PENDING)

    def warnings(self) -> list[str]:
        warnings = []
        if self._known_report.problem not in (None, MISSING, OLDER):
            warnings.append(f"Its report in the store does not count: {self._known_report.problem}")
        if self.report and self.report.progress.refusal:
            warnings.append(self.report.progress.refusal.message)
        return warnings

    def trouble(self) -> FleetError | None:
        """What keeps the device from its open task."""
        report = self.report
        document = self._known_order.document or b""
        if report and report.progress.refused == document_digest(document):
            return report.progress.refusal
        return self.answer.progress.obstacle if self.answer else None

    def counting_its_order(self, report: Report) -> Report:
        """A silent host may have obeyed, so its order shows as a running job. A refused order shows as ended."""
        task = self.task
        outcome = self.outcome
        if task is None or task.kind != TaskKind.JOB:
            return report
        if outcome is None:
            return report.replace(
                receipt=Receipt.of(task.order, 0),
                receipt_outcome=None,
                job_runs=True,
                maintenance=["it has an order to do"],
            )
        if report.receipt is None or report.receipt.number < task.order.number:
            return report.replace(
                receipt=Receipt.of(task.order, 0), receipt_outcome=outcome, last_failure=outcome.failure
            )
        return report

    def as_pulled(self, patience: float) -> PullStatus:
        pulled = PullStatus(self.reported, patience, self.number)
        task = self.task
        outcome = self.outcome
        if task is None or task.kind == TaskKind.FILES:
            return pulled
        turn = Turn(task.order.replace(models=[], publishing=[]), task.wave, task.device_class)
        if outcome:
            trouble = None
            turn = turn.replace(
                is_over=True,
                failure=outcome.failure,
                built=outcome.built,
                degraded=outcome.degraded,
                changed=outcome.failure is None and task.kind == TaskKind.JOB,
            )
        else:
            trouble = self.trouble() or task.last_failure
        is_at_work = self.answer is not None and self.answer.is_at_work
        return pulled.replace(
            turn=turn,
            issued=task.issued,
            last_sign=max(task.issued, self.reported) if is_at_work else task.issued,
            is_at_work=is_at_work,
            is_withdrawn=task.is_withdrawn,
            prefetches_packages=task.kind == TaskKind.PACKAGES,
            tries=task.tries,
            ends=task.ends,
            trouble=trouble,
        )
