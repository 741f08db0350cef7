# GNU General Public License v3.0+ (see COPYING)
"""A store's releases compared with an order. Pure, so the controller can do it for a device that it cannot ask."""

from __future__ import annotations

import abc
from typing import Generic, Mapping, Protocol, Sequence, TypeVar

from .._contract.engine import EngineRecord
from .._contract.history import Rejection
from .._contract.interface import Interfaces
from .._contract.order import Action, Model, Order
from .._contract.release import PinnedModel
from .._contract.report import BoardFacts, EngineAction, EngineState, EngineStatus, EngineWork, Installation
from .._system.dpkg import upstream_version
from . import staleness
from .attempt import BuildAttempt, attempts_at
from .claims import Claim, as_declared, claims_in_force
from .interface import breaks, interface_of
from .key import Platform, build_digest, differences, key_parts
from .rejections import in_force
from .staleness import EngineVerdict


class KeptRelease(Protocol):
    @property
    def name(self) -> str | None: ...

    @property
    def engines(self) -> Mapping[str, EngineRecord]: ...

    def recipes(self) -> Mapping[str, Model]: ...


R = TypeVar("R", bound=KeptRelease)


def platform_of(board: BoardFacts, installation: Installation | None) -> Platform:
    return Platform(
        builder=installation.builder if installation else None,
        version=installation.version if installation else None,
        module=board.module,
        compute_capability=board.compute_capability or (installation.gpu if installation else None),
        gpu_mask=board.gpu_mask,
    )


class StoreJudgement(abc.ABC, Generic[R]):
    def __init__(
        self,
        order: Order,
        platform: Platform,
        *,
        live: R,
        kept: Sequence[R],
        staged: R,
        claims: Sequence[Claim],
        rejections: Sequence[Rejection],
    ) -> None:
        """``kept`` begins with the live release, if there is one."""
        self.order = order
        self.platform = platform
        self.live = live
        self.kept = kept
        self.staged = staged
        tensorrt = upstream_version(order.upgrade.version) if order.upgrade else platform.version
        self.failed_health = in_force(rejections, order, live.engines, tensorrt)
        self.rejections = [] if order.options.retry or order.goes_back else self.failed_health
        self.verdicts = self._judge()
        self.claims_before = claims
        self.claims = as_declared(claims, order.models)
        if order.publishing:
            self.claims = as_declared(self.claims, order.publishing)

    @abc.abstractmethod
    def _damage(self, release: R, name: str) -> str | None: ...

    @abc.abstractmethod
    def _plugin_digest(self, model: Model, path: str) -> str: ...

    def _judge(self) -> dict[str, EngineVerdict]:
        order = self.order
        verdicts = {model.name: self._judge_model(model) for model in order.models}
        if order.release:
            for name, wanted in order.release.models.items():
                if name not in verdicts:
                    verdicts[name] = self._judge_kept(name, wanted)
        for name in self.live.engines:
            if name not in verdicts:
                verdicts[name] = self._judge_unnamed(name)
        return verdicts

    def _judge_unnamed(self, name: str) -> EngineVerdict:
        """Judge a live model that the order does not ask for."""
        if name in self.order.absent:
            reason = "it is declared absent"
        elif self.order.release:
            reason = "it is not in the release"
        else:
            return self._judge_carried(name)
        return EngineVerdict(name, self.judge_alone(self.live, name).state, [reason], EngineAction.REMOVE)

    def _judge_carried(self, name: str) -> EngineVerdict:
        """A live model stays in the release, so it has to work: it is built as it was declared when it went live."""
        verdict = self.judge_alone(self.live, name)
        is_broken = verdict.state == EngineState.INVALID or self.live.engines[name].is_salvaged
        may_build = not self.order.partial and self.order.action != Action.ROLLBACK
        if is_broken and may_build and name in self.live.recipes():
            return self._judge_model(self.live.recipes()[name])
        return verdict

    def releases_with(self, name: str, wanted: PinnedModel) -> list[R]:
        """The releases that have this model, the live one first."""
        engine_digest = self.order.engines.get(name, "")
        return [
            release
            for release in (*self.kept, self.staged)
            if name in release.engines
            and release.engines[name].pinned() == wanted
            and release.engines[name].sha256.startswith(engine_digest)
        ]

    def _judge_kept(self, name: str, wanted: PinnedModel) -> EngineVerdict:
        """Judge a model that the order names, and does not bring."""
        releases = self.releases_with(name, wanted)
        is_live = self.live in releases
        if is_live and self._loads(self.live, name):
            return self._judge_carried(name)

        if is_live:
            state = EngineState.INVALID
        elif name in self.live.engines:
            state = EngineState.OUTDATED
        else:
            state = EngineState.MISSING
        reasons = [f"it should run {wanted.version}"]
        for release in releases:
            if self._loads(release, name):
                return EngineVerdict(name, state, reasons, EngineAction.SWITCH, source=release.name)
        if is_live:
            return self._judge_carried(name)

        recipes = [release.recipes()[name] for release in releases if name in release.recipes()]
        if recipes and self.order.action != Action.ROLLBACK:
            return self._judge_model(recipes[0])
        return EngineVerdict(name, state, reasons, EngineAction.BUILD)

    def lacking(self) -> list[str]:
        """The models that the order names and does not bring, and of which no working engine is here."""
        brought = {model.name for model in self.order.models}
        lacking = []
        for name, verdict in self.verdicts.items():
            stays_invalid = verdict.state == EngineState.INVALID and not verdict.action
            if name not in brought and (verdict.action == EngineAction.BUILD or stays_invalid):
                lacking.append(name)
        return lacking

    def judge_alone(self, release: R, name: str) -> EngineVerdict:
        return staleness.judge_alone(name, release.engines[name], self._damage(release, name), self.platform)

    def _loads(self, release: R, name: str) -> bool:
        return self.judge_alone(release, name).state != EngineState.INVALID

    def _judge_model(self, model: Model) -> EngineVerdict:
        """Judge the live engine, and then look whether the staged release or a kept one saves work."""
        plugin_digests = [self._plugin_digest(model, path) for path in model.device_plugins]
        parts = key_parts(model, self.platform, plugin_digests)
        options = (
            self.order.options.without_one_run_options() if self.order.action == Action.ACTIVATE else self.order.options
        )

        def judge_in(release: R) -> EngineVerdict:
            record = release.engines.get(model.name)
            damage = self._damage(release, model.name) if record else None
            return staleness.judge(model, parts, record, damage, options)

        verdict = judge_in(self.live)
        live_record = self.live.engines.get(model.name)
        other_releases = [self.staged]
        if verdict.action:
            other_releases += self.kept[1:]
        for release in other_releases:
            record = release.engines.get(model.name)
            if not record or differences(record.parts, parts).reasons:
                continue
            is_newer = live_record is not None and record.job > live_record.job
            if not (verdict.action or is_newer):
                continue
            action = judge_in(release).action or EngineAction.SWITCH
            saves_a_build = action == EngineAction.CHECK and verdict.action == EngineAction.BUILD
            if action == EngineAction.SWITCH or saves_a_build:
                reasons = verdict.reasons or ["a new engine is staged"]
                verdict = verdict._replace(action=action, source=release.name, reasons=reasons)
            if action == EngineAction.SWITCH:
                break
        return staleness.with_what_needs_no_build(verdict, model, live_record)

    def source(self, verdict: EngineVerdict) -> R:
        if verdict.source is None:
            return self.live
        return next(release for release in (self.staged, *self.kept) if release.name == verdict.source)

    def models_needing_builder(self) -> list[str]:
        """The models whose engines must be built or checked."""
        actions = (EngineAction.BUILD, EngineAction.CHECK)
        return [name for name, verdict in self.verdicts.items() if verdict.action in actions]

    def is_staged(self) -> bool:
        """Whether there is something to switch, and the staged release has all of it."""
        if not self.staged.name or self.models_needing_builder():
            return False
        changing = [verdict for verdict in self.verdicts.values() if verdict.action]
        if not changing:
            return bool(self.moved_paths())
        return all(self._is_change_staged(verdict) for verdict in changing)

    def _is_change_staged(self, verdict: EngineVerdict) -> bool:
        staged = self.staged.engines.get(verdict.name)
        if verdict.action == EngineAction.REMOVE:
            return staged is None
        if staged is None:
            return False
        source = self.source(verdict).engines[verdict.name]
        companions = verdict.model.companion_digests if verdict.model else source.files
        return staged.sha256 == source.sha256 and staged.files == companions

    def moved_paths(self) -> list[str]:
        """The live models whose copies are declared elsewhere than they are."""
        now = set(claims_in_force(self.claims_before, self.live.engines).values())
        wanted = set(claims_in_force(self.claims, self.live.engines).values())
        return sorted({claim.model for claim in now ^ wanted})

    def waits_staged(self) -> bool:
        """Whether the order only stages, and that is done."""
        return self.order.action == Action.STAGE and self.is_staged()

    def actions(self) -> dict[str, EngineWork]:
        if self.waits_staged():
            return {}
        verdicts = self.verdicts.items()
        return {name: EngineWork(verdict.action, verdict.reasons) for name, verdict in verdicts if verdict.action}

    def publishing_work(self) -> list[str]:
        return [] if self.waits_staged() else [f"{name}: publish changed" for name in self.moved_paths()]

    def _engine_status(self, verdict: EngineVerdict, attempts: Sequence[BuildAttempt], current: str) -> EngineStatus:
        record = self.live.engines.get(verdict.name)
        facts = {}
        if record:
            claims = claims_in_force(self.claims_before, self.live.engines).values()
            paths = [claim.path for claim in claims if claim.file == (verdict.name, None)]
            facts = record.to_facts()
            facts.update(path=f"{current}/{verdict.name}.engine", publish=paths, identity=record.identity)
        if verdict.action:
            tried = attempts_at(attempts, verdict.name, verdict.key)
            live_job = record.job if record else 0
            if any(attempt.job > live_job for attempt in tried):
                facts["attempts"] = [attempt.to_facts() for attempt in tried]
        reasons = [] if verdict.state == EngineState.CURRENT else verdict.reasons
        return EngineStatus.from_json({"attempts": [], **facts, "state": verdict.state, "stale_reasons": reasons})

    def engine_statuses(self, attempts: Sequence[BuildAttempt], current: str) -> dict[str, EngineStatus]:
        """``current`` is the path of the link to the live release."""
        return {name: self._engine_status(verdict, attempts, current) for name, verdict in self.verdicts.items()}

    def broken_interfaces(self) -> dict[str, Interfaces]:
        broken = {}
        for model in self.order.models:
            record = self.live.engines.get(model.name)
            if record is None or record.declaration == build_digest(model) or model.name not in self.live.recipes():
                continue
            recipes = [release.recipes().get(model.name) for release in self.kept]
            live, *earlier = [interface_of(recipe) for recipe in recipes if recipe]
            if breaks(live, interface_of(model)):
                broken[model.name] = Interfaces(live, earlier)
        return broken
