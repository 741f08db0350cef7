# GNU General Public License v3.0+ (see COPYING)
"""All that a store contains. What is damaged is read from what is left, and never taken to be absent."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping, Sequence

from .._contract.engine import EngineRecord
from .._contract.history import HISTORY_KEPT, ModelChange, Reason, Switch
from .._contract.order import Model, Options
from .._engines.claims import claims_of
from .layout import FORMAT, Store
from .releases import Manifest, StoredRelease, create_release, delete_release, point_current, release_names
from .spare import FileWithSpare
from .state import DeviceState, Pending, ProbationTerms


def _switch_between(
    before: StoredRelease, after: StoredRelease, reason: Reason, time: str | None = None, run: str = ""
) -> Switch:
    old = {name: record.as_version() for name, record in before.engines.items()}
    new = {name: record.as_version() for name, record in after.engines.items()}
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    changes = {name: ModelChange(old.get(name), new.get(name)) for name in changed}
    return Switch(time, reason, after.name, after.versions, changes, run)


class StoreContents:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._releases: dict[str | None, StoredRelease] = {}
        self._state_file = store.with_spare(store.state, DeviceState.from_json)
        self._options_file = store.with_spare(store.options, Options.from_json, 0o600)
        self.state = self._state_file.content or DeviceState(Pending(), {}, [])
        if self.state.recent is None:
            self._complete_state()

    def _complete_state(self) -> None:
        """Work the state out from the releases, for a store of 0.1.0 or one that has lost its state."""
        state = self.state
        names = release_names(self._store)
        state.recent = self._trace_recent(names)
        if not state.last_release:
            # A store of 0.1.0 has no count, but each release that it rejected took a number.
            state.last_release = int(max(names, default="0")) + len(state.rejections)
        chain = [self.release(name) for name in (None, *reversed(state.recent))]
        self._recover_history(chain)
        self._recover_claims(chain)

    def _last_live(self, names: Sequence[str]) -> str | None:
        if pending := self.state.pending.switch:
            return pending.end_at
        return self._linked() or max(names, default=None)

    def _trace_recent(self, names: Sequence[str]) -> list[str]:
        """The releases that were live, the latest first. Each manifest names the release before it."""
        name = self._last_live(names)
        recent: list[str] = []
        while name and name in names and name not in recent:
            recent.append(name)
            name = self.release(name).previous
        return recent

    def _recover_history(self, chain: Sequence[StoredRelease]) -> None:
        """``chain`` leads from no release to the live one."""
        history = [_switch_between(before, after, Reason.UNKNOWN) for before, after in zip(chain, chain[1:])]
        if history and any(rejection.returned_to == chain[-1].name for rejection in self.state.rejections):
            history[-1] = history[-1].replace(reason=Reason.ROLLBACK)
        self.state.history = history

    def _recover_claims(self, chain: Sequence[StoredRelease]) -> None:
        """``chain`` leads from no release to the live one."""
        state = self.state
        live = chain[-1]
        latest_records = {name: record for release in chain for name, record in release.engines.items()}
        for name, record in latest_records.items():
            copies = [path for path, copy in state.published.items() if copy.sha256 == record.sha256]
            paths = list(dict.fromkeys([*record.publish, *copies]))
            recipe = live.recipes().get(name, Model(name, ""))
            state.claims += claims_of(recipe.replace(publish=paths))
        state.claims.sort(key=lambda claim: claim.model in live.engines)  # of two claims on a path, the later counts

    def _linked(self) -> str | None:
        """The name of the release that the link `current` leads to, if there is such a release."""
        link = self._store.current
        name = Path(os.readlink(link)).name if link.is_symlink() else None
        if self.release(name).engines or name in release_names(self._store):
            return name
        return None

    def release(self, name: str | None) -> StoredRelease:
        if name not in self._releases:
            self._releases[name] = StoredRelease(self._store, name)
        return self._releases[name]

    @property
    def live(self) -> StoredRelease:
        """The release that the link leads to. If the link is gone, the release that it should lead to."""
        if linked := self._linked():
            return self.release(linked)
        if pending := self.state.pending.switch:
            return self.release(pending.end_at)
        return self.release(self.state.recent[0] if self.state.recent else None)

    @property
    def staged(self) -> StoredRelease:
        return self.release(self.state.staged)

    @property
    def kept(self) -> list[StoredRelease]:
        """The live release, and those that were before it."""
        recent = self.state.recent or []
        return [self.release(name) for name in dict.fromkeys([self.live.name, *recent]) if name]

    @property
    def open_probation(self) -> ProbationTerms | None:
        terms = self.state.probation
        return terms if terms and terms.probation.is_open and terms.release == self.live.name else None

    def all_releases(self) -> list[StoredRelease]:
        return [self.release(name) for name in dict.fromkeys([self.live.name, *release_names(self._store)])]

    @property
    def options(self) -> Options:
        """The options of the last job, for the boot unit."""
        return self._options_file.content or Options()

    def keep_options(self, options: Options) -> None:
        if options.without_one_run_options() != self._options_file.content:
            self._options_file.write(options.without_one_run_options())

    def damaged(self) -> list[Path]:
        files: list[FileWithSpare[Any]] = [self._store.read_marker(), self._state_file, self._options_file]
        damaged = [file.path for file in files if file.is_damaged]
        for release in (*self.kept, self.staged):
            damaged += release.damaged_records()
        if self.live.name:
            if not self._store.marker.exists():
                damaged.append(self._store.marker)
            if self._linked() != self.live.name:
                damaged.append(self._store.current)
        return list(dict.fromkeys(damaged))

    def mend(self) -> None:
        self._store.read_marker().mend({"format": FORMAT})
        self._options_file.mend(Options() if self._options_file.is_damaged else None)
        self._state_file.mend(self.state)
        for release in (*self.kept, self.staged):
            release.mend()
        if self._linked() != self.live.name:
            point_current(self._store, self.live.name)

    def save(self) -> None:
        self._state_file.write(self.state)

    def intend(self, **changes: Any) -> None:
        """Note changes to the device before they are made. None stands for a change that is over."""
        before = self.state.pending
        self.state.pending = before.replace(**changes)
        if any(changes.values()) or self.state.pending != before:
            self.save()

    def note_switch(self, reason: Reason, time: str | None, run: str) -> None:
        """Add what is live to the history, unless that ends with it already. The caller saves."""
        history = self.state.history
        live = self.live
        last = history[-1] if history else Switch(None, Reason.UNKNOWN, release=None, versions={}, changes={})
        if last.release == live.name and last.versions == live.versions:
            return
        # After a reboot the time may be an old one, and the history must not run backwards.
        time = max(filter(None, [time, last.time]), default=None)
        history.append(_switch_between(self.release(last.release), live, reason, time, run))
        del history[:-HISTORY_KEPT]

    def create(
        self, records: Mapping[str, EngineRecord], files: Mapping[tuple[str, str | None], Path]
    ) -> StoredRelease:
        """Create a release, under a number that no release had before."""
        self.state.last_release = 1 + max([self.state.last_release, *map(int, release_names(self._store))])
        self.save()
        name = f"{self.state.last_release:06d}"
        release = create_release(self._store, name, Manifest(self.live.name, dict(records)), files)
        self._releases[name] = release
        release.mend()
        return release

    def prune(self, keep: int) -> list[StoredRelease]:
        """Delete the releases that are no longer needed, and return those that stay."""
        terms = self.open_probation
        way_back = terms.way_back.end_at if terms and terms.way_back else None
        kept = [release for rank, release in enumerate(self.kept) if rank < keep or release.name == way_back]
        staying = [*kept, self.staged]
        models = {name for release in staying for name in release.engines}
        self.state.recent = [release.name for release in kept if release.name]
        self.state.claims = [claim for claim in self.state.claims if claim.model in models]
        self.save()
        for name in set(release_names(self._store)) - {release.name for release in staying}:
            if self.release(name).has_manifest:  # or else nothing tells that it is ours to delete
                delete_release(self._store, name)
        return staying
