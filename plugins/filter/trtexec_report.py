# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations

DOCUMENTATION = r"""
name: trtexec_report
short_description: Read a trtexec log
version_added: 0.1.0
description:
  - Tells whether it passed, why not and what to do, and its figures. What the log does not say is null.
  - Errors go to stderr, so give it both streams. The limit is 64 Mi characters.
author: The edgefleet.jetson maintainers
options:
  _input:
    description: The log, as text or as a list of lines.
    type: raw
    required: true
  rc:
    description: The exit status, if known. A process that was killed leaves no line in its log.
    type: int
"""

EXAMPLES = r"""
- name: Explain a log
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.file', 'build.log') | edgefleet.jetson.trtexec_report }}"
"""

RETURN = r"""
_value:
  description: The report.
  type: dict
  contains:
    passed: {description: Whether it succeeded., type: bool}
    cause: {description: "The kind of failure, as in the troubleshooting page.", type: str}
    advice: {description: What to do about it., type: str}
    errors: {description: The lines that tell., type: list, elements: str}
    warnings: {description: "Such as V(int8_uncalibrated) or V(shape_defaulted).", type: list, elements: str}
    version: {description: From the banner., type: str}
    build_seconds: {description: The time of the build., type: float}
    engine_mib: {description: The size of the engine that was built., type: float}
    loaded_engine_mib: {description: The size of the engine that was loaded., type: float}
    throughput_qps: {description: Inferences per second., type: float}
    gpu_mean_ms: {description: The mean GPU compute time., type: float}
    latency_mean_ms: {description: The mean latency with the transfers., type: float}
    latency_p95_ms: {description: Its 95th percentile., type: float}
    sm_count: {description: The GPU's multiprocessors., type: int}
"""

from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils._tensorrt.report import MAX_LOG_CHARACTERS, read_report

_SHELL_SIGNALS = range(129, 160)  # a shell adds 128 to the number of the signal


def trtexec_report(log: Any, rc: int | None = None) -> dict[str, Any]:
    if isinstance(log, list):
        log = "\n".join(map(str, log))
    if not isinstance(log, str) or len(log) > MAX_LOG_CHARACTERS or not isinstance(rc, int | None):
        raise AnsibleFilterError("trtexec_report takes the text of a log, of at most 64 Mi characters, and a whole rc.")
    status = rc
    if rc is not None and rc in _SHELL_SIGNALS:
        status = 128 - rc  # as subprocess gives it: the signal's number, negated
    return dict(vars(read_report(log, status, is_whole=False)))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"trtexec_report": trtexec_report}
