# GNU General Public License v3.0+ (see COPYING)
"""From a stale engine to a proven one: attempts, each journalled before it starts, as the policy directs."""

from __future__ import annotations

import os
import time
from functools import partial
from pathlib import Path
from typing import Callable

from .._agent.black_box import BlackBox
from .._agent.inspection import Inspection
from .._agent.survey import build_mode
from .._board import sensors
from .._builders.builder import BuildFailure, require_passed
from .._builders.choice import builder_of
from .._builders.inferences import engine_tensors
from .._builders.supervise import Supervisor
from .._builders.work_directory import WorkDirectory
from .._contract.accuracy import Metric, Quantized
from .._contract.engine import DlaShare, EngineRecord
from .._contract.order import Model, conversion_variant
from .._contract.report import EngineAction
from .._contract.settings import BuildSettings, describe
from .._engines.attempt import AttemptState, BuildAttempt, attempts_at, known_failures
from .._engines.key import build_digest, check_digest
from .._engines.policy import Decision, decide
from .._engines.staleness import EngineVerdict
from .._errors import Cause, FleetError, Stopped, explain
from .._system.digests import digest_file
from .._system.files import MIB, free_bytes, make_directory, read_json, remove, rename, sync, write_json
from .._tensorrt import dla
from .._tensorrt.report import LogReport
from . import conditions, preflight
from .assembling import Engine
from .context import Context
from .explanation import explain_failure
from .timing_cache import TimingCache

_FULL_BELOW_BYTES = 4 * MIB


def _require_dla_in_use(report: LogReport, log: str) -> DlaShare | None:
    share = dla.read_share(log)
    if (share and not share.subgraphs) or {"dla_fallback_noise", "nothing_on_dla"} & set(report.warnings):
        raise BuildFailure(
            "No layer runs on the DLA, so the whole engine would run on the GPU. Remove dla_core, or give the model "
            "fixed shapes and layers that the DLA has.",
            Cause.DLA,
        )
    return share


def _seconds_since(started: float) -> float:
    return round(time.monotonic() - started, 1)


class EngineMaker:
    def __init__(self, context: Context, device: Inspection, verdict: EngineVerdict, model: Model) -> None:
        self._context = context
        self._device = device
        self._verdict = verdict
        self._model = model
        self._builder = builder_of(device.require_installation())
        self._memory_mib = device.board.memory["total_mib"]
        # A proven engine waits here for the others of its release, across failures and resets.
        self._waiting = context.store.built / f"{model.name}.{verdict.key[:16]}"

    def make(self) -> Engine:
        rechecked = self._check_again() if self._verdict.action == EngineAction.CHECK else None
        engine = rechecked or self._build_until_proven()
        self._context.warn(*(f"{self._model.name}: {warning}" for warning in engine.record.warnings))
        return engine

    def _build_until_proven(self) -> Engine:
        model = self._model
        declared, *fallbacks = model.variants()
        while not (engine := self._find_waiting()):
            self._context.require_leave_to_build()
            decision = decide(declared, fallbacks, self._failures(), self._settings_digest, self._memory_mib)
            self._require_no_quarantine()
            if decision.settings is None:
                raise explain_failure(model, self._attempts(), decision.causes)
            last_cause = decision.causes[-1] if decision.causes else None
            if last_cause == Cause.OUT_OF_MEMORY and self._device.board.is_jetson:
                preflight.free_page_cache()
            self._build(decision, decision.settings)
        return engine

    def _settings_digest(self, settings: BuildSettings) -> str:
        return self._builder.settings_digest(self._model, settings)

    def _failures(self) -> dict[str, Cause]:
        return known_failures(self._context.journal.attempts, self._context.number, self._model.name)

    def _attempts(self) -> list[BuildAttempt]:
        return attempts_at(self._context.journal.attempts, self._model.name, self._verdict.key)

    def _require_no_quarantine(self) -> None:
        if quarantine := self._device.quarantine():
            raise quarantine

    def _find_waiting(self) -> Engine | None:
        path = self._waiting / "engine"
        options = self._context.options
        try:
            record = EngineRecord.from_json(read_json(self._waiting / "record.json"))
        except (FleetError, TypeError):  # damaged, or not there
            return None
        if not path.is_file() or digest_file(path) != record.sha256:
            return None
        if record.job == self._context.number:
            return Engine(path, record)
        wants_fresh = options.force or (options.retry and record.degraded)
        is_proven = not options.verify or (record.verified and record.check_key == check_digest(self._model))
        is_declared = record.fallback is None or record.fallback in self._model.fallbacks
        return Engine(path, record) if is_proven and is_declared and not wants_fresh else None

    def _keep_waiting(self, record: EngineRecord, engine: Path) -> None:
        attempts = [attempt.to_facts() for attempt in self._attempts()]
        record = record.replace(sha256=digest_file(engine), size=engine.stat().st_size, attempts=attempts)
        engine.chmod(0o644)
        sync(engine)
        rename(engine, make_directory(self._waiting) / "engine")
        write_json(self._waiting / "record.json", record.to_json())

    def _work_directory(self, settings: BuildSettings, workspace_mib: int) -> WorkDirectory:
        context = self._context
        model = self._model.as_built(settings)
        context.require_leave_to_build()
        proof_bytes = self._builder.proof_bytes(model, settings) if context.options.verify else 0
        preflight.require_fit(context, model, workspace_mib, proof_bytes)
        log = make_directory(context.store.logs) / f"{context.journal.next_id():06d}-{model.name}.log"
        supervisor = Supervisor(
            context.store, log, model, context.options.build_timeout, context.require_leave_to_build
        )
        return WorkDirectory(context.store, context.blobs, model, supervisor, partial(context.report, model.name))

    def _attempt(self, record: EngineRecord, work: Callable[[], EngineRecord]) -> EngineRecord | None:
        """What ``work`` returns, or None if it failed. Either way the journal knows."""
        context = self._context
        model = self._model
        journal = context.journal
        attempt = journal.write(
            BuildAttempt(
                id=journal.next_id(),
                job=context.number,
                model=model.name,
                key=self._verdict.key,
                signature=self._settings_digest(record.built_with),
                settings=record.built_with.summary(),
                command=record.command,
                boot_id=sensors.boot_id(),
            )
        )
        started = time.monotonic()
        try:
            with BlackBox(context.store, attempt.id).recording():
                proven = work()
        except Stopped:
            journal.write(attempt.replace(told_to_stop=True))
            raise
        except (FleetError, OSError) as error:
            failure = self._diagnose(error)
            remove(context.store.work)  # first, so that a full disk has room for the journal
            journal.write(
                attempt.replace(
                    outcome=AttemptState.FAILED,
                    seconds=_seconds_since(started),
                    cause=failure.cause,
                    advice=failure.message,
                    errors=getattr(error, "errors", []),
                )
            )
            context.report(model.name, f"failed: {failure.cause}")
            return None
        journal.write(attempt.replace(outcome=AttemptState.BUILT, seconds=_seconds_since(started)))
        return proven

    def _diagnose(self, error: FleetError | OSError) -> FleetError:
        failure = explain(error)
        is_vague = failure.cause in (Cause.SAVE_FAILED, Cause.UNKNOWN)
        if is_vague and free_bytes(self._context.store.root) < _FULL_BELOW_BYTES:
            return FleetError("The disk filled up during the build. Free some space.", Cause.DISK_FULL)
        return failure

    def _prove(self, record: EngineRecord, work: WorkDirectory) -> EngineRecord:
        if not self._context.options.verify:
            return record
        self._context.report(self._model.name, "checking")
        proven = self._builder.prove(record, work).replace(verified=True, check_key=check_digest(self._model))
        if proven.check is None:
            return proven
        return proven.replace(check=proven.check.replace(previous_score=self._previous_score(proven.check.metric)))

    def _previous_score(self, metric: Metric | None) -> float | None:
        live = self._device.live.engines.get(self._model.name)
        if live is None or live.check is None or live.check.metric != metric:
            return None
        is_same_version = live.declaration == build_digest(self._model)
        return live.check.previous_score if is_same_version else live.check.score

    def _quantized(self, settings: BuildSettings) -> Quantized | None:
        if not self._model.takes_int8(settings):
            return None
        if self._model.int8 is None:
            raise FleetError(
                "INT8 needs the ONNX that the controller has quantized, and the device has none. "
                "Run rebuild_engines with this model declared.",
                Cause.NEEDS_CONTROLLER,
            )
        return self._model.int8

    def _check_again(self) -> Engine | None:
        release = self._device.source(self._verdict)
        path = release.file(self._model.name)
        record = release.engines[self._model.name]
        if self._settings_digest(record.built_with) in self._failures():
            return None
        int8 = self._quantized(record.built_with)
        if int8 and int8.onnx != record.quantized_sha256:  # the new check leaves other layers in float
            return None
        self._require_no_quarantine()
        work = self._work_directory(record.built_with, 0)
        os.link(path, work.engine)
        proven = self._attempt(record, lambda: self._prove(record, work))
        return Engine(path, proven) if proven else None

    def _run_builder(self, command: list[str], work: WorkDirectory, cache: TimingCache | None) -> tuple[LogReport, str]:
        """Returns what the builder's log reports, and the log itself."""
        try:
            done = work.run(command)
            report = require_passed(done)
        except BuildFailure as failure:
            if not (cache and cache.drop_if_refused(failure.warnings)):
                raise
            done = work.run(command)  # 8.x gives up on a cache that it cannot read
            report = require_passed(done)
        if not work.engine.is_file() or not work.engine.stat().st_size:
            raise BuildFailure("The builder passed, but left no engine.", Cause.SAVE_FAILED)
        if "int8_uncalibrated" in report.warnings and not work.model.quantized:
            raise BuildFailure(
                "TensorRT did not use calibration_cache, and made up its ranges.", Cause.BAD_QUANTIZATION
            )
        if "shape_defaulted" in report.warnings:
            raise BuildFailure(
                "TensorRT takes an input's values for a shape, and fixed them at 1. trtexec can set those only for "
                "an integer input: export it as int32, or as a constant.",
                Cause.BAD_SHAPES,
            )
        if "tactics_skipped" in report.warnings:
            self._context.warn(f"{self._model.name}: TensorRT skipped tactics for lack of memory; it may run slower")
        if cache and not cache.drop_if_refused(report.warnings):
            cache.keep()
        return report, done.output

    def _build_warnings(self, decision: Decision, settings: BuildSettings) -> list[str]:
        """What is known to be amiss before the builder runs."""
        model = self._model
        _, unsupported = self._builder.describe(model, settings if decision.causes else model.settings)
        warnings = list(unsupported)
        if self._builder.converts(settings) and (conversion := model.converted.get(conversion_variant(settings))):
            warnings += conversion.warnings
        return warnings + model.int8_warnings(settings)

    def _draft_record(
        self, decision: Decision, settings: BuildSettings, command: list[str], int8: Quantized | None
    ) -> EngineRecord:
        """The record of an engine that has yet to be built."""
        model = self._model
        warnings = self._build_warnings(decision, settings)
        tensors_by_side = engine_tensors(model, settings, self._builder.installation.tool_version)
        mode = self._device.board.power_mode
        previous = self._device.live.engines.get(model.name)
        return EngineRecord(
            sha256="",
            size=0,
            key=self._verdict.key,
            parts=self._verdict.parts or {},
            declaration=build_digest(model),
            onnx_sha256=model.onnx,
            precision=settings.precision,
            built_with=settings,
            fallback=None if decision.fallback is None else model.fallbacks[decision.fallback],
            degraded=bool(decision.causes),
            command=command,
            job=self._context.number,
            warnings=warnings,
            fp32_layers=[layer for layer, precision in settings.layer_precisions.items() if precision == "fp32"],
            quantized_sha256=int8.onnx if int8 else None,
            float_layers=int8.float_layers if int8 else [],
            shapes=settings.profiles,
            tensors={side: [tensor._asdict() for tensor in tensors] for side, tensors in tensors_by_side.items()},
            power_mode=mode.name if mode else None,
            previous_latency=previous.latency if previous else None,
        )

    def _build(self, decision: Decision, settings: BuildSettings) -> None:
        context = self._context
        builder = self._builder
        int8 = self._quantized(settings)
        work = self._work_directory(settings, settings.workspace_mib or 0)
        cache = None
        if context.options.timing_cache and builder.uses_timing_cache:
            cache = TimingCache(context.store, self._device.platform, work.directory)
        command = builder.build_command(settings, work, str(cache.path) if cache else None)
        record = self._draft_record(decision, settings, command, int8)

        def build_and_prove() -> EngineRecord:
            if int8 and int8.refusal:
                raise BuildFailure(f"On the controller, {int8.refusal}", Cause.CHECK_FAILED)
            context.report(self._model.name, f"building ({describe(settings.summary())})")
            with conditions.power_mode(context, build_mode(self._device)):
                started = time.monotonic()
                report, log = self._run_builder(command, work, cache)
                seconds = _seconds_since(started)
            built = record.replace(warnings=[*record.warnings, *builder.foreign_origin(work.engine)])
            if settings.dla_core is not None:
                built = built.replace(dla=_require_dla_in_use(report, log))
            built = built.replace(build_seconds=seconds, timing_cache=cache.use if cache else None)
            return self._prove(built, work)

        if proven := self._attempt(record, build_and_prove):
            self._keep_waiting(proven, work.engine)
