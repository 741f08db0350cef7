# GNU General Public License v3.0+ (see COPYING)
"""Whether a host needs the operator's upgrade of JetPack, and whether it got it. Pure."""

from __future__ import annotations

from ...module_utils._contract.report import Report
from ...module_utils._errors import Cause, FleetError
from ...module_utils._tensorrt.installation import version_tuple
from ...module_utils._tensorrt.support import stock_of
from ...module_utils._tensorrt.versions import VersionSpec
from .._declaration.host import Declaration


def is_below(declaration: Declaration, survey: Report) -> bool:
    wanted = version_tuple(declaration.rollout_jetpack_l4t or "")
    return survey.board.is_jetson and version_tuple(survey.board.l4t or "") < wanted


def jetpack_work(declaration: Declaration, survey: Report) -> list[str]:
    now, wanted = survey.board.l4t, declaration.rollout_jetpack_l4t
    if not is_below(declaration, survey):
        return ["an upgrade of JetPack must be finished"] * survey.jetpack_unfinished
    # Found out afterwards, this would leave a device whose engines do not load.
    for stock in stock_of(wanted)[:1] if stock_of(wanted) != stock_of(now) else ():
        if (
            survey.tensorrt
            and survey.tensorrt.packaged
            and not VersionSpec(declaration.tensorrt_version).matches(stock)
        ):
            raise FleetError(
                f"L4T {wanted} brings TensorRT {stock}, but tensorrt_version is {declaration.tensorrt_version}. "
                "Correct that, or unset it for this run.",
                Cause.TENSORRT_VERSION,
            )
    return [f"L4T is {now}, not {wanted}"]


def require_reached(declaration: Declaration, survey: Report) -> None:
    if is_below(declaration, survey):
        raise FleetError(
            f"After rollout_jetpack_tasks L4T is {survey.board.l4t}, not {declaration.rollout_jetpack_l4t}. "
            "Check those tasks and the device's apt sources, or correct rollout_jetpack_l4t.",
            Cause.JETPACK,
        )
