# GNU General Public License v3.0+ (see COPYING)
"""A device held against a job. The survey reports this and the worker acts on it, so the two agree."""

from __future__ import annotations

from pathlib import Path

from .._board import clocks, facts
from .._contract.job import Job, JobAction, Model
from .._contract.survey import BoardFacts, EngineAction, EngineState, Installation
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
from .._store.releases import Release
from .._system.digests import DigestCache
from .._system.dpkg import installed_packages, upstream_version
from .._tensorrt.installation import find_installation, not_installed


class Inspection:
    def __init__(self, store: Store, job: Job, digests: DigestCache, holdings: Holdings) -> None:
        self.store, self.job, self.digests, self.holdings = store, job, digests, holdings
        self.packages = installed_packages()
        board = BoardFacts.from_json(facts.gather(self.packages, store.root))
        self.board = board.replace(clocks_unit_is_outdated=clocks.unit_is_outdated())
        self.installation = found = find_installation(job.options, self.packages, self.board.is_jetson)
        self.platform = Platform(
            builder=found.builder if found else None,
            version=found.version if found else None,
            module=self.board.module,
            compute_capability=self.board.compute_capability or (found.gpu if found else None),
            gpu_mask=self.board.gpu_mask,
        )
        self.live, self.state = holdings.live, holdings.state
        self.journal = Journal(store)
        version = upstream_version(job.upgrade.version) if job.upgrade else self.platform.version
        known = [] if job.options.retry else [*self.state.rejections, *job.held_back]
        self.rejections = in_force(known, job, version, self.live.name)
        self.verdicts = self._judge()
        self.claims = as_declared(self.state.claims, job.models)

    def _judge(self) -> dict[str, Verdict]:
        job, live = self.job, self.live
        pinned = {name for entry in self.rejections for name in entry.engines}
        models = {model.name: model for model in job.models if model.name not in pinned}
        verdicts = {name: self._judge_model(model) for name, model in models.items()}
        for name, record in ((name, record) for name, record in live.engines.items() if name not in models):
            verdict = self.judge_alone(live, name)
            in_scope = not job.partial or any(model.name == name for model in job.models)
            if name in job.absent and name not in pinned:
                verdict = Verdict(name, verdict.state, ["it is declared absent"], EngineAction.REMOVE)
            elif in_scope and (verdict.state == EngineState.INVALID or record.is_salvaged) and name in live.recipes():
                # It stays in the release, so it has to work: build it as it was declared when it went live.
                verdict = self._judge_model(live.recipes()[name])
            verdicts[name] = verdict
        return verdicts

    def judge_alone(self, release: Release, name: str) -> Verdict:
        return staleness.judge_alone(name, release.engines[name], release.damage(name, self.digests), self.platform)

    def _judge_model(self, model: Model) -> Verdict:
        for path in model.device_plugins:
            if not Path(path).is_file():
                raise FleetError(
                    f"{model.name}: device_plugins names {path}, which the device lacks.", Cause.MISSING_LIBRARY
                )
        parts = key_parts(model, self.platform, [self.digests.digest(Path(path)) for path in model.device_plugins])
        options = self.job.options.lasting() if self.job.action == JobAction.ACTIVATE else self.job.options

        def judge_in(release: Release) -> Verdict:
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

    def source(self, verdict: Verdict) -> Release:
        return self.holdings.release(verdict.source) if verdict.source else self.live

    def uses_builder(self) -> list[str]:
        return [name for name, each in self.verdicts.items() if each.action in (EngineAction.BUILD, EngineAction.CHECK)]

    def is_staged(self) -> bool:
        """Whether there is something to switch, and the staged release holds all of it."""
        staged, changing = self.holdings.staged, [each for each in self.verdicts.values() if each.action]

        def waits(verdict: Verdict) -> bool:
            record = staged.engines.get(verdict.name)
            if not (record and verdict.model):
                return not record and verdict.action == EngineAction.REMOVE
            is_same_engine = record.sha256 == self.source(verdict).digest(verdict.name)
            return is_same_engine and record.files == verdict.model.companion_digests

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
            raise not_installed(self.job.options, self.board.is_jetson)
        return self.installation

    def resets(self) -> int:
        return len(strikes(self.journal.attempts))

    def quarantine(self) -> FleetError | None:
        if self.resets() < self.job.options.max_resets:
            return None
        told = "; ".join(f"{attempt.model} {attempt.tell()}" for attempt in strikes(self.journal.attempts))
        return FleetError(
            f"Builds have reset this device {self.resets()} times ({told}), so it builds no more. Check its power "
            "supply and module (collect_diagnostics gathers the evidence), then run with -e trt_engines_retry=true.",
            Cause.QUARANTINED,
        )
