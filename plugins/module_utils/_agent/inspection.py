# GNU General Public License v3.0+ (see COPYING)
"""A device compared with an order. The survey reports this and the worker acts on it, so the two agree."""

from __future__ import annotations

from pathlib import Path

from .._board import clocks, facts
from .._contract.order import Model, Order
from .._contract.report import BoardFacts, Installation
from .._engines.attempt import strikes
from .._engines.judgement import StoreJudgement, platform_of
from .._errors import Cause, FleetError
from .._store.contents import StoreContents
from .._store.journal import Journal
from .._store.layout import Store
from .._store.releases import StoredRelease
from .._system.digests import DigestCache
from .._system.dpkg import installed_packages
from .._tensorrt.installation import find_installation, not_installed


class Inspection(StoreJudgement[StoredRelease]):
    def __init__(self, store: Store, order: Order, digests: DigestCache, contents: StoreContents) -> None:
        self.store = store
        self.digests = digests
        self.contents = contents
        self.state = contents.state
        self.journal = Journal(store)
        self.packages = installed_packages()
        board = BoardFacts.from_json(facts.gather(self.packages, store.root))
        self.board = board.replace(clocks_unit_is_outdated=clocks.unit_is_outdated())
        self.installation = find_installation(order.options, self.packages, self.board.is_jetson)
        super().__init__(
            order,
            platform_of(self.board, self.installation),
            live=contents.live,
            kept=contents.kept,
            staged=contents.staged,
            claims=self.state.claims,
            rejections=self.state.rejections,
        )

    def _damage(self, release: StoredRelease, name: str) -> str | None:
        return release.damage(name, self.digests)

    def _plugin_digest(self, model: Model, path: str) -> str:
        if not Path(path).is_file():
            message = f"{model.name}: device_plugins names {path}, which the device lacks."
            raise FleetError(message, Cause.MISSING_LIBRARY)
        return self.digests.digest(Path(path))

    def damaged_companions(self) -> list[tuple[str, str]]:
        """Pairs of a model's name and a file's."""
        return [
            (name, companion)
            for name, record in self.live.engines.items()
            for companion in record.files
            if not self.live.is_intact(name, companion, self.digests)
        ]

    def require_installation(self) -> Installation:
        if not self.installation:
            raise not_installed(self.order.options, self.board.is_jetson)
        return self.installation

    def resets(self) -> int:
        return len(strikes(self.journal.attempts))

    def quarantine(self) -> FleetError | None:
        if self.resets() < self.order.options.max_resets:
            return None
        builds = "; ".join(f"{attempt.model} {attempt.tell()}" for attempt in strikes(self.journal.attempts))
        return FleetError(
            f"Builds have reset this device {self.resets()} times ({builds}), so it builds no more. Check its power "
            "supply and module (collect_diagnostics gathers the evidence), then run with -e trt_engines_retry=true.",
            Cause.QUARANTINED,
        )
