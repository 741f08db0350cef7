# GNU General Public License v3.0+ (see COPYING)
"""Install TensorRT or prefetch its upgrade, from the system's sources and tensorrt_source."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Iterator

from .._board.facts import read_l4t
from .._contract.order import PackageSource, PackageUpgrade
from .._errors import Cause, FleetError
from .._store.blobs import Blobs
from .._store.contents import StoreContents
from .._store.layout import Store
from .._system.apt import Apt
from .._system.digests import DigestCache
from .._system.dpkg import dependencies, installed_packages
from .._system.files import entries, locked, make_directory, remove
from .._tensorrt import packages, support
from .._tensorrt.installation import packaged_version, trtexec_path
from .._tensorrt.source import MAX_BYTES, apt_with
from .._tensorrt.upgrade import Upgrade, keep_installed
from .._tensorrt.versions import VersionSpec


class Packaging:
    def __init__(self, store: Store, source: PackageSource | None, lock_timeout: int) -> None:
        self._store = store
        self._source = source
        self._lock_timeout = lock_timeout
        self._installed = installed_packages()
        self._l4t = read_l4t(self._installed)

    def _repository_deb(self) -> Path:
        """The local repository that tensorrt_source names: the controller has sent it, or it is downloaded."""
        source = self._source or PackageSource()
        blobs = Blobs(self._store, DigestCache(self._store.digests))
        digest = source.sha256 or ""
        if not source.url:
            return blobs.require(digest)
        from .._system.web import Client  # urllib is slow to load

        return blobs.download(digest, source.url, Client(), limit=MAX_BYTES)

    @contextlib.contextmanager
    def _apt(self) -> Iterator[Apt]:
        try:
            if self._source:
                self._store.create()
            yield apt_with(self._source, self._store.source, self._repository_deb, self._lock_timeout)
        finally:
            if self._source and self._source.apt:  # the line may contain a password
                remove(self._store.source)

    def choose(self, spec: VersionSpec) -> str:
        """The version that the device will have, as apt names it."""
        with self._apt() as tool:
            current = packaged_version(self._installed)
            if current and spec.matches(current):
                package = self._installed.get(packages.TOOL)
                return package.version if package else current
            update_failure = tool.update()
            return support.choose(spec, list(tool.offers(packages.TOOL)), self._l4t, update_failure)

    def prefetch(self, wanted: PackageUpgrade) -> list[str]:
        """Returns the packages that the upgrade will remove."""
        with self._apt() as tool:
            upgrade = Upgrade(self._store.packages, self._store.kept_packages, tool)
            changes = upgrade.prefetch(
                wanted.version, self._l4t, allow_no_way_back=wanted.allow_no_way_back, keeps=bool(self._source)
            )
        return [change.name for change in changes if not change.new]

    def prefetch_while_serving(self, wanted: PackageUpgrade) -> list[str]:
        """Prefetch with no job, so that the application need not stop for it."""
        with locked(self._store.create().submit_lock):
            # An upgrade that is under way needs the packages that were prefetched for it, to go on or to go back.
            if self._store.worker_runs() or StoreContents(self._store).state.pending.packages:
                return []
            return self.prefetch(wanted)

    def _forecast(self, spec: VersionSpec | None, hold: bool) -> list[str]:
        """Guess the changes, for when apt cannot be asked: it has no lists yet, or lacks tensorrt_source."""
        if not spec:
            return packages.pending_changes(self._installed, self._l4t, hold)
        support.require_supported(spec.prefix, self._l4t)
        is_same = spec.matches(packaged_version(self._installed) or "")
        removals = [] if is_same else packages.likely_removals(dependencies())
        changes = [f"install TensorRT {spec.text}".strip()]
        changes.extend(f"remove {name}" for name in removals)
        return changes

    def _keep_packages(self, tool: Apt, pins: list[str]) -> None:
        directory = make_directory(self._store.source / "downloaded")
        for pin in pins:
            if "=" in pin:
                name, version = pin.split("=", 1)
                tool.download(name, version, directory)
        keep_installed(self._store.kept_packages, entries(directory))
        remove(self._store.source)

    def install(self, wanted: VersionSpec, *, hold: bool, check_mode: bool) -> list[str]:
        """Returns the changes, in words."""
        current = packaged_version(self._installed)
        spec: VersionSpec | None = wanted
        if current and wanted.matches(current):  # if only trtexec is missing, the library stays as it is
            spec = None if trtexec_path() else VersionSpec(current)
        tool = Apt(self._lock_timeout)
        if not (spec or packages.pins(tool, None, self._l4t)):
            return packages.install(tool, [], hold=hold, check_mode=check_mode)
        if check_mode and (self._source or not spec or not tool.offers(packages.TOOL)):
            return self._forecast(spec, hold)
        support.require_supported(spec.prefix if spec else (), self._l4t)
        with self._apt() as tool:
            return self._install_with(tool, spec, hold=hold, check_mode=check_mode)

    def _install_with(self, tool: Apt, spec: VersionSpec | None, *, hold: bool, check_mode: bool) -> list[str]:
        update_failure = None if check_mode else tool.update()
        version = support.choose(spec, list(tool.offers(packages.TOOL)), self._l4t, update_failure) if spec else None
        pins = packages.pins(tool, version, self._l4t)
        try:
            changes = packages.install(tool, pins, hold=hold, check_mode=check_mode)
        except FleetError as error:
            if update_failure and error.cause == Cause.APT:  # the failed update is the likelier cause
                raise update_failure from None
            raise error from None
        if self._source:
            self._keep_packages(tool, pins)
        return changes
