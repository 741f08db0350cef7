# GNU General Public License v3.0+ (see COPYING)
"""Read a log of trtexec, or of a program that uses TensorRT's logger."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass
from typing import NamedTuple

from .._errors import Cause
from .causes import CLOSING_LINES, CRASHED, KILLED, SIGNATURES, SURVIVABLE, UNKNOWN, WARNINGS, WITHOUT_ERRORS, Signature
from .installation import parse_banner

MAX_LOG_CHARACTERS = 64 << 20
_MAX_LINE = 2000
_MAX_ERROR_LINES = 12
_NUMBER = r"(\d{1,12}(?:\.\d{1,20})?(?:e[-+]?\d{1,2})?)"
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]{0,20}[A-Za-z]|[\0\ufeff]")
_TIMESTAMP = re.compile(r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] ?")
# What ROS, docker compose, docker build and CI services put before each line.
_PREFIX = re.compile(r"^(?:\[[\w.-]{1,60}-\d{1,3}\]|[\w.-]{1,60} {1,20}\||#\d{1,4} [\d.]{1,9}|\d{4}-[\d:.T-]{14,30}Z) ")
_LEVEL = re.compile(r"\[([VIWEF])\]")
_LEVEL_WORD = re.compile(r"(?:^|\[|\] |TRT )(VERBOSE|INFO|WARN|WARNING|ERROR|FATAL)[]:]")
_HELP_ROW = re.compile(r"=== |\s+--?\w")
_HELP_INDENT = " " * 20
# Command lines and the dump of a node contain the user's own words, which may be any.
_QUOTING = re.compile(r"&&&& |\s*(input|output|name|op_type|doc_string): \"")
_NODE_NAME = r'with name: (\S+) and operator|Node name: (\S+)|^name: "(.+)"$|Invalid Node - (\S+)'
_NODE_OUTPUT = r'node number \d+ \[\w+ -> "([^"\n]+)"'
_NODE_OPERATOR = r"and operator: (\w+)|node number \d+ \[(\w+)"
_SHAPE = r"[\[(]?(-?\d{1,10}(?:[x,] ?-?\d{1,10}){0,8})[\])]?"
# What the engine takes, as each version tells it.
_RANGES = (
    (rf"valid range for profile \d+: {_SHAPE} ?\.\. ?{_SHAPE}", "{0} to {1}"),
    (
        r"at index (\d+), maximum dimension in profile is (\d+), minimum dimension in profile is (\d+)",
        "{2} to {1} in dimension {0}",
    ),
    (rf"expected dimensions are {_SHAPE}", "{0}"),
    (r"(?:has maxBatchSize|only supports max-batch) (\d+)", "a batch of at most {0}"),
)
_BATCH_ASKED = r"whereas (\d+) has been requested|specified max-batch (\d+)"
_PLUGIN_NAME = r"could not find plugin:? (\w+)|Cannot find plugin: (\w+)"
_FIXED_DIMENSION = r"for tensor (\S{1,200}) and profile \d+\. At dimension axis (\d+),.{0,100} tensor has (\d+)"


@dataclass(frozen=True)
class LogReport:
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


class _Complaints(NamedTuple):
    """A log without its chatter: the progress, the help, the option echo and the command line."""

    lines: list[str]
    text: str
    grave: str  # the text without the warnings, and the errors that a build survives
    has_errors: bool


def _number(pattern: str, text: str) -> float | None:
    """The last number in the text that stands where the pattern has its #."""
    numbers = re.findall(pattern.replace("#", _NUMBER), text)
    return float(numbers[-1]) if numbers else None


def _says(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text, re.MULTILINE)
    return next(filter(None, match.groups())) if match else None


def _shortened(line: str) -> str:
    """Both ends of a long line are kept, since either may name the cause."""
    half = _MAX_LINE // 2
    return line if len(line) <= _MAX_LINE else f"{line[:half]} {line[-half:]}"


def _lines(text: str) -> list[str]:
    text = _TERMINAL_CODES.sub("", text)
    text = _TIMESTAMP.sub("\n", text)  # a timestamp starts a line even where the line breaks were lost
    lines = (_PREFIX.sub("", line) for line in text.splitlines())
    return [_shortened(line) for line in lines if line.strip()]


def _level(line: str) -> str:
    """V, I, W or E; empty for a line that no logger wrote, such as the driver's or the shell's."""
    match = _LEVEL.search(line[:120]) or _LEVEL_WORD.search(line[:120])
    return match[1][0].replace("F", "E") if match else ""


def _complaints(lines: list[str]) -> _Complaints:
    is_grave: dict[str, bool] = {}  # for each line that is kept
    level = ""
    has_errors = False
    for line in lines:
        stated_level = _level(line)
        continues_the_last = line[0].isspace() if level in ("W", "E") else line.startswith(_HELP_INDENT)
        if stated_level == "E" and _says(SURVIVABLE, line):
            level = "W"
        elif stated_level:
            level = stated_level
        elif not continues_the_last:
            level = "I" if _HELP_ROW.match(line) else ""
        if level in ("V", "I") or _QUOTING.match(line):
            continue
        has_errors = has_errors or level == "E"
        if not _says(CLOSING_LINES, line):
            is_grave.setdefault(" ".join(line.split()), level != "W")
    kept = list(is_grave)
    grave = [line for line in kept if is_grave[line]]
    return _Complaints(kept, " ".join(kept), " ".join(grave), has_errors)


def _plain_shape(shape: str) -> str:
    return re.sub(r", ?", "x", shape)


def _what_was_asked(text: str) -> str | None:
    if asked := re.search(rf"(?i)(?:set|supplied binding) dimensions?(?: are)? {_SHAPE}", text):
        shape = _plain_shape(asked[1])
        name = _first(r"for (?:tensor|input) (\S{1,200}) does not|input shape for (\S{1,200})\. ", text)
        return f"the run asked for {name}:{shape}" if name else f"the run asked for {shape}"
    if shapes := _first(r"--shapes=(\S+)", text):
        return f"the run asked for {shapes}"
    if batch := _first(_BATCH_ASKED, text):
        return f"the program asked for a batch of {batch}"
    return None


def _what_the_engine_takes(text: str) -> str | None:
    for pattern, wording in _RANGES:
        if allowed := re.search(pattern, text, re.IGNORECASE):
            return "the engine takes " + wording.format(*map(_plain_shape, allowed.groups()))
    return None


def _profile_detail(text: str) -> str:
    text = " ".join(text.split())
    clauses = [clause for clause in (_what_was_asked(text), _what_the_engine_takes(text)) if clause]
    if not clauses:
        return ""
    sentence = ", but ".join(clauses)
    return f"{sentence[0].upper()}{sentence[1:]}. "


def _node_detail(text: str) -> str:
    if name := _first(_NODE_NAME, text) or _first(_NODE_OUTPUT, text):
        operator = _first(_NODE_OPERATOR, text)
        return f"The node is {name} ({operator}). " if operator else f"The node is {name}. "
    plugin = _first(_PLUGIN_NAME, text)
    return f"The plugin is {plugin}. " if plugin else ""


def _shape_detail(text: str) -> str:
    fixed = re.search(_FIXED_DIMENSION, text)
    if not fixed:
        return ""
    tensor, axis, length = fixed.groups()
    return f"Dimension {axis} of {tensor} is {length}. "


_DETAILS = {"profile_mismatch": _profile_detail, "unsupported_op": _node_detail, "bad_shapes": _shape_detail}


def _advice(signature: Signature, text: str) -> str:
    detail = _DETAILS.get(signature.cause)
    return detail(text) + signature.advice if detail else signature.advice


def _match(complaints: _Complaints) -> Signature | None:
    for signature in SIGNATURES:
        text = complaints.text if signature.as_warning else complaints.grave
        if _says(signature.pattern, text) and _says(signature.after, complaints.text):
            return signature
    return None


def _verdict(text: str, status: int | None) -> bool | None:
    if status:
        return False
    verdicts = re.findall(r"&&&& (RUNNING|PASSED|FAILED)", text)
    if not verdicts or verdicts[-1] == "RUNNING":
        return None if status is None else True
    return verdicts[-1] == "PASSED"


def _failure_despite_passing(text: str, complaints: _Complaints, signature: Signature | None) -> Signature | None:
    """trtexec says PASSED of an empty engine, and with --skipInference of one that it could not load."""
    if "Created engine with size: 0 MiB" in text:
        return signature or UNKNOWN
    if not (signature and complaints.has_errors):
        return None
    if _says("timing ?cache", complaints.text):  # a damaged one is refused in the same words as a damaged engine
        return None
    did_not_load = signature.cause == Cause.ENGINE_MISMATCH or _says("deserializ", complaints.grave)
    return signature if did_not_load else None


def _diagnose(text: str, complaints: _Complaints, passed: bool | None, status: int | None) -> Signature | None:
    if status == -signal.SIGKILL:
        return KILLED
    signature = _match(complaints)
    if passed:
        return _failure_despite_passing(text, complaints, signature)
    if signature:
        return signature
    if status is not None and status < 0:
        return CRASHED
    return UNKNOWN if passed is False or complaints.has_errors else None


def _error_lines(complaints: list[str], signature: Signature) -> list[str]:
    telling = "|".join(filter(None, (signature.pattern, signature.after)))
    lines = [line for line in complaints if _level(line) == "E" or (telling and _says(telling, line))]
    half = _MAX_ERROR_LINES // 2
    first_and_last = lines[:half] + lines[half:][-half:]
    return [line[:400] for line in first_and_last or complaints[-3:]]


def read_report(text: str, status: int | None = None, *, is_whole: bool = True) -> LogReport:
    """``status`` is the exit status, if known, and negative for a signal: a kill leaves no line in the log.

    A log ``is_whole`` if it is known to contain both streams.
    """
    lines = _lines(text)
    complaints = _complaints(lines)
    text = "\n".join(line for line in lines if not line.startswith("[V]"))
    passed = _verdict(text, status)
    signature = _diagnose(text, complaints, passed, status)
    if signature == UNKNOWN and not (is_whole or complaints.has_errors):
        signature = WITHOUT_ERRORS
    sm_count = _number(r"\bSMs: #", text)
    return LogReport(
        passed=False if signature else passed,
        cause=signature.cause.value if signature else None,
        advice=_advice(signature, text) if signature else None,
        errors=_error_lines(complaints.lines, signature) if signature else [],
        warnings=[name for name, pattern in WARNINGS.items() if _says(pattern, complaints.text)],
        version=parse_banner(text),
        build_seconds=_number(r"Engine built in # sec", text),
        engine_mib=_number(r"Created engine with size: # MiB", text),
        loaded_engine_mib=_number(r"Loaded engine size: # Mi?B", text),
        throughput_qps=_number(r"Throughput: # qps", text),
        gpu_mean_ms=_number(r"GPU Compute Time: min = .{0,80}? mean = # ms", text),
        latency_mean_ms=_number(r"(?m)(?:\] |^)Latency: min = .{0,80}? mean = # ms", text),
        latency_p95_ms=_number(r"(?m)(?:\] |^)Latency: min = .{0,200}? percentile\(95%\) = # ms", text),
        sm_count=None if sm_count is None else int(sm_count),
    )
