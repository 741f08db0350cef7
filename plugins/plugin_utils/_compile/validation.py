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

# A range stands for those of these that it holds.
_RELEASES = ("8.5.2", "8.6.2", *(f"10.{minor}.0" for minor in range(17)), *(f"11.{minor}.0" for minor in range(6)))


def _candidates(spec: VersionSpec) -> list[str]:
    return [each for each in _RELEASES if spec.matches(each)] or [".".join(map(str, spec.prefix))] * bool(spec.prefix)


def buildable_with(declaration: Declaration) -> tuple[Installation | None, list[str]]:
    """The newest declared TensorRT that can build the models, with warnings. Raises FleetError if none can."""
    order, spec = declaration.order, VersionSpec(declaration.tensorrt_version)
    builder = DEFAULT_BUILDER if order.options.builder == "auto" else order.options.builder
    if not order.models or not (versions := _candidates(spec) if builder == DEFAULT_BUILDER else [spec.text or "1"]):
        return None, [f"tensorrt_version {spec.text} holds no known release, so no option was checked"] * bool(
            order.models
        )
    able, unable = {}, {}
    for version in versions:
        try:
            able[version] = require_buildable(order, _assumed(builder, version), [model.name for model in order.models])
        except FleetError as error:
            unable[version] = error
    if not able:
        raise unable[versions[-1]]
    newest = list(able)[-1]
    scope = (
        f"tensorrt_version {spec.text} also allows" if spec.text else "tensorrt_version is unset, so a host may have"
    )
    doubts = [f"{scope} {version}, where: {error.message}" for version, error in list(unable.items())[-1:]]
    return _assumed(builder, newest), [*able[newest], *doubts, *filter(None, [objection(spec.prefix, None)])]


def _assumed(builder: str, version: str) -> Installation:
    return Installation(builder, version, [], gpu="current")
