# GNU General Public License v3.0+ (see COPYING)
"""Try the collection's beliefs on one board. Its tiny models go the way of any other, into a store of their own."""

from __future__ import annotations

from typing import Any

from ...module_utils._builders.inferences import EXPORTS_DATA_DEPENDENT
from ...module_utils._contract.belief import Belief, Finding
from ...module_utils._contract.report import Outcome, Report
from ...module_utils._tensorrt.installation import version_tuple
from .._cache import Cache
from .._declaration.host import Declaration
from .._fleet.hosts import Operation
from .link import Link
from .scratch import Scratch, require_free

_SAMPLES: dict[str, dict[str, Any]] = {
    "fp16": {"precision": "fp16"},
    "dynamic_shapes": {"shapes": {"image": {"min": "1x3x8x8", "opt": "2x3x16x16", "max": "4x3x32x48"}}},
    "nms": {},
}


def _onnx(name: str) -> str:
    """The path of that sample model in the cache."""
    cache = Cache()

    def add() -> str:
        from .._onnx.doctor_models import doctor_model

        return cache.add_bytes([doctor_model(name)])

    return str(cache.files / cache.once("sample-1", name, add))


def _judge(name: str, outcome: Outcome) -> tuple[Finding, str]:
    if outcome.failure or not (outcome.survey and outcome.survey.tensorrt):
        message = str(outcome.failure or "the job left no result")
        return Finding.NOT_HELD, " ".join(message.split())
    engine = outcome.survey.engines[name].to_json()
    if engine["degraded"]:
        cause = engine["attempts"][0]["cause"]
        return Finding.NOT_HELD, f"it was built only after {cause}"
    unchecked = [f"{output} was not checked: {why}" for output, why in engine["check"]["not_checked"].items()]
    if unchecked and name == "nms" and version_tuple(outcome.survey.tensorrt.tool_version) < EXPORTS_DATA_DEPENDENT:
        return Finding.HELD, "it builds and runs; as expected before 10.4, its output is not exported"
    if unchecked or engine["warnings"]:
        return Finding.NOT_HELD, "; ".join(engine["warnings"] or unchecked)
    error = max(engine["check"]["relative_errors"].values())
    return Finding.HELD, f"it builds and runs, and its exported output is within {error:.2g} of onnxruntime's"


def _why_not_build(survey: Report) -> str | None:
    if survey.quarantine:
        return "builds have reset it, so it is quarantined"
    if not survey.tensorrt:
        return "TensorRT is not installed"
    return None


class Doctor:
    def __init__(self, link: Link, declaration: Declaration) -> None:
        self._options = declaration.order.options.to_json()
        self._scratch = Scratch(link, declaration, Operation.DOCTOR)

    def _build(self, name: str) -> Outcome:
        model = {"name": name, "onnx": _onnx(name), "check": True, **_SAMPLES[name]}
        return self._scratch.build(self._scratch.declare(model))

    def survey(self) -> Report:
        return self._scratch.survey()

    def try_beliefs(self, survey: Report, *, check_mode: bool) -> list[Belief]:
        """``survey`` is of the real store."""
        require_free(survey)
        hands_off = "this is check mode" if check_mode else None
        tried = self._scratch.store.ask("try_beliefs", options=self._options, hands_off=hands_off)
        beliefs = [Belief.from_json(belief) for belief in tried]
        obstacle = hands_off or _why_not_build(survey)
        for name in _SAMPLES:
            if obstacle:
                beliefs.append(Belief(f"models.{name}", Finding.NOT_TRIED, obstacle))
                continue
            outcome = self._build(name)
            finding, detail = _judge(name, outcome)
            beliefs.append(Belief(f"models.{name}", finding, detail))
            if outcome.survey and outcome.survey.resets:
                obstacle = "a build has reset it"
        return beliefs

    def close(self, beliefs: list[Belief]) -> str:
        """Removes the scratch store. Returns the archive, as base64."""
        findings = "".join(f"{belief.line()}\n" for belief in beliefs)
        return str(self._scratch.store.ask("close_scratch", options=self._options, findings=findings))
