# GNU General Public License v3.0+ (see COPYING)
"""What an application relies on in a model: its inputs and outputs."""

from __future__ import annotations

from .codec import Record
from .order import TensorSpec


class Interface(Record):
    number: int  # the option `interface`
    version: str
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]


class Interfaces(Record):
    """The interfaces of one model on one host: that of the live version, and those of the kept ones."""

    live: Interface
    earlier: list[Interface]
