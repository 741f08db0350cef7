# GNU General Public License v3.0+ (see COPYING)
"""Check a TensorRT version against `tensorrt_version`."""

from __future__ import annotations

import operator
import re
from typing import Any

from .._contract.report import Installation
from .._errors import Cause, FleetError
from .._system.dpkg import upstream_version
from .installation import version_tuple

_COMPARISONS = {
    "": operator.eq,
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "~=": lambda version, wanted: version >= wanted and version[: len(wanted) - 1] == wanted[:-1],
}
_CLAUSE = re.compile(r"(==?|!=|<=?|>=?|~=|)\s*v?([0-9]{1,4}(?:\.[0-9]{1,4}){0,3})(?:\.[*x])?")
_PACKAGE_VERSION = re.compile(r"\d+(\.\d+){2,3}-\d+(\+\w[\w.]*)?")


def version_text(value: Any, variable: str) -> str:
    if isinstance(value, float):
        raise FleetError(
            f"{variable} is the number {value}, which may have been written {value} or {value}0. "
            f'Put it in quotes, as "{value}". In an INI inventory, write v{value}.',
            Cause.DECLARATION,
        )
    return re.sub("^v", "", str(value).strip())


class VersionSpec:
    """A prefix, an exact version or a range. With none, every version matches.

    Versions are compared on as many parts as it has, so <=10.3 matches 10.3.0.30, and >10.3 does not.
    """

    def __init__(self, value: Any) -> None:
        self.text = "" if value is None else version_text(value, "tensorrt_version")
        spec = upstream_version(self.text) if _PACKAGE_VERSION.fullmatch(self.text) else self.text
        words = spec.split(",") if spec else []
        clauses = list(filter(None, (_CLAUSE.fullmatch(word.strip()) for word in words)))
        has_prefix_in_a_range = len(clauses) > 1 and not all(clause[1] for clause in clauses)
        if len(clauses) < len(words) or has_prefix_in_a_range:
            raise FleetError(
                f'tensorrt_version is {value!r}. Give a prefix ("10.3"), a version ("10.3.0.30") '
                'or a range (">=10.3,<11").',
                Cause.DECLARATION,
            )
        self._clauses = [(_COMPARISONS[clause[1]], version_tuple(clause[2])) for clause in clauses]

    def matches(self, version: str) -> bool:
        # JetPack 5's packages, and trtexec's banner before 10.4, tell no build number.
        parts = version_tuple(version)
        if len(parts) < 3:
            parts = (*parts, 0, 0, 0)[:3]
        return all(compare(parts[: len(wanted)], wanted[: len(parts)]) for compare, wanted in self._clauses)

    @property
    def prefix(self) -> tuple[int, ...]:
        """What every matching version starts with, if this is no range."""
        if len(self._clauses) != 1:
            return ()
        compare, wanted = self._clauses[0]
        return wanted if compare is operator.eq else ()

    def require(self, installation: Installation) -> None:
        if self.matches(installation.version):
            return
        if installation.warnings:
            advice = f"{installation.warnings[0]}. Put that right"
        else:
            advice = "Run the upgrade_tensorrt playbook"
        raise FleetError(
            f"TensorRT is {installation.version}, but tensorrt_version is {self.text}. "
            f"{advice}, or correct tensorrt_version.",
            Cause.TENSORRT_VERSION,
        )
