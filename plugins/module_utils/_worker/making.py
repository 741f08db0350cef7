# GNU General Public License v3.0+ (see COPYING)
"""From a stale engine to a proven one: attempts, each journalled before it starts, as the policy directs."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Any, Callable, NamedTuple

from .._board import sensors
from .._engines.attempt import BuildAttempt, known_failures, story
from .._engines.command import effective_command, is_converted
from .._engines.job import Model, conversion_variant
from .._engines.key import check_key
from .._engines.policy import Decision, decide
from .._engines.staleness import Verdict, declaration
from .._errors import FleetError, explain
from .._store.black_box import BlackBox
from .._store.inspection import Inspection
from .._store.secrets import secrets_of
from .._store.survey import build_mode
from .._system.digests import digest_file
from .._system.files import MIB, free_bytes, make_directory, read_json, remove, rename, sync, write_json
from .._tensorrt.settings import BuildSettings, describe
from . import conditions, preflight
from .builder import Builder, BuildFailure, require_passed
from .context import Context, Stopped
from .explanation import explain_failure
from .inferences import engine_tensors
from .rtx_builder import RtxBuilder
from .supervise import Supervisor
from .timing_cache import TimingCache
from .trtexec_builder import TrtexecBuilder
from .workshop import Workshop

_FULL_BELOW_BYTES = 4 * MIB


class Engine(NamedTuple):
    path: Path
    record: dict[str, Any]


def _check_warnings(record: dict[str, Any]) -> list[str]:
    return list((record["check"] or {}).get("warnings", []))


class EngineMaker:
    def __init__(self, context: Context, seen: Inspection, verdict: Verdict, model: Model) -> None:
        self._context, self._seen, self._verdict, self._model = context, seen, verdict, model
        self._installation = found = seen.require_installation()
        self._builder: Builder = (
            RtxBuilder(found, context.store.worker) if found.builder == "rtx" else TrtexecBuilder(found)
        )
        self._memory_mib = seen.board["memory"]["total_mib"]
        # A proven engine waits here for the others of its release, across failures and resets.
        self._waiting = context.store.built / f"{model.name}.{verdict.key[:16]}"

    def make(self) -> Engine:
        engine = (self._check_again() if self._verdict.action == "check" else None) or self._build_until_proven()
        self._context.warn(*(f"{self._model.name}: {warning}" for warning in engine.record["warnings"]))
        return engine

    def _build_until_proven(self) -> Engine:
        model = self._model
        declared, *fallbacks = model.variants()
        while not (engine := self._find_waiting()):
            decision = decide(declared, fallbacks, self._failures(), self._signature, self._memory_mib)
            self._require_no_quarantine()
            if decision.settings is None:
                raise explain_failure(model, self._story(), decision.causes)
            if decision.causes[-1:] == ["out_of_memory"] and self._seen.board["is_jetson"]:
                preflight.free_page_cache()
            self._build(decision, decision.settings)
        return engine

    def _signature(self, settings: BuildSettings) -> str:
        return effective_command(
            self._model, settings, self._installation.builder, self._installation.version
        ).signature

    def _failures(self) -> dict[str, str]:
        return known_failures(self._context.journal.attempts, self._context.number, self._model.name)

    def _story(self) -> list[BuildAttempt]:
        return story(self._context.journal.attempts, self._model.name, self._verdict.key)

    def _require_no_quarantine(self) -> None:
        quarantine = self._seen.quarantine()
        if quarantine:
            raise quarantine

    def _find_waiting(self) -> Engine | None:
        record, options = {}, self._context.options
        with contextlib.suppress(FleetError):
            record = read_json(self._waiting / "record.json")
        path, fallbacks = self._waiting / "engine", [None, *(each.to_json() for each in self._model.fallbacks)]
        if not record or not path.is_file() or digest_file(path) != record["sha256"]:
            return None
        wants_fresh = options.force or (options.retry and record["degraded"])
        proven = not options.verify or (record["verified"] and record["check_key"] == check_key(self._model))
        fits = proven and not wants_fresh and record["fallback"] in fallbacks
        return Engine(path, record) if fits or record["job"] == self._context.number else None

    def _attempt(
        self, settings: BuildSettings, command: list[str], work: Callable[[Supervisor], dict[str, Any]]
    ) -> dict[str, Any] | None:
        """What ``work`` returns, or None if it failed. Either way the journal knows."""
        context, model, journal = self._context, self._model, self._context.journal
        attempt = journal.write(
            BuildAttempt(
                id=journal.next_id(),
                job=context.number,
                model=model.name,
                key=self._verdict.key,
                signature=self._signature(settings),
                settings=settings.summary(),
                command=command,
                boot_id=sensors.boot_id(),
            )
        )
        started = time.monotonic()
        try:
            log = make_directory(context.store.logs) / f"{attempt.id:06d}-{model.name}.log"
            seconds = context.options.build_timeout
            supervisor = Supervisor(
                context.store, log, env=model.environment, secrets=secrets_of([model]), seconds=seconds
            )
            with BlackBox(context.store, attempt.id).recording():
                found = work(supervisor)
        except Stopped:
            journal.write(attempt.replace(told_to_stop=True))
            raise
        except (FleetError, OSError) as error:
            failure = explain(error)
            if failure.cause in ("save_failed", "unknown") and free_bytes(context.store.root) < _FULL_BELOW_BYTES:
                failure = FleetError("The disk filled up during the build. Free some space.", "disk_full")
            remove(context.store.work)  # first, so that a full disk has room for the journal
            details = {"cause": failure.cause, "advice": failure.message, "errors": getattr(error, "errors", [])}
            journal.write(attempt.replace(outcome="failed", seconds=round(time.monotonic() - started, 1), **details))
            context.report(model.name, f"failed: {failure.cause}")
            return None
        journal.write(attempt.replace(outcome="built", seconds=round(time.monotonic() - started, 1)))
        return found

    def _require_fit(self, settings: BuildSettings, workspace_mib: int) -> None:
        proof_bytes = self._builder.proof_bytes(self._model, settings) if self._context.options.verify else 0
        preflight.require_fit(self._context, self._model, workspace_mib, proof_bytes)

    def _prove(self, settings: BuildSettings, shop: Workshop, supervisor: Supervisor) -> dict[str, Any]:
        proof: dict[str, Any] = {"verified": False, "check_key": None, "sm_count": None, "latency": None, "check": None}
        if self._context.options.verify:
            self._context.report(self._model.name, "checking")
            proof.update(self._builder.prove(self._model, settings, shop, supervisor))
            proof.update(verified=True, check_key=check_key(self._model))
        return proof

    def _check_again(self) -> Engine | None:
        name, live = self._model.name, self._seen.live
        record = live.engines[name]
        settings = BuildSettings(**record["built_with"])
        if self._signature(settings) in self._failures():
            return None
        self._require_no_quarantine()
        self._require_fit(settings, 0)
        shop = Workshop(self._context, self._model)
        os.link(live.engine(name), shop.engine)
        proof = self._attempt(settings, record["command"], lambda supervisor: self._prove(settings, shop, supervisor))
        if not proof:
            return None
        of_build = [warning for warning in record["warnings"] if warning not in _check_warnings(record)]
        return Engine(live.engine(name), {**record, **proof, "warnings": [*of_build, *_check_warnings(proof)]})

    def _run_builder(
        self, command: list[str], shop: Workshop, cache: TimingCache | None, supervisor: Supervisor
    ) -> None:
        try:
            report = require_passed(supervisor.run(command))
        except BuildFailure as failure:
            if not (cache and cache.drop_if_refused(failure.warnings)):
                raise
            report = require_passed(supervisor.run(command))  # 8.x gives up on a cache that it cannot read
        if not shop.engine.is_file() or not shop.engine.stat().st_size:
            raise BuildFailure("The builder passed, but left no engine.", "save_failed")
        if "int8_uncalibrated" in report.warnings and not self._model.quantized:
            raise BuildFailure("TensorRT did not use calibration_cache, and made up its ranges.", "bad_quantization")
        if "shape_defaulted" in report.warnings:
            raise BuildFailure(
                "TensorRT takes an input's values for a shape, and fixed them at 1. trtexec can set those only for "
                "an integer input: export it as int32, or as a constant.",
                "bad_shapes",
            )
        if "tactics_skipped" in report.warnings:
            self._context.warn(f"{self._model.name}: TensorRT skipped tactics for lack of memory; it may run slower")
        if cache and not cache.drop_if_refused(report.warnings):
            cache.keep()

    def _build(self, decision: Decision, settings: BuildSettings) -> None:
        context, model, found = self._context, self._model, self._installation
        self._require_fit(settings, settings.workspace_mib or 0)
        shop = Workshop(context, model)
        cached = context.options.timing_cache and self._builder.uses_timing_cache
        cache = TimingCache(context.store, self._seen.platform, shop.directory) if cached else None
        command = self._builder.build_command(model, settings, shop, str(cache.path) if cache else None)

        def work(supervisor: Supervisor) -> dict[str, Any]:
            context.report(model.name, f"building ({describe(settings.summary())})")
            with conditions.power_mode(context, build_mode(self._seen)):
                started = time.monotonic()
                self._run_builder(command, shop, cache, supervisor)
                seconds = round(time.monotonic() - started, 1)
            return {"build_seconds": seconds, **self._prove(settings, shop, supervisor)}

        measured = self._attempt(settings, command, work)
        if measured is None:
            return
        told = effective_command(model, settings if decision.causes else model.settings, *found[:2]).warnings
        conversion = model.converted.get(conversion_variant(settings), {}) if is_converted(settings, *found[:2]) else {}
        record = {
            "sha256": digest_file(shop.engine),
            "size": shop.engine.stat().st_size,
            "key": self._verdict.key,
            "onnx_sha256": model.onnx,
            "precision": settings.precision,
            "fp32_layers": [name for name, kind in settings.layer_precisions.items() if kind == "fp32"],
            "degraded": bool(decision.causes),
            "command": command,
            "shapes": settings.profiles,
            "tensors": engine_tensors(model, settings, found.version),
            "power_mode": (self._seen.board["power_mode"] or {}).get("name"),
            "timing_cache": cache.use if cache else None,
            **measured,
            "previous_latency": self._seen.live.engines.get(model.name, {}).get("latency"),
            "warnings": [*told, *conversion.get("warnings", []), *_check_warnings(measured)],
            "attempts": [attempt.to_facts() for attempt in self._story()],
            "parts": self._verdict.parts,
            "declaration": declaration(model),
            "built_with": settings.to_json(),
            "fallback": None if decision.fallback is None else model.fallbacks[decision.fallback].to_json(),
            "job": context.number,
        }
        shop.engine.chmod(0o644)
        sync(shop.engine)
        rename(shop.engine, make_directory(self._waiting) / "engine")
        write_json(self._waiting / "record.json", record)
