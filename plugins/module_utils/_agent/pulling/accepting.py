# GNU General Public License v3.0+ (see COPYING)
"""Which orders a device accepts. It trusts the signature, and never the store or the link."""

from __future__ import annotations

from ..._contract.enrolment import Enrolment
from ..._contract.pull import MAX_ORDER_BYTES, Document, PullOrder, TaskKind, TaskProgress, document_digest
from ..._errors import Cause, FleetError
from ..._system.key_lists import later_key_lists
from ..._system.signatures import MALFORMED, unseal
from .places import Place
from .records import PullState


def _refusal(why: str) -> FleetError:
    return FleetError(why, Cause.REFUSED)


def _verified(document: bytes, enrolment: Enrolment, state: PullState) -> PullOrder:
    if len(document) > MAX_ORDER_BYTES:
        raise _refusal(f"it is larger than {MAX_ORDER_BYTES >> 20} MiB")
    try:
        order = PullOrder.from_json(unseal(document, Document.ORDER, state.keys.keys))
    except MALFORMED:
        raise _refusal("it is damaged") from None
    if order.fleet != state.keys.fleet:
        raise _refusal("it is for another fleet")
    if order.device != enrolment.device:
        raise _refusal(f"it is for another device, {order.device}")
    if order.device_key != enrolment.key:
        raise _refusal("it is for another device, which had this name before")
    if state.order and order.number <= state.order.number and document_digest(document) != state.accepted:
        raise _refusal(f"it is older than its own: its number is {order.number}, and it has had {state.order.number}")
    return order


def _accepted(state: PullState, order: PullOrder) -> PullState:
    """An order that is only signed anew has the same task as before, and that task keeps its progress."""
    task = order.task
    earlier_task = state.order.task if state.order else None
    progress = state.progress.replace(refusal=None, refused=None)
    if task and (earlier_task is None or earlier_task.name != task.name):
        if task.kind == TaskKind.JOB and not task.is_withdrawn:
            state = state.replace(options=task.order.options.without_one_run_options())
        progress = TaskProgress(chosen=progress.chosen)
    elif state.order and order.number > state.order.number:
        progress = progress.replace(obstacle=None)
    return state.replace(order=order, progress=progress)


def is_known(document: bytes, state: PullState) -> bool:
    return document_digest(document) == state.accepted and state.progress.refusal is None


def consider(document: bytes, enrolment: Enrolment, state: PullState, place: Place) -> PullState:
    """Returns the new state: it has the document as its order, or the reason why the document was refused."""
    for newer, _ in later_key_lists(state.keys, place.read):
        state = state.replace(keys=newer)
    digest = document_digest(document)
    try:
        order = _verified(document, enrolment, state)
        return _accepted(state, order).replace(accepted=digest)
    except FleetError as error:
        if error.cause not in (Cause.REFUSED, Cause.NEWER_FORMAT):
            raise
        refusal = _refusal(f"It refused the order in the store: {error.message}.")
        return state.replace(progress=state.progress.replace(refusal=refusal, refused=digest))
