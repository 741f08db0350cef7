# GNU General Public License v3.0+ (see COPYING)
"""A device held against an order. The survey reports this and the worker acts on it, so the two agree."""

from __future__ import annotations

from pathlib import Path

from .._board import clocks, facts
from .._contract.order import Action, Model, Order
from .._contract.release import PinnedModel
from .._contract.report import BoardFacts, EngineAction, EngineState, Installation
from .._engines import staleness
from .._engines.attempt import strikes
from .._engines.claims import as_declared, standing
from .._engines.key import Platform, differences, key_parts
from .._engines.rejections import in_force
from .._engines.staleness import Verdict
from .._errors import Cause, FleetError
from .._store.holdings import Holdings
from .._store.journal import Journal
from .._store.layout import Store
from .._store.releases import StoredRelease
from .._system.digests import DigestCache
from .._system.dpkg import installed_packages, upstream_version
from .._tensorrt.installation import find_installation, not_installed


class Inspection:
    def __init__(self, store: Store, order: Order, digests: DigestCache, holdings: Holdings) -> None:
        self.store, self.order, self.digests, self.holdings = store, order, digests, holdings
        self.packages = installed_packages()
        board = BoardFacts.from_json(facts.gather(self.packages, store.root))
        self.board = board.replace(clocks_unit_is_outdated=clocks.unit_is_outdated())
        self.installation = found = find_installation(order.options, self.packages, self.board.is_jetson)
        self.platform = Platform(
            builder=found.builder if found else None,
            version=found.version if found else None,
            module=self.board.module,
            compute_capability=self.board.compute_capability or (found.gpu if found else None),
            gpu_mask=self.board.gpu_mask,
        )
        self.live, self.state = holdings.live, holdings.state
        self.journal = Journal(store)
        version = upstream_version(order.upgrade.version) if order.upgrade else self.platform.version
        self.failed_health = in_force(self.state.rejections, order, self.live.engines, version)
        self.rejections = [] if order.options.retry or order.goes_back else self.failed_health
        self.verdicts = self._judge()
        self.claims = as_declared(self.state.claims, order.models)
        if order.publishing:
            self.claims = as_declared(self.claims, order.publishing)

    def _judge(self) -> dict[str, Verdict]:
        order = self.order
        verdicts = {model.name: self._judge_model(model) for model in order.models}
        for name, wanted in order.release.models.items() if order.release else ():
            if name not in verdicts:
                verdicts[name] = self._judge_kept(name, wanted)

        for name in self.live.engines:
            if name in verdicts:
                continue
            if name in order.absent or order.release:
                why = "it is declared absent" if name in order.absent else "it is not in the release"
                verdicts[name] = Verdict(name, self.judge_alone(self.live, name).state, [why], EngineAction.REMOVE)
            else:
                verdicts[name] = self._judge_carried(name)
        return verdicts

    def _judge_carried(self, name: str) -> Verdict:
        """A live model stays in the release, so it has to work: it is built as it was declared when it went live."""
        verdict = self.judge_alone(self.live, name)
        is_broken = verdict.state == EngineState.INVALID or self.live.engines[name].is_salvaged
        may_build = not self.order.partial and self.order.action != Action.ROLLBACK
        if is_broken and may_build and name in self.live.recipes():
            return self._judge_model(self.live.recipes()[name])
        return verdict

    def keeping(self, name: str, wanted: PinnedModel) -> list[StoredRelease]:
        """The releases that have this model, the live one first."""
        engine = self.order.engines.get(name, "")
        return [
            release
            for release in (*self.holdings.kept, self.holdings.staged)
            if name in release.engines
            and release.engines[name].pinned() == wanted
            and release.engines[name].sha256.startswith(engine)
        ]

    def _judge_kept(self, name: str, wanted: PinnedModel) -> Verdict:
        """A model that the order names, and does not bring."""
        keeping = self.keeping(name, wanted)
        is_live = self.live in keeping
        if is_live and self.judge_alone(self.live, name).state != EngineState.INVALID:
            return self._judge_carried(name)

        state = EngineState.OUTDATED if name in self.live.engines else EngineState.MISSING
        reasons = [f"it should run {wanted.version}"]
        if is_live:
            state = EngineState.INVALID
        for release in keeping:
            if self.judge_alone(release, name).state != EngineState.INVALID:
                return Verdict(name, state, reasons, EngineAction.SWITCH, source=release.name)
        if is_live:
            return self._judge_carried(name)

        recipes = [release.recipes()[name] for release in keeping if name in release.recipes()]
        if recipes and self.order.action != Action.ROLLBACK:
            return self._judge_model(recipes[0])
        return Verdict(name, state, reasons, EngineAction.BUILD)

    def lacking(self) -> list[str]:
        """The models that the order names and does not bring, and of which no working engine is here."""
        brought = {model.name for model in self.order.models}
        return [
            name
            for name, verdict in self.verdicts.items()
            if name not in brought
            and (verdict.action == EngineAction.BUILD or (verdict.state == EngineState.INVALID and not verdict.action))
        ]

    def judge_alone(self, release: StoredRelease, name: str) -> Verdict:
        return staleness.judge_alone(name, release.engines[name], release.damage(name, self.digests), self.platform)

    def _judge_model(self, model: Model) -> Verdict:
        for path in model.device_plugins:
            if not Path(path).is_file():
                raise FleetError(
                    f"{model.name}: device_plugins names {path}, which the device lacks.", Cause.MISSING_LIBRARY
                )
        parts = key_parts(model, self.platform, [self.digests.digest(Path(path)) for path in model.device_plugins])
        options = self.order.options.lasting() if self.order.action == Action.ACTIVATE else self.order.options

        def judge_in(release: StoredRelease) -> Verdict:
            record = release.engines.get(model.name)
            damage = release.damage(model.name, self.digests) if record else None
            return staleness.judge(model, parts, record, damage, options)

        verdict, live = judge_in(self.live), self.live.engines.get(model.name)
        for release in (self.holdings.staged, *(self.holdings.kept[1:] if verdict.action else [])):
            record = release.engines.get(model.name)
            if (
                not record
                or differences(record.parts, parts)[0]
                or not (verdict.action or (live and record.job > live.job))
            ):
                continue
            action = judge_in(release).action or EngineAction.SWITCH
            if action == EngineAction.SWITCH or (action, verdict.action) == (EngineAction.CHECK, EngineAction.BUILD):
                reasons = verdict.reasons or ["a new engine is staged"]
                verdict = verdict._replace(action=action, source=release.name, reasons=reasons)
            if action == EngineAction.SWITCH:
                break
        return staleness.with_what_needs_no_build(verdict, model, live)

    def source(self, verdict: Verdict) -> StoredRelease:
        return self.holdings.release(verdict.source) if verdict.source else self.live

    def uses_builder(self) -> list[str]:
        return [name for name, each in self.verdicts.items() if each.action in (EngineAction.BUILD, EngineAction.CHECK)]

    def is_staged(self) -> bool:
        """Whether there is something to switch, and the staged release holds all of it."""
        staged, changing = self.holdings.staged, [each for each in self.verdicts.values() if each.action]

        def waits(verdict: Verdict) -> bool:
            record = staged.engines.get(verdict.name)
            if not record or verdict.action == EngineAction.REMOVE:
                return not record and verdict.action == EngineAction.REMOVE
            source = self.source(verdict).engines[verdict.name]
            files = verdict.model.companion_digests if verdict.model else source.files
            return record.sha256 == source.sha256 and record.files == files

        is_ready = staged.name and (changing or self.moved_paths()) and not self.uses_builder()
        return bool(is_ready) and all(map(waits, changing))

    def moved_paths(self) -> list[str]:
        """The live models whose copies are declared elsewhere than they are."""
        now, wanted = (set(standing(each, self.live.engines).values()) for each in (self.state.claims, self.claims))
        return sorted({claim.model for claim in now ^ wanted})

    def damaged_companions(self) -> list[tuple[str, str]]:
        files = ((name, companion) for name, record in self.live.engines.items() for companion in record.files)
        return [each for each in files if not self.live.is_intact(*each, self.digests)]

    def require_installation(self) -> Installation:
        if not self.installation:
            raise not_installed(self.order.options, self.board.is_jetson)
        return self.installation

    def resets(self) -> int:
        return len(strikes(self.journal.attempts))

    def quarantine(self) -> FleetError | None:
        if self.resets() < self.order.options.max_resets:
            return None
        told = "; ".join(f"{attempt.model} {attempt.tell()}" for attempt in strikes(self.journal.attempts))
        return FleetError(
            f"Builds have reset this device {self.resets()} times ({told}), so it builds no more. Check its power "
            "supply and module (collect_diagnostics gathers the evidence), then run with -e trt_engines_retry=true.",
            Cause.QUARANTINED,
        )
