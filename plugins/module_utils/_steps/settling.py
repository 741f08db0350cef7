# GNU General Public License v3.0+ (see COPYING)
"""Leave the device whole, whatever became of a job. Run before each job, after it, and at boot."""

from __future__ import annotations

from .._agent.black_box import close_interrupted
from .._builders.supervise import end_orphan
from .._contract.history import Reason
from .._errors import FleetError, failures_of
from .._store.releases import StoredRelease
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
    return failures_of(
        lambda: _close_attempts(context),
        lambda: _mend(context),
        lambda: _revert_packages(context),
        lambda: conditions.restore_power_mode(context),
        lambda: conditions.restore_clocks(context),
        lambda: switching.end_switch(context),
        lambda: conditions.start_services(context),
    )


def _prune_blobs(context: Context, kept: list[StoredRelease], *, succeeded: bool) -> None:
    models = [model.without_samples() if succeeded else model for model in context.order.models]
    for release in kept:
        models += release.recipes().values()
    wanted = {context.digests.digest(context.store.worker)}
    for model in models:
        wanted.update(model.files())
    context.blobs.prune(wanted)


def tidy(context: Context, *, succeeded: bool) -> None:
    store = context.store
    if context.state.pending != Pending() or context.contents.damaged():
        return
    kept = context.contents.prune(context.options.keep_releases)
    _prune_blobs(context, kept, succeeded=succeeded)

    # After a failure, the latest engine of each model goes on waiting for the rest of its release.
    latest = {attempt.model: f"{attempt.model}.{attempt.key[:16]}" for attempt in context.journal.attempts}
    for path in entries(store.built):
        if succeeded or path.name not in latest.values():
            remove(path)

    old_logs = entries(store.logs)[:-_LOGS_KEPT]
    temporary_files = [*store.private.rglob(".*.tmp"), *store.releases.glob("*/.*.tmp")]
    for path in old_logs + temporary_files:
        remove(path)
    remove(store.unfinished)
    context.journal.compact()
    keep_reserve(store)
