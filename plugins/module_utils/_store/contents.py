# GNU General Public License v3.0+ (see COPYING)
"""All that a store holds. What is damaged is read from what is left, and never taken to be absent."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Mapping

from .._contract.engine import EngineRecord
from .._contract.history import HISTORY_KEPT, ModelChange, Reason, Switch
from .._contract.order import Model, Options
from .._engines.claims import claims_of
from .layout import FORMAT, Store
from .releases import Manifest, StoredRelease, create_release, delete_release, point_current, release_names
from .spare import FileWithSpare
from .state import DeviceState, Pending, ProbationTerms


def _switch(
    before: StoredRelease, after: StoredRelease, reason: Reason, time: str | None = None, run: str = ""
) -> Switch:
    old, new = ({name: each.as_version() for name, each in side.engines.items()} for side in (before, after))
    changes = {
        name: ModelChange(old.get(name), new.get(name)) for name in {**old, **new} if old.get(name) != new.get(name)
    }
    return Switch(time, reason, after.name, after.versions, changes, run)


class StoreContents:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._releases: dict[str | None, StoredRelease] = {}
        self._file = store.with_spare(store.state, DeviceState.from_json)
        self._options = store.with_spare(store.options, Options.from_json, 0o600)
        self.state = self._file.content or DeviceState(Pending(), {}, [])
        if self.state.recent is None:
            self._complete_state()

    def _complete_state(self) -> None:
        """From the releases: for a store of release 0.1.0, or one that has lost its state."""
        state, names = self.state, release_names(self._store)
        name = state.pending.switch.end_at if state.pending.switch else self._linked() or max(names, default=None)
        state.recent = []
        while name in names and name not in state.recent:
            state.recent.append(name)
            name = self.release(name).previous
        # Release 0.1.0 kept no count, but each release that it rejected took a number.
        state.last_release = state.last_release or int(max(names, default="0")) + len(state.rejections)
        chain = [self.release(each) for each in (None, *reversed(state.recent))]
        state.history = [_switch(before, after, Reason.UNKNOWN) for before, after in zip(chain, chain[1:])]
        if state.history and any(each.returned_to == chain[-1].name for each in state.rejections):
            state.history[-1] = state.history[-1].replace(reason=Reason.ROLLBACK)
        for name, record in {name: record for each in chain for name, record in each.engines.items()}.items():
            copies = [path for path, copy in state.published.items() if copy.sha256 == record.sha256]
            recipe = chain[-1].recipes().get(name, Model(name, ""))
            state.claims += claims_of(recipe.replace(publish=list(dict.fromkeys([*record.publish, *copies]))))
        state.claims.sort(key=lambda claim: claim.model in chain[-1].engines)

    def _linked(self) -> str | None:
        name = Path(os.readlink(self._store.current)).name if self._store.current.is_symlink() else None
        return name if self.release(name).engines or name in release_names(self._store) else None

    def release(self, name: str | None) -> StoredRelease:
        if name not in self._releases:
            self._releases[name] = StoredRelease(self._store, name)
        return self._releases[name]

    @property
    def live(self) -> StoredRelease:
        """If the link is gone, the release that it should lead to."""
        pending = self.state.pending.switch
        return self.release(
            self._linked() or (pending.end_at if pending else next(iter(self.state.recent or []), None))
        )

    @property
    def staged(self) -> StoredRelease:
        return self.release(self.state.staged)

    @property
    def kept(self) -> list[StoredRelease]:
        """The live release, and those that were before it."""
        return [self.release(name) for name in dict.fromkeys([self.live.name, *(self.state.recent or [])]) if name]

    @property
    def open_probation(self) -> ProbationTerms | None:
        terms = self.state.probation
        return terms if terms and terms.probation.is_open and terms.release == self.live.name else None

    def all_releases(self) -> list[StoredRelease]:
        return [self.release(name) for name in dict.fromkeys([self.live.name, *release_names(self._store)])]

    @property
    def options(self) -> Options:
        """Those of the last job, for the boot unit."""
        return self._options.content or Options()

    def keep_options(self, options: Options) -> None:
        if options.lasting() != self._options.content:
            self._options.write(options.lasting())

    def damaged(self) -> list[Path]:
        files: list[FileWithSpare[Any]] = [self._store.read_marker(), self._file, self._options]
        found = [each.path for each in files if each.is_damaged]
        found += [path for each in (*self.kept, self.staged) for path in each.damaged_records()]
        if self.live.name:
            found += [self._store.marker] * (not self._store.marker.exists())
            found += [self._store.current] * (self._linked() != self.live.name)
        return list(dict.fromkeys(found))

    def mend(self) -> None:
        self._store.read_marker().mend({"format": FORMAT})
        self._options.mend(Options() if self._options.is_damaged else None)
        self._file.mend(self.state)
        for release in (*self.kept, self.staged):
            release.mend()
        if self._linked() != self.live.name:
            point_current(self._store, self.live.name)

    def save(self) -> None:
        self._file.write(self.state)

    def intend(self, **changes: Any) -> None:
        """None stands for a change that is over."""
        before, self.state.pending = self.state.pending, self.state.pending.replace(**changes)
        if any(changes.values()) or self.state.pending != before:
            self.save()

    def note_switch(self, reason: Reason, time: str | None, run: str) -> None:
        """Unless the history ends with what is live already. The caller saves."""
        history, live = self.state.history, self.live
        name, versions = (history[-1].release, history[-1].versions) if history else (None, {})
        if (name, versions) != (live.name, live.versions):
            # After a reboot the time may be an old one, and the history must not run backwards.
            time = max(filter(None, [time, history[-1].time if history else None]), default=None)
            history[:] = [*history, _switch(self.release(name), live, reason, time, run)][-HISTORY_KEPT:]

    def create(
        self, records: Mapping[str, EngineRecord], files: Mapping[tuple[str, str | None], Path]
    ) -> StoredRelease:
        """Under a number that no release had before."""
        self.state.last_release = 1 + max([self.state.last_release, *map(int, release_names(self._store))])
        self.save()
        name = f"{self.state.last_release:06d}"
        release = self._releases[name] = create_release(
            self._store, name, Manifest(self.live.name, dict(records)), files
        )
        release.mend()
        return release

    def prune(self, keep: int) -> list[StoredRelease]:
        """Returns those that stay."""
        terms = self.open_probation
        way_back = terms.way_back.end_at if terms and terms.way_back else None
        kept = [release for rank, release in enumerate(self.kept) if rank < keep or release.name == way_back]
        stay = [*kept, self.staged]
        models = {name for release in stay for name in release.engines}
        self.state.recent = [release.name for release in kept if release.name]
        self.state.claims = [claim for claim in self.state.claims if claim.model in models]
        self.save()
        for name in set(release_names(self._store)) - {release.name for release in stay}:
            if self.release(name).has_manifest:  # or else nothing tells that it is ours to delete
                delete_release(self._store, name)
        return stay
