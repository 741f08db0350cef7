# GNU General Public License v3.0+ (see COPYING)
"""The changes that a declaration stands for, and which of them have reached a host. Pure."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from ...module_utils._board.modes import choose_mode
from ...module_utils._contract.codec import digest_value
from ...module_utils._contract.history import Ground, Rejection
from ...module_utils._contract.order import Action
from ...module_utils._contract.report import Report
from ...module_utils._engines import key
from ...module_utils._engines.key import declared_parts, identity
from ...module_utils._errors import FleetError
from ...module_utils._tensorrt.versions import VersionSpec
from .._declaration.host import Declaration
from .host import clock_work
from .jetpack import is_below
from .records import JETPACK_CHANGE, POWER_CHANGE, Need, Reach, Standing


def _candidates(declaration: Declaration, survey: Report | None) -> Iterator[tuple[Need, bool]]:
    """With whether the host has it. A model's version is one change, and its settings and files are a second."""
    job, engines = declaration.job, survey.engines if survey else {}
    tried = {name for each in (survey.rejected if survey else []) if not each.elsewhere for name in each.engines}
    for model in job.models:
        live, own = engines.get(model.name), identity(model)
        was = live.version if live else None
        has_it = model.name in tried or bool(live and live.identity == own)
        version = None if was == model.version else model.version
        need = Need(
            f"{model.name} {model.version}", model.name, version, [key.declaration(model), own], f"{model.name} {was}"
        )
        yield need, has_it or not version
        yield need.replace(change=f"{need.change} ({own[:8]})"), has_it
    for name in job.absent:
        yield Need(f"{name} absent", name), bool(survey) and (name in tried or name not in engines)
    if spec := declaration.tensorrt_version:
        found = survey.tensorrt if survey else None
        was_tried = any(each.tensorrt for each in (survey.rejected if survey else []))
        yield Need(f"TensorRT {spec}"), was_tried or bool(found and VersionSpec(spec).matches(found.version))
    if l4t := declaration.rollout_jetpack_l4t:
        yield Need(f"{JETPACK_CHANGE} {l4t}"), bool(survey and not is_below(declaration, survey))
    if modes := declaration.jetson_power_mode:
        board, is_set = survey.board if survey else None, False
        with contextlib.suppress(FleetError):
            is_set = bool(
                board and board.power_mode and choose_mode(board.power_modes, modes).id == board.power_mode.id
            )
        yield Need(f"{POWER_CHANGE} {', '.join(modes)}"), is_set or bool(board and not board.is_jetson)


def reach_of(declaration: Declaration, survey: Report | None, before: Reach) -> Reach:
    """A change that has reached a host stays so: if the host loses it, to bring it back is a repair."""
    if declaration.job.action in (Action.ROLLBACK, Action.REPAIR):  # these name no models
        return before
    changes = {
        need.change: has or before.changes.get(need.change, False) for need, has in _candidates(declaration, survey)
    }
    earlier = before.changes if declaration.job.partial else {}
    models = [declared_parts(model) for model in declaration.job.models]
    kind = digest_value([survey.board.module, survey.board.jetpack, models])[:12] if survey else before.kind
    return Reach(kind, {**earlier, **changes}, before.group, declaration.rollout_stop_after)


def standing_of(declaration: Declaration, survey: Report) -> Standing:
    needs: dict[str, Need] = {}
    for need, has_it in _candidates(declaration, survey):
        if not has_it and (
            declaration.rollout_jetpack_tasks or need.model or not need.change.startswith(JETPACK_CHANGE)
        ):
            needs.setdefault(need.model or need.change, need)
    return Standing(
        release=survey.release,
        needs=list(needs.values()),
        has_run=sorted({f"{name} {version}" for each in survey.history for name, version in each.versions.items()}),
        staged=survey.staged,
        needs_repair=survey.needs_repair or bool(clock_work(declaration, survey.board)),
        may_retry=declaration.job.options.retry,
        rolled_back=survey.rolled_back,
        history=survey.history if declaration.job.action == Action.ROLLBACK else [],
        kept=survey.kept,
        rollback_to=declaration.trt_engines_rollback_to,
    )


def held_back(standing: Standing, rolled_back: Mapping[str, Sequence[Rejection]]) -> list[Rejection]:
    """What this host is about to get, and another, by whose name they go, was rolled back from."""
    found = []
    for need in [] if standing.may_retry else standing.needs:
        name = need.model or ""
        # A host that has rolled this version back itself is the one to try it with other settings.
        is_new = need.version and all(each.versions.get(name) != need.version for each in standing.rolled_back)
        for host, entry in ((host, entry) for host, entries in sorted(rolled_back.items()) for entry in entries):
            if entry.engines.get(name) in need.marks or (is_new and entry.versions.get(name) == need.version):
                versions = {name: need.version} if need.version else {}
                found.append(Rejection(Ground.ROLLBACK, {name: need.marks[-1]}, versions=versions, elsewhere=host))
                break
    return found
