# GNU General Public License v3.0+ (see COPYING)
"""What can be told of a declaration with no device: whether the TensorRT that it names can build it. Pure."""

from __future__ import annotations

from ...module_utils._builders.choice import DEFAULT_BUILDER
from ...module_utils._contract.report import Installation
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.support import objection
from ...module_utils._tensorrt.versions import VersionSpec
from .._declaration.host import Declaration
from .planning import require_buildable

# A range stands for those of these that it contains.
_KNOWN_VERSIONS = (
    "8.5.2",
    "8.6.2",
    *(f"10.{minor}.0" for minor in range(17)),
    *(f"11.{minor}.0" for minor in range(6)),
)


def _candidates(builder: str, spec: VersionSpec) -> list[str]:
    if builder != DEFAULT_BUILDER:
        return [spec.text or "1"]
    if known := [version for version in _KNOWN_VERSIONS if spec.matches(version)]:
        return known
    return [".".join(map(str, spec.prefix))] if spec.prefix else []


def _doubt(spec: VersionSpec, version: str, error: FleetError) -> str:
    if spec.text:
        return f"tensorrt_version {spec.text} also allows {version}, where: {error.message}"
    return f"tensorrt_version is unset, so a host may have {version}, where: {error.message}"


def buildable_with(declaration: Declaration) -> tuple[Installation | None, list[str]]:
    """The newest declared TensorRT that can build the models, with warnings. Raises FleetError if none can."""
    order = declaration.order
    spec = VersionSpec(declaration.tensorrt_version)
    if not order.models:
        return None, []
    builder = DEFAULT_BUILDER if order.options.builder == "auto" else order.options.builder
    versions = _candidates(builder, spec)
    if not versions:
        return None, [f"tensorrt_version {spec.text} contains no known version, so no option was checked"]

    names = [model.name for model in order.models]
    able = {}  # by version, its warnings
    unable = {}  # by version, its error
    for version in versions:
        try:
            able[version] = require_buildable(order, _assumed(builder, version), stale=names)
        except FleetError as error:
            unable[version] = error
    if not able:
        raise unable[versions[-1]]

    newest = list(able)[-1]
    warnings = able[newest]
    if unable:
        newest_unable = list(unable)[-1]
        warnings.append(_doubt(spec, newest_unable, unable[newest_unable]))
    if unsupported := objection(spec.prefix, None):
        warnings.append(unsupported)
    return _assumed(builder, newest), warnings


def _assumed(builder: str, version: str) -> Installation:
    return Installation(builder, version, [], gpu="current")
