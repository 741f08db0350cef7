"""What an operator declares, in the few words that the simulation needs."""

import functools
import hashlib
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.order import Model
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.settings import BuildSettings
from ansible_collections.edgefleet.jetson.plugins.module_utils._engines.key import pinned


class Version(NamedTuple):
    """One ONNX under one label. A corrected file keeps its label, and has other content."""

    label: str
    content: str


@functools.cache
def model_of(name, version, precision):
    onnx = hashlib.sha256(version.content.encode()).hexdigest()
    return Model(name, onnx, BuildSettings(precision=precision), label=version.label)


@functools.cache
def pin_of(name, version, precision):
    return pinned(model_of(name, version, precision))


@dataclass(frozen=True)
class Wish:
    """An inventory's variables."""

    models: dict = field(default_factory=dict)  # each Version by name
    absent: tuple = ()
    ring: str | None = None
    site_limit: int | None = None
    canaries: tuple = ()
    has_tasks: bool = False  # that drain a robot before its turn, and put it back to work after it
    probation: int = 0
    night_sites: tuple = ()  # their window is from 22:00 to 04:00
    tensorrt: str = ""
    power_mode: tuple = ()
    own_models: dict = field(default_factory=dict)  # by host, in place of the fleet's
    policy: dict = field(default_factory=dict)

    def but(self, **changes):
        return replace(self, **changes)

    def for_host(self, host, only=None):
        """The models, and the absent ones."""
        models = self.own_models.get(host, self.models)
        absent = tuple(name for name in self.absent if name not in models)
        if only is None:
            return models, absent
        named = {name: version for name, version in models.items() if name == only}
        return named, tuple(name for name in absent if name == only)


class Asked(NamedTuple):
    """What one run declares for one host."""

    wish: Wish
    models: dict
    absent: tuple
    options: "Options"


class Options(NamedTuple):
    """Of one command."""

    operation: str = "rebuild"
    limit: tuple | None = None
    only: str | None = None
    to: dict | None = None
    stage: bool = False
    retry: bool = False
    force: bool = False
    take_over: bool = False
    check: bool = False
    until_done: bool = False

    def __str__(self):
        words = [self.operation, *(["-l", ",".join(self.limit)] if self.limit else [])]
        words += [f"--to {name}={label}" for name, label in (self.to or {}).items()]
        words += [f"--{name.replace('_', '-')}" for name in ("stage", "check", "until_done") if getattr(self, name)]
        words += [f"-e trt_engines_{name}=true" for name in ("retry", "force") if getattr(self, name)]
        words += [f"-e trt_engines_only={self.only}"] if self.only else []
        return " ".join([*words, *(["-e rollout_take_over=true"] if self.take_over else [])])
