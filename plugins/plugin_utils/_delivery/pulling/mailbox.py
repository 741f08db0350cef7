# GNU General Public License v3.0+ (see COPYING)
"""One host's newest order and report, and what they say together."""

from __future__ import annotations

import functools
import hashlib

from ....module_utils._contract.order import Receipt
from ....module_utils._contract.pull import PullOrder, Task, TaskKind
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
        """None, too, if the device has had one that has since vanished from the store, since it would refuse this."""
        document, report = self._known_order.document, self.report
        order = PullOrder.from_json(content_of(document)) if document else None
        if order is None or report is None or report.order < order.number:
            return order
        is_the_same = report.order == order.number and report.task == (order.task.name if order.task else None)
        return order if is_the_same else None

    @property
    def number(self) -> int:
        """The highest that an order has had, pushed or pulled."""
        receipt = self.report.snapshot.survey.receipt if self.report else None
        return max(
            0, self._known_order.number, self.report.order if self.report else 0, receipt.number if receipt else 0
        )

    @property
    def task(self) -> Task | None:
        return self.order.task if self.order else None

    @property
    def is_order_in_place(self) -> bool:
        return self.order is not None and self._known_order.problem is None

    @property
    def misses_a_report(self) -> bool:
        """The store lacks the newest, and the device has no unread order that would make it send another."""
        has_read_it = self.report is not None and self.order is not None and self.report.order == self.order.number
        is_reminded = self.order is not None and self.order.is_reminder and not has_read_it
        return self._known_report.problem is not None and (has_read_it or not (self.report or is_reminded))

    @property
    def answer(self) -> PullReport | None:
        """The report, if it is of the order in question."""
        return self.report if self.report and self.task and self.report.task == self.task.name else None

    @property
    def outcome(self) -> Outcome | None:
        """With the verdict of its probation."""
        if self.answer is None or (outcome := self.answer.progress.outcome) is None:
            return None
        survey = self.answer.snapshot.survey
        if survey.receipt and survey.receipt.name == self.answer.task and survey.receipt_outcome:
            return outcome.replace(failure=outcome.failure or survey.receipt_outcome.failure)
        return outcome

    @property
    def open_task(self) -> Task | None:
        return self.task if self.outcome is None else None

    @property
    def reported(self) -> float:
        """By the device's own word, if it knows the time. A stick's files say when they were copied."""
        report, known = self.report, self._known_report
        if report is None:
            return 0
        return max(report.not_before, min(report.time or known.time or known.seen, known.seen))

    def no_report(self) -> FleetError:
        problem = self._known_report.problem
        why = "it has not reported" if problem == MISSING else f"its report in the store does not count: {problem}"
        return FleetError(why, Cause.PENDING)

    def warnings(self) -> list[str]:
        found = []
        if self._known_report.problem not in (None, MISSING, OLDER):
            found.append(f"Its report in the store does not count: {self._known_report.problem}")
        if self.report and self.report.progress.refusal:
            found.append(self.report.progress.refusal.message)
        return found

    def trouble(self) -> FleetError | None:
        """What keeps it from its open task."""
        report, document = self.report, self._known_order.document or b""
        if report and report.progress.refused == hashlib.sha256(document).hexdigest():
            return report.progress.refusal
        return self.answer.progress.obstacle if self.answer else None

    def counting_its_order(self, report: Report) -> Report:
        """A silent host may have obeyed, so its order shows as a job that runs. One that it refused has ended."""
        task, outcome = self.task, self.outcome
        if task is None or task.kind != TaskKind.JOB:
            return report
        if outcome is None:
            running = {"job_runs": True, "maintenance": ["it has an order to do"], "receipt_outcome": None}
            return report.replace(receipt=Receipt.of(task.order, 0), **running)
        if report.receipt is None or report.receipt.number < task.order.number:
            failure = outcome.failure
            return report.replace(receipt=Receipt.of(task.order, 0), receipt_outcome=outcome, last_failure=failure)
        return report

    def as_pulled(self, patience: float) -> PullStatus:
        pulled = PullStatus(self.reported, patience, self.number)
        task, outcome = self.task, self.outcome
        if task is None or task.kind == TaskKind.FILES:
            return pulled
        turn = Turn(task.order.replace(models=[], publishing=[]), task.wave, task.device_class)
        if outcome:
            turn = turn.replace(is_over=True, failure=outcome.failure, built=outcome.built, degraded=outcome.degraded)
            turn = turn.replace(changed=outcome.failure is None and task.kind == TaskKind.JOB)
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
            trouble=None if outcome else self.trouble() or task.last_failure,
        )
