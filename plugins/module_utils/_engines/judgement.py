# GNU General Public License v3.0+ (see COPYING)
"""A store's releases held against an order. Pure, so the controller can do it for a device that it cannot ask."""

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
        version = upstream_version(order.upgrade.version) if order.upgrade else platform.version
        self.failed_health = in_force(rejections, order, live.engines, version)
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
        for name, wanted in order.release.models.items() if order.release else ():
            if name not in verdicts:
                verdicts[name] = self._judge_kept(name, wanted)

        for name in self.live.engines:
            if name in verdicts:
                continue
            if name in order.absent or order.release:
                why = "it is declared absent" if name in order.absent else "it is not in the release"
                verdicts[name] = EngineVerdict(
                    name, self.judge_alone(self.live, name).state, [why], EngineAction.REMOVE
                )
            else:
                verdicts[name] = self._judge_carried(name)
        return verdicts

    def _judge_carried(self, name: str) -> EngineVerdict:
        """A live model stays in the release, so it has to work: it is built as it was declared when it went live."""
        verdict = self.judge_alone(self.live, name)
        is_broken = verdict.state == EngineState.INVALID or self.live.engines[name].is_salvaged
        may_build = not self.order.partial and self.order.action != Action.ROLLBACK
        if is_broken and may_build and name in self.live.recipes():
            return self._judge_model(self.live.recipes()[name])
        return verdict

    def keeping(self, name: str, wanted: PinnedModel) -> list[R]:
        """The releases that have this model, the live one first."""
        engine = self.order.engines.get(name, "")
        return [
            release
            for release in (*self.kept, self.staged)
            if name in release.engines
            and release.engines[name].pinned() == wanted
            and release.engines[name].sha256.startswith(engine)
        ]

    def _judge_kept(self, name: str, wanted: PinnedModel) -> EngineVerdict:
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
                return EngineVerdict(name, state, reasons, EngineAction.SWITCH, source=release.name)
        if is_live:
            return self._judge_carried(name)

        recipes = [release.recipes()[name] for release in keeping if name in release.recipes()]
        if recipes and self.order.action != Action.ROLLBACK:
            return self._judge_model(recipes[0])
        return EngineVerdict(name, state, reasons, EngineAction.BUILD)

    def lacking(self) -> list[str]:
        """The models that the order names and does not bring, and of which no working engine is here."""
        brought = {model.name for model in self.order.models}
        return [
            name
            for name, verdict in self.verdicts.items()
            if name not in brought
            and (verdict.action == EngineAction.BUILD or (verdict.state == EngineState.INVALID and not verdict.action))
        ]

    def judge_alone(self, release: R, name: str) -> EngineVerdict:
        return staleness.judge_alone(name, release.engines[name], self._damage(release, name), self.platform)

    def _judge_model(self, model: Model) -> EngineVerdict:
        parts = key_parts(model, self.platform, [self._plugin_digest(model, path) for path in model.device_plugins])
        options = self.order.options.lasting() if self.order.action == Action.ACTIVATE else self.order.options

        def judge_in(release: R) -> EngineVerdict:
            record = release.engines.get(model.name)
            damage = self._damage(release, model.name) if record else None
            return staleness.judge(model, parts, record, damage, options)

        verdict, live = judge_in(self.live), self.live.engines.get(model.name)
        for release in (self.staged, *(self.kept[1:] if verdict.action else [])):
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

    def source(self, verdict: EngineVerdict) -> R:
        if verdict.source is None:
            return self.live
        return next(release for release in (self.staged, *self.kept) if release.name == verdict.source)

    def uses_builder(self) -> list[str]:
        return [name for name, each in self.verdicts.items() if each.action in (EngineAction.BUILD, EngineAction.CHECK)]

    def is_staged(self) -> bool:
        """Whether there is something to switch, and the staged release holds all of it."""
        staged, changing = self.staged, [each for each in self.verdicts.values() if each.action]

        def waits(verdict: EngineVerdict) -> bool:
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
        now, wanted = (
            set(claims_in_force(each, self.live.engines).values()) for each in (self.claims_before, self.claims)
        )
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
        shown = record.to_facts() if record else {}
        if record:
            claims = claims_in_force(self.claims_before, self.live.engines).values()
            paths = [claim.path for claim in claims if claim.file == (verdict.name, None)]
            shown.update(path=f"{current}/{verdict.name}.engine", publish=paths, identity=record.identity)
        if verdict.action:
            tried = attempts_at(attempts, verdict.name, verdict.key)
            if any(attempt.job > (record.job if record else 0) for attempt in tried):
                shown["attempts"] = [attempt.to_facts() for attempt in tried]
        reasons = [] if verdict.state == EngineState.CURRENT else verdict.reasons
        return EngineStatus.from_json({"attempts": [], **shown, "state": verdict.state, "stale_reasons": reasons})

    def engine_statuses(self, attempts: Sequence[BuildAttempt], current: str) -> dict[str, EngineStatus]:
        """``current`` is the path of the link to the live release."""
        return {name: self._engine_status(verdict, attempts, current) for name, verdict in self.verdicts.items()}

    def broken_interfaces(self) -> dict[str, Interfaces]:
        found = {}
        for model in self.order.models:
            record = self.live.engines.get(model.name)
            if record is None or record.declaration == build_digest(model) or model.name not in self.live.recipes():
                continue
            recipes = [release.recipes().get(model.name) for release in self.kept]
            live, *earlier = [interface_of(recipe) for recipe in recipes if recipe]
            if breaks(live, interface_of(model)):
                found[model.name] = Interfaces(live, earlier)
        return found
