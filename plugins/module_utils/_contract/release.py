# GNU General Public License v3.0+ (see COPYING)
"""What one device should run. It names every file by digest, and contains no secret."""

from __future__ import annotations

import functools
from dataclasses import field

from .codec import Record, digest_value

SHORT = 16  # the length of a shortened digest


class PinnedModel(Record):
    identity: str  # the digest of all that the application gets: the build, and the companions
    build: str  # the build digest: that of the ONNX with its build settings
    onnx: str
    version: str = field(compare=False)  # only a name


class Release(Record):
    models: dict[str, PinnedModel] = field(default_factory=dict)
    tensorrt: str = ""  # as tensorrt_version
    power_mode: list[str] = field(default_factory=list)
    l4t: str = ""  # the L4T release that an upgrade of JetPack leads to

    @functools.cached_property
    def digest(self) -> str:
        identities = {name: model.identity for name, model in self.models.items()}
        return digest_value([identities, self.tensorrt, self.power_mode, self.l4t])[:SHORT]

    @functools.cached_property
    def builds_digest(self) -> str:
        """A digest that is the same for releases whose engines are built alike."""
        return digest_value({name: model.build for name, model in self.models.items()})[:SHORT]

    @property
    def versions(self) -> dict[str, str]:
        return {name: model.version for name, model in self.models.items()}
