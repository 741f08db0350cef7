# GNU General Public License v3.0+ (see COPYING)
"""What sets one release apart from another, as parts that rings count and rollbacks reject."""

from __future__ import annotations

from typing import NamedTuple

from ...module_utils._contract.release import PinnedModel, Release

NOTHING = Release()


def model_part(name: str, digest: str) -> str:
    return f"{name} {digest}"


def release_part(release: Release) -> str:
    return f"release {release.digest}"


def _onnx_part(name: str, model: PinnedModel) -> str:
    return f"{name} onnx {model.onnx}"


def _settings(release: Release) -> dict[str, str]:
    return {"TensorRT": release.tensorrt, "power mode": ", ".join(release.power_mode), "L4T": release.l4t}


def parts(release: Release) -> set[str]:
    """The names by which a rejection may know that release."""
    names = {release_part(release)}
    for name, model in release.models.items():
        names |= {model_part(name, model.build), model_part(name, model.identity)}
    return names


def new_versions(before: Release, after: Release) -> dict[str, str]:
    """The parts of the models that are new, each with what people call it.

    Other companions do not make a bad engine good, so a model goes by its build, unless only they have changed.
    """
    versions = {}
    for name, model in after.models.items():
        earlier = before.models.get(name)
        if earlier != model:
            only_files = earlier is not None and earlier.build == model.build
            digest = model.identity if only_files else model.build
            versions[model_part(name, digest)] = f"{name} {model.version}"
    return versions


class Difference(NamedTuple):
    """A new ONNX is one change, whatever settings each class builds it with."""

    changes: frozenset[str]
    implied: frozenset[str]  # the settings and files that come with a new ONNX

    @property
    def all(self) -> frozenset[str]:
        return self.changes | self.implied


def _difference(before: Release, after: Release) -> Difference:
    changes = {f"{name} absent" for name in before.models if name not in after.models}
    implied = set()
    for name, model in after.models.items():
        earlier = before.models.get(name)
        if earlier is None or earlier.onnx != model.onnx:
            changes.add(_onnx_part(name, model))
            implied.add(model_part(name, model.identity))
        elif earlier != model:
            changes.add(model_part(name, model.identity))
    old = _settings(before)
    changes |= {f"{setting} {value}" for setting, value in _settings(after).items() if value and value != old[setting]}
    return Difference(frozenset(changes), frozenset(implied))


class Differences:
    """A fleet has few releases, so each pair is compared once."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Difference] = {}

    def between(self, before: Release, after: Release) -> Difference:
        pair = (before.digest, after.digest)
        if pair not in self._known:
            self._known[pair] = _difference(before, after)
        return self._known[pair]


def _describe_model(name: str, old: PinnedModel | None, new: PinnedModel | None) -> str:
    if not (old and new and old.version == new.version):
        old_version = old.version if old else "none"
        new_version = new.version if new else "none"
        return f"{name} {old_version} to {new_version}"
    if old.build == new.build:
        return f"{name} {new.version} with other files"
    if old.onnx == new.onnx:
        return f"{name} {new.version} with other settings"
    return f"{name} {new.version} with other ONNX"


def describe(before: Release, after: Release) -> list[str]:
    """Each change, in the operator's words."""
    lines = []
    for name in {**before.models, **after.models}:
        old = before.models.get(name)
        new = after.models.get(name)
        if old != new:
            lines.append(_describe_model(name, old, new))
    earlier = _settings(before)
    for setting, value in _settings(after).items():
        if value != earlier[setting]:
            old_value = earlier[setting] or "unset"
            new_value = value or "unset"
            lines.append(f"{setting} {old_value} to {new_value}")
    return lines
