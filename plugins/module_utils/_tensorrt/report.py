# GNU General Public License v3.0+ (see COPYING)
"""Read a log of trtexec, or of a program that uses TensorRT's logger."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass

from .causes import CLOSING_LINES, CRASHED, KILLED, SIGNATURES, UNKNOWN, WARNINGS, Signature
from .installation import parse_banner

MAX_LOG_CHARACTERS = 64 << 20
_MAX_LINE = 2000
_MAX_ERROR_LINES = 12
_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
_LEVEL = re.compile(r"\[([VIWEF])\]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TIMESTAMP = re.compile(r"^\[[\d/]+-[\d:]+\] ")
_HELP_ROW = re.compile(r"\s+--?\w|=== |\s{20}")
_NODE = re.compile(r"with name: (\S+) and operator: (\w+)|Node name: (\S+)|node number \d+ \[(\w+) -> \"(.*?)\"")
_DIMENSIONS = r"\[?(\d+(?:[x,] ?\d+)*)\]?"


@dataclass(frozen=True)
class Report:
    """What a log says; None for what it does not."""

    passed: bool | None
    cause: str | None
    advice: str | None
    errors: list[str]
    warnings: list[str]
    version: str | None
    build_seconds: float | None
    engine_mib: float | None
    loaded_engine_mib: float | None
    throughput_qps: float | None
    gpu_mean_ms: float | None
    latency_mean_ms: float | None
    latency_p95_ms: float | None
    sm_count: int | None


def _number(pattern: str, text: str) -> float | None:
    found = re.findall(pattern.replace("#", _NUMBER), text)
    return float(found[-1]) if found else None


def _complaints(lines: list[str]) -> list[str]:
    """Warnings, errors and lines with no level: not the help, the option echo or the command line."""
    kept = []
    for line in lines:
        level = _LEVEL.search(line[:120])
        chatter = level[1] in "VI" if level else line.startswith("&&&&") or _HELP_ROW.match(line)
        if line.strip() and not chatter and not re.search(CLOSING_LINES, line, re.IGNORECASE):
            kept.append(_TIMESTAMP.sub("", line).strip())
    return kept


def _match(complaints: str) -> Signature | None:
    for signature in SIGNATURES:
        if all(re.search(each, complaints, re.IGNORECASE) for each in (signature.pattern, signature.with_pattern)):
            return signature
    return None


def _profile_detail(text: str) -> str:
    asked = re.search(rf"(?i)(?:set|supplied binding) dimensions?(?: are)? {_DIMENSIONS}", text)
    asked = asked or re.search(r"--shapes=(\S+)", text)
    name = re.search(r"for (?:tensor|input) (\S+) does not", text)
    span = re.search(rf"(?i)valid range for profile \d+: {_DIMENSIONS}\.\.{_DIMENSIONS}", text)
    old = re.search(r"maximum dimension in profile is (\d+), minimum dimension in profile is (\d+)", text)
    fixed = re.search(r"(?i)expected dimensions are \[?([-\d,x ]+\d)", text)
    parts = [f"The input{' ' + name[1] if name else ''} was given {asked[1].replace(',', 'x')}"] if asked else []
    if asked and asked.re.pattern.startswith("--shapes"):
        parts = [f"The run asked for {asked[1]}"]
    if span:
        parts.append(f"the engine takes {span[1]} to {span[2]}".replace(",", "x"))
    elif old:
        parts.append(f"the engine takes {old[2]} to {old[1]} in the dimension that is outside")
    elif fixed:
        parts.append(f"the engine takes {fixed[1]}".replace(",", "x"))
    return ", but ".join(parts) + ". " if parts else ""


def _node_detail(text: str) -> str:
    nodes = _NODE.findall(text)
    name = next((found for node in nodes for found in (node[0], node[2]) if found), None)
    operator = next((found for node in nodes for found in (node[1], node[3]) if found), None)
    named = re.search(r'^\s*name: "(.*)"\s*\n\s*op_type', text, re.MULTILINE)
    name = name or (named[1] if named else next((node[4] for node in nodes), None))
    return f"The node is {name} ({operator}). " if name and operator else ""


def _diagnose(complaints: str, has_errors: bool, passed: bool | None, status: int | None) -> Signature | None:
    if passed:
        return None
    if status == -signal.SIGKILL:
        return KILLED
    found = _match(complaints)
    if found:
        return found
    if status is not None and status < 0:
        return CRASHED
    return UNKNOWN if passed is False or has_errors else None


def _error_lines(complaints: list[str], signature: Signature) -> list[str]:
    telling = r"\[[EF]\]" + (f"|{signature.pattern}" if signature.pattern else "")
    lines = list(dict.fromkeys(line[:400] for line in complaints if re.search(telling, line, re.IGNORECASE)))
    half = _MAX_ERROR_LINES // 2
    return (lines[:half] + lines[half:][-half:]) or [line[:400] for line in complaints[-3:]]


def read_report(text: str, status: int | None = None) -> Report:
    """``status`` is the exit status, if known, and negative for a signal: a kill leaves no line in the log."""
    lines = [
        line[:_MAX_LINE] for line in _COLOUR.sub("", text.lstrip("\ufeff")).splitlines() if "[V] " not in line[:40]
    ]
    text = "\n".join(lines)
    verdicts = re.findall(r"&&&& (PASSED|FAILED)", text)
    passed = False if status else verdicts[-1] == "PASSED" if verdicts else None if status is None else True
    complaints = _complaints(lines)
    flat = " ".join(complaints)
    # With --skipInference, trtexec says PASSED of an engine that it could not load.
    if passed and re.search(r"(?i)\[E\].{0,200}(deserializ\w+ failed|deserializeCudaEngine|magicTag)", flat):
        passed = False
    has_errors = any(re.search(r"\[[EF]\]", line) and "iming cache" not in line.lower() for line in complaints)
    signature = _diagnose(flat, has_errors, passed, status)
    detail = {"profile_mismatch": _profile_detail, "unsupported_op": _node_detail}.get(
        signature.cause if signature else ""
    )
    sm_count = _number(r"\bSMs: #", text)
    return Report(
        passed=False if signature else passed,
        cause=signature.cause if signature else None,
        advice=(detail(text) if detail else "") + signature.advice if signature else None,
        errors=_error_lines(complaints, signature) if signature else [],
        warnings=[name for name, pattern in WARNINGS.items() if re.search(pattern, flat, re.IGNORECASE)],
        version=parse_banner(text),
        build_seconds=_number(r"Engine built in # sec", text),
        engine_mib=_number(r"Created engine with size: # MiB", text),
        loaded_engine_mib=_number(r"Loaded engine size: # Mi?B", text),
        throughput_qps=_number(r"Throughput: # qps", text),
        gpu_mean_ms=_number(r"GPU Compute Time: min = .*? mean = # ms", text),
        latency_mean_ms=_number(r"(?m)(?:\] |^)Latency: min = .*? mean = # ms", text),
        latency_p95_ms=_number(r"(?m)(?:\] |^)Latency: min = .*? percentile\(95%\) = # ms", text),
        sm_count=None if sm_count is None else int(sm_count),
    )
