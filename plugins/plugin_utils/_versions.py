# GNU General Public License v3.0+ (see COPYING)
"""Hold a TensorRT version against `tensorrt_version`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..module_utils._errors import FleetError
from ..module_utils._system.dpkg import upstream_version
from ..module_utils._tensorrt.installation import version_tuple
from ._libraries import require


def version_text(value: Any, variable: str) -> str:
    if isinstance(value, float):
        raise FleetError(
            f"{variable} is the number {value}, and YAML reads 10.10 as 10.1. "
            f'Put it in quotes: "{value}" or "{value}0", whichever you mean.',
            "declaration",
        )
    return str(value).strip().removeprefix("v")


class VersionWish:
    """A prefix, an exact version or a range. With no wish, every version matches."""

    def __init__(self, value: Any) -> None:
        self.text = "" if value is None else version_text(value, "tensorrt_version")
        exact = re.fullmatch(r"(\d+(?:\.\d+){0,3})(?:\.[*x]|-\d\S*)?", self.text)
        self._prefix = version_tuple(exact[1]) if exact else ()
        self._range = None
        if self.text and not exact:
            specifiers = require("packaging.specifiers")
            try:
                self._range = specifiers.SpecifierSet(self.text)
            except specifiers.InvalidSpecifier:
                raise FleetError(
                    f'tensorrt_version is {value!r}. Give a prefix ("10.3"), a version ("10.3.0.30") '
                    'or a range (">=10.3,<11").',
                    "declaration",
                ) from None

    def matches(self, version: str) -> bool:
        if self._range is not None:
            return bool(self._range.contains(version))
        # JetPack 5's packages, and trtexec's banner before 10.4, tell no build number.
        found = version_tuple(version)
        return found[: len(self._prefix)] == self._prefix[: max(3, len(found))]

    def require(self, version: str) -> None:
        if not self.matches(version):
            raise FleetError(
                f"TensorRT is {version}, but tensorrt_version is {self.text}. "
                "Run the upgrade_tensorrt playbook, or correct tensorrt_version.",
                "tensorrt_version",
            )

    def newest(self, package_versions: Sequence[str], problem: dict[str, str] | None) -> str:
        """``problem`` is why apt's lists could not be refreshed, which is then the likelier cause."""
        matching = [each for each in package_versions if self.matches(upstream_version(each))]
        if matching:
            return max(matching, key=lambda each: version_tuple(upstream_version(each)))
        if problem:
            raise FleetError(problem["message"], problem["cause"])
        offered = ", ".join(map(upstream_version, package_versions)) or "none"
        raise FleetError(
            f"The device's apt sources have no TensorRT {self.text} (they have {offered}). "
            "Correct tensorrt_version, or add a source that has it.",
            "tensorrt_version",
        )
