# GNU General Public License v3.0+ (see COPYING)
"""The builder of an installation."""

from __future__ import annotations

from typing import Callable

from .._contract.report import Installation
from .builder import Builder
from .rtx import RtxBuilder
from .trtexec import TrtexecBuilder

DEFAULT_BUILDER = "trtexec"  # that of every Jetson
_BUILDERS: dict[str, Callable[[Installation], Builder]] = {"trtexec": TrtexecBuilder, "rtx": RtxBuilder}


def builder_of(installation: Installation) -> Builder:
    return _BUILDERS[installation.builder](installation)
