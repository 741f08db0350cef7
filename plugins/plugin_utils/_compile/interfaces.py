# GNU General Public License v3.0+ (see COPYING)
"""The guard on the interface: no release goes out whose inputs and outputs the application cannot use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...module_utils._contract.interface import Interface
from ...module_utils._contract.order import Model, TensorSpec
from ...module_utils._contract.release import PinnedModel, Release
from ...module_utils._contract.report import Report
from ...module_utils._engines.interface import breaks, interface_of
from ...module_utils._engines.key import pinned
from .._declaration.values import Mistakes
from .._fleet.log import Log
from .._fleet.should_run import should_run
from .recipes import Recipes

_TENSORS_SHOWN = 8


def _tell_tensors(tensors: Sequence[TensorSpec]) -> str:
    shown = [f"{tensor.name} {tensor.type} [{', '.join(tensor.labels)}]" for tensor in tensors[:_TENSORS_SHOWN]]
    text = ", ".join(shown)
    if len(tensors) > _TENSORS_SHOWN:
        text += f" and {len(tensors) - _TENSORS_SHOWN} more"
    return text


def _tell(interface: Interface) -> str:
    return f"takes {_tell_tensors(interface.inputs)}, and gives {_tell_tensors(interface.outputs)}"


def _objection(model: Model, live: Interface, earlier: Iterable[Interface]) -> str | None:
    new = interface_of(model)
    broken = breaks(live, new)
    if not broken or new.number > live.number:
        return None
    if new.number < live.number and any(old.number == new.number and not breaks(old, new) for old in earlier):
        return None  # the application goes back to that interface too
    return (
        f"the application could no longer use it: {'; '.join(broken[:_TENSORS_SHOWN])}. "
        f"The live {live.version} {_tell(live)}. The declared {new.version} {_tell(new)}. "
        f"If the application expects that, raise interface: give the model `interface: {live.number + 1}`."
    )


def _goes_back(model: Model, releases: Iterable[Release]) -> bool:
    """Whether one of these releases has the model's ONNX."""
    pins = (release.models.get(model.name) for release in releases)
    return any(pin and pin.onnx == pinned(model).onnx for pin in pins)


def _was_live(model: Model, report: Report) -> bool:
    """Whether the device has switched away from this very model."""
    changes = (switch.changes.get(model.name) for switch in report.history)
    return any(change and change.before and change.before.identity == pinned(model).identity for change in changes)


class InterfaceGuard:
    """Compares the declared models with those that one host's application uses."""

    def __init__(self, log: Log, recipes: Recipes, host: str) -> None:
        self._log = log
        self._recipes = recipes
        self._host = host
        self._step = should_run(log, host, platform=None)

    def _earlier(self) -> list[Release]:
        """The releases that the host has had before the one that it should run."""
        if self._step is None:
            return []
        steps = list(self._log.timeline(self._host))
        return [
            step.release
            for step in steps[steps.index(self._step) + 1 :]
            if self._log.has_passed(self._host, step) or self._log.is_stable(self._host, step)
        ]

    def _interface(self, name: str, pin: PinnedModel | None) -> Interface | None:
        model = self._recipes.as_declared(name, pin) if pin else None
        return interface_of(model) if model else None

    def require_by_the_log(self, models: Sequence[Model]) -> None:
        """Compare with the release that the host should run. Raises FleetError."""
        mistakes = Mistakes()
        for model in models:
            pin = self._step.release.models.get(model.name) if self._step else None
            if pin is None or pin.build == pinned(model).build:
                continue
            live = self._interface(model.name, pin)
            if live is None or not breaks(live, interface_of(model)):
                continue
            earlier = self._earlier()
            if pin.onnx != pinned(model).onnx and _goes_back(model, earlier):
                continue
            known = (self._interface(model.name, release.models.get(model.name)) for release in earlier)
            if objection := _objection(model, live, filter(None, known)):
                mistakes.add(model.name, objection)
        mistakes.raise_any()

    def require_by_the_device(self, models: Sequence[Model], report: Report) -> None:
        """Compare with a live model that the log cannot describe, such as one from before it. Raises FleetError."""
        mistakes = Mistakes()
        for model in models:
            on_device = report.interfaces.get(model.name)
            if on_device is None or self._interface(model.name, report.releases[0].models.get(model.name)):
                continue
            if _was_live(model, report) or _goes_back(model, [*report.releases[1:], *self._earlier()]):
                continue
            if objection := _objection(model, on_device.live, on_device.earlier):
                mistakes.add(model.name, objection)
        mistakes.raise_any()
