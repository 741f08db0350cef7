# GNU General Public License v3.0+ (see COPYING)
"""Leave the device whole, whatever became of a job. Run before each job, after it, and at boot."""

from __future__ import annotations

from functools import partial

from .._agent.black_box import close_interrupted
from .._builders.supervise import end_orphan
from .._contract.history import Reason
from .._errors import FleetError, failures_of
from .._store.room import keep_reserve
from .._store.state import Pending
from .._system.apt import Apt
from .._system.files import entries, remove
from .._tensorrt.upgrade import Upgrade
from . import conditions, switching
from .context import Context

_LOGS_KEPT = 40


def _close_attempts(context: Context) -> None:
    end_orphan(context.store)
    remove(context.store.work)
    for attempt in close_interrupted(context.store, context.journal):
        context.journal.write(attempt)
        context.report(attempt.model, f"was interrupted: {attempt.tell()}")


def _revert_packages(context: Context) -> None:
    pending = context.state.pending.packages
    if not pending:
        return
    upgrade = Upgrade(context.store.packages, context.store.kept_packages, Apt(pending.lock_timeout))
    if upgrade.has_way_back():
        context.report(None, "going back to the old TensorRT")
        upgrade.revert(pending.held)
        context.warn("The old TensorRT packages are installed again.")
    else:
        context.warn("The new TensorRT stays, since there is no way back. The live engines do not load.")
    context.intend(packages=None)


def _mend(context: Context) -> None:
    context.warn(*(f"{path} was damaged or missing, and is restored" for path in context.contents.damaged()))
    context.contents.mend()
    if not context.state.pending.switch:
        context.note_switch(Reason.UNKNOWN)  # if the link was moved by hand


def settle(context: Context) -> list[FleetError]:
    """A step that fails must not keep the later ones from running: services come back whatever happens."""
    undoing = (_revert_packages, conditions.restore_power_mode, conditions.restore_clocks, switching.end_switch)
    return failures_of(
        *(partial(step, context) for step in (_close_attempts, _mend, *undoing, conditions.start_services))
    )


def tidy(context: Context, *, succeeded: bool) -> None:
    store = context.store
    if context.state.pending != Pending() or context.contents.damaged():
        return
    kept = context.contents.prune(context.options.keep_releases)
    ordered = [model.without_samples() if succeeded else model for model in context.order.models]
    models = [*ordered, *(model for release in kept for model in release.recipes().values())]
    context.blobs.prune({context.digests.digest(store.worker), *(digest for each in models for digest in each.files())})
    latest = {attempt.model: f"{attempt.model}.{attempt.key[:16]}" for attempt in context.journal.attempts}
    for path in entries(store.built):
        if succeeded or path.name not in latest.values():
            remove(path)
    for path in (*entries(store.logs)[:-_LOGS_KEPT], *store.private.rglob(".*.tmp"), *store.releases.glob("*/.*.tmp")):
        remove(path)
    remove(store.unfinished)
    context.journal.compact()
    keep_reserve(store)
