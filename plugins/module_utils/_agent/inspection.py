# GNU General Public License v3.0+ (see COPYING)
"""A device held against a job. The survey reports this and the worker acts on it, so the two agree."""

from __future__ import annotations

from pathlib import Path

from .._board import facts
from .._contract.job import Job, Model
from .._contract.survey import BoardFacts, EngineAction, EngineState, Installation
from .._engines import staleness
from .._engines.attempt import strikes
from .._engines.key import Platform, key_parts
from .._engines.staleness import Verdict
from .._errors import Cause, FleetError
from .._store.journal import Journal
from .._store.layout import Store
from .._store.publish import is_published
from .._store.releases import Release, live_release
from .._store.state import DeviceState
from .._system.digests import DigestCache
from .._system.dpkg import installed_packages, upstream_version
from .._tensorrt.installation import find_installation, not_installed


class Inspection:
    def __init__(self, store: Store, job: Job, digests: DigestCache) -> None:
        self.store, self.job, self.digests = store, job, digests
        self.packages = installed_packages()
        self.board = BoardFacts.from_json(facts.gather(self.packages, store.root))
        self.installation = found = find_installation(job.options, self.packages, self.board.is_jetson)
        self.platform = Platform(
            builder=found.builder if found else None,
            version=found.version if found else None,
            module=self.board.module,
            compute_capability=self.board.compute_capability or (found.gpu if found else None),
            gpu_mask=self.board.gpu_mask,
        )
        self.live = live_release(store)
        self.state = DeviceState.of(store)
        self.journal = Journal(store)
        version = upstream_version(job.upgrade.version) if job.upgrade else self.platform.version
        rejections = [] if job.options.retry else self.state.rejections
        self.rejections = [entry for entry in rejections if staleness.in_force(entry, job, version)]
        self.verdicts = self._judge()

    def _judge(self) -> dict[str, Verdict]:
        job, live = self.job, self.live
        pinned = {name for entry in self.rejections for name in entry.engines}
        models = {model.name: model for model in job.models if model.name not in pinned}
        verdicts = {name: self._judge_model(model) for name, model in models.items()}
        others = [name for name in live.engines if name not in models]
        recipes = live.recipes() if others else {}
        for name in others:
            verdict = staleness.judge_alone(name, live.engines[name], live.damage(name, self.digests), self.platform)
            in_scope = not job.partial or any(model.name == name for model in job.models)
            if name in job.absent and name not in pinned:
                verdict = Verdict(name, verdict.state, ["it is declared absent"], EngineAction.REMOVE)
            elif verdict.state == EngineState.INVALID and in_scope and name in recipes:
                # It stays in the release, so it has to work: build it as it was declared when it went live.
                verdict = self._judge_model(recipes[name])
            verdicts[name] = verdict
        return verdicts

    def _judge_model(self, model: Model) -> Verdict:
        for path in model.device_plugins:
            if not Path(path).is_file():
                raise FleetError(
                    f"{model.name}: device_plugins names {path}, which the device lacks.", Cause.MISSING_LIBRARY
                )
        parts = key_parts(model, self.platform, [self.digests.digest(Path(path)) for path in model.device_plugins])
        record = self.live.engines.get(model.name)
        damage = self.live.damage(model.name, self.digests) if record else None
        return staleness.judge(model, parts, record, damage, self.job.options)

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

    def unpublished(self) -> list[str]:
        """Copies that differ from what is declared, of the engines that are not about to be replaced."""
        found = []
        for name, verdict in self.verdicts.items():
            record = self.live.engines.get(name)
            if record and verdict.state != EngineState.INVALID and verdict.action != EngineAction.REMOVE:
                if verdict.model and verdict.model.publish != record.publish:
                    found.append(f"{name}: publish changed")
                    continue
                for path in record.publish:
                    if not is_published(Path(path), record.sha256, self.digests):
                        found.append(f"{name}: the copy {path} is missing or was overwritten")
        return found

    def rollback_target(self) -> Release | None:
        """None if the live release is itself the end of a rollback, so that running it twice does no harm."""
        if any(entry.returned_to == self.live.name for entry in self.state.rejections):
            return None
        target = Release(self.store, self.live.previous)
        if not target.engines:
            raise FleetError("There is no earlier release to go back to.", Cause.NO_PREVIOUS_RELEASE)
        for name, record in target.engines.items():
            verdict = staleness.judge_alone(name, record, target.damage(name, self.digests), self.platform)
            if verdict.state == EngineState.INVALID:
                raise FleetError(
                    f"The previous release cannot run: {name} is invalid ({'; '.join(verdict.reasons)}). "
                    "Declare the earlier model again and run rebuild_engines.",
                    Cause.INVALID_RELEASE,
                )
        return target
