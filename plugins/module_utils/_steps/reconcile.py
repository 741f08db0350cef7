# GNU General Public License v3.0+ (see COPYING)
"""Bring a device to what an order says. It needs nothing but the order and its files, and is safe to repeat."""

from __future__ import annotations

import contextlib

from .._agent import boot_unit, jetpack, metrics
from .._agent.health import require_health_command
from .._agent.inspection import Inspection
from .._agent.packaging import Packaging
from .._builders.choice import builder_of
from .._contract.history import RejectionCause
from .._contract.order import Action, Model, PackageUpgrade
from .._engines.kept_engines import require_kept
from .._errors import Cause, FleetError, failures_of, not_staged, tolerating
from .._store.state import PendingPackages
from .._system.apt import Apt
from .._system.busy import require_idle
from .._system.dpkg import upstream_version
from .._system.files import remove
from .._tensorrt import packages
from .._tensorrt.upgrade import Upgrade
from .._tensorrt.versions import VersionSpec
from . import conditions, preflight, trial
from .context import Context
from .releasing import release_ordered
from .setting_up import set_up


def _download_onnx(context: Context, model: Model) -> None:
    def tell(line: str) -> None:
        context.report(model.name, f"downloading {line}")

    if model.url and model.is_downloaded and not context.blobs.has(model.onnx):
        from .._system.web import Client, public_url  # urllib is slow to load, and most jobs need none

        tell(public_url(model.url))
        context.blobs.download(model.onnx, model.url, Client(model.url_headers), tell=tell)


def _upgrade_of(context: Context, wanted: PackageUpgrade) -> Upgrade:
    return Upgrade(context.store.packages, context.store.kept_packages, Apt(wanted.lock_timeout))


def _prefetch_packages(context: Context, wanted: PackageUpgrade) -> None:
    with tolerating(Cause.APT):
        _upgrade_of(context, wanted).require_prefetched(wanted.version)
        return
    context.report(None, f"fetching TensorRT {wanted.version}")
    Packaging(context.store, context.order.source, wanted.lock_timeout).prefetch(wanted)


def _change_packages(context: Context, wanted: PackageUpgrade) -> Inspection:
    upgrade = _upgrade_of(context, wanted)
    upgrade.require_prefetched(wanted.version)
    context.require_window()
    context.report(None, f"installing TensorRT {wanted.version}")
    context.intend(packages=PendingPackages(upgrade.note_marks(), wanted.lock_timeout))
    upgrade.apply(hold=wanted.hold)
    device = context.inspect()
    installation = device.require_installation()
    VersionSpec(upstream_version(wanted.version)).require(installation)
    builder_of(installation).require_working()
    return device


def _pending_upgrade(device: Inspection) -> PackageUpgrade | None:
    wanted = device.order.upgrade
    installed = device.packages.get(packages.TOOL)
    if wanted and installed and installed.version == wanted.version:
        return None
    return wanted


def _tell_what_a_reboot_has_changed(context: Context, device: Inspection) -> None:
    """The controller has shown only the reasons for a build that it could know before the reboot."""
    if context.files and context.files.reboots.exists():
        for name in device.models_needing_builder():
            context.report(name, "; ".join(device.verdicts[name].reasons))


def _review_rejections(context: Context, device: Inspection) -> None:
    """A failed health check counts while its release is declared, and until trt_engines_retry."""
    order = context.order
    state = context.state
    if device.rejections:
        raise FleetError(device.rejections[0].message, Cause.REJECTED)
    if order.action in (Action.BUILD, Action.ACTIVATE) and not order.partial:
        state.rejections = [entry for entry in state.rejections if entry.why != RejectionCause.HEALTH]
    elif order.options.retry:
        state.rejections = [entry for entry in state.rejections if entry not in device.failed_health]
    context.contents.save()


def _keep_options(context: Context, device: Inspection) -> None:
    """Keep the options for the boot unit, and apply them to a probation that is under way."""
    old_metrics_file = context.contents.options.metrics_file
    if old_metrics_file and old_metrics_file != context.options.metrics_file:
        metrics.discard(old_metrics_file)
    context.contents.keep_options(context.options)

    terms = context.contents.open_probation
    seconds = context.options.probation
    if terms and seconds is not None:
        if seconds:
            context.state.probation = terms.replace(probation=terms.probation.replace(seconds=seconds))
        else:
            context.state.probation = None
        context.contents.save()
    context.warn(*boot_unit.arrange(context.store, context.order, publishes=bool(device.claims)))


def _take_the_board(context: Context, device: Inspection, until_settled: contextlib.ExitStack) -> Inspection:
    """All that takes time and needs no GPU has come before, while the application still served."""
    if quarantine := device.quarantine():
        raise quarantine
    has_waited = conditions.take_the_gpu(context, until_settled)
    if has_waited:
        device = context.inspect()
    preflight.cool_down(context)
    require_idle(context.options.busy_command)
    context.require_wanted()
    if device.board.is_jetson:
        conditions.lock_clocks(context)
    conditions.stop_services(context)
    return device


def _reconcile_engines(context: Context, until_settled: contextlib.ExitStack) -> None:
    order = context.order
    if order.options.retry:  # before the inspection, which counts the resets
        context.journal.forgive(before_job=context.number)
    device = context.inspect()
    _tell_what_a_reboot_has_changed(context, device)
    _review_rejections(context, device)
    require_kept(device)
    if not context.at_boot:
        require_health_command(device)
    if not context.at_boot and order.action != Action.ROLLBACK:
        _keep_options(context, device)
    if order.action == Action.ACTIVATE and device.models_needing_builder():
        raise not_staged(device.models_needing_builder())

    for verdict in device.verdicts.values():
        if verdict.model:
            _download_onnx(context, verdict.model)
    if upgrade := _pending_upgrade(device):
        _prefetch_packages(context, upgrade)
    if upgrade or device.models_needing_builder():
        device = _take_the_board(context, device, until_settled)
    if upgrade:
        device = _change_packages(context, upgrade)

    release_ordered(context, device)
    if order.upgrade:
        _upgrade_of(context, order.upgrade).finish()
        remove(context.store.source)


def reconcile(context: Context, until_settled: contextlib.ExitStack) -> None:
    """What the job borrows is noted in the store, or entered in ``until_settled``."""
    context.require_wanted()
    trial.note_health_before(context)
    set_up(context)
    failures = failures_of(lambda: _reconcile_engines(context, until_settled))
    if context.order.jetpack:  # even after a failure: all that is left of the upgrade is a rebuild
        jetpack.finish(context.store)
    if failures:
        raise failures[0]
