"""Explain a trtexec log from wherever it was saved."""

from __future__ import annotations

import codecs
import os
from typing import BinaryIO

from ansible_collections.edgefleet.jetson.plugins.filter.trtexec_report import trtexec_report
from ansible_collections.edgefleet.jetson.plugins.module_utils._errors import Cause, FleetError
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import MAX_LOG_CHARACTERS, LogReport


def _decode(content: bytes) -> str:
    # PowerShell's > writes UTF-16.
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig", errors="replace")


def explain(log: str | os.PathLike[str] | BinaryIO, *, exit_status: int | None = None) -> LogReport:
    """``log`` is a path or an open file. A killed build leaves no line in its log: only ``exit_status`` tells."""
    if isinstance(log, str | os.PathLike):
        try:
            with open(log, "rb") as opened:
                return explain(opened, exit_status=exit_status)
        except OSError as error:
            raise FleetError(f"Cannot read {os.fspath(log)}: {error.strerror}.", Cause.USAGE) from None
    content = log.read(MAX_LOG_CHARACTERS + 1)
    if len(content) > MAX_LOG_CHARACTERS:
        raise FleetError(
            f"The log is larger than {MAX_LOG_CHARACTERS >> 20} MiB. "
            "Leave out its verbose lines: grep -vF '[V]' LOG | edgefleet explain -",
            Cause.USAGE,
        )
    return LogReport(**trtexec_report(_decode(content), exit_status))
