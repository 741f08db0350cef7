# GNU General Public License v3.0+ (see COPYING)
"""What lies in the store that devices pull from, format 1. Each document is signed, and contains no secret."""

from __future__ import annotations

import hashlib
import urllib.parse
from dataclasses import field

from .._errors import FleetError
from .codec import OpenEnum, Record
from .order import Delta, Order, PackageUpgrade
from .report import Outcome

FORMAT = 1
MAX_ORDER_BYTES = 8 << 20
MAX_REPORT_BYTES = 2 << 20
MAX_KEY_LIST_BYTES = 256 << 10
HEARTBEAT_SECONDS = 3600  # a device with no news reports this often


class Document(OpenEnum):
    """Each kind is signed in a namespace of its own, so that none passes for another."""

    ORDER = "order"
    REPORT = "report"
    KEYS = "keys"
    LOG = "log"

    @property
    def namespace(self) -> str:
        return f"{self}@edgefleet"


def order_path(device: str) -> str:
    return f"orders/{urllib.parse.quote(device, safe='')}"


def report_path(device: str) -> str:
    return f"reports/{urllib.parse.quote(device, safe='')}"


def keys_path(number: int) -> str:
    return f"keys/{number}"


def blob_path(digest: str) -> str:
    return f"blobs/{digest}"


def document_digest(document: bytes) -> str:
    """How a device and the controller name one signed document, such as an order that the device has refused."""
    return hashlib.sha256(document).hexdigest()


class KeyList(Record):
    """The keys that may sign orders. Each list is signed by a key of the list before."""

    fleet: str
    number: int
    keys: list[str]


class TaskKind(OpenEnum):
    JOB = "job"
    FILES = "files"  # only fetch the files
    PACKAGES = "packages"  # choose and fetch a TensorRT. The order's upgrade has tensorrt_version as its version


class Task(Record):
    """An order, and what a device needs to carry it out with nobody to ask."""

    name: str  # that of the receipt which it will leave
    kind: TaskKind
    order: Order
    files: dict[str, int]  # the size of each, by digest
    agent: str  # the digest of the code that is to do it
    tensorrt: str | None  # the version that the device had when the order was compiled for it
    issued: float  # when it was issued, or withdrawn
    is_withdrawn: bool = False
    deltas: dict[str, Delta] = field(default_factory=dict)  # by the digest of the file that each leads to

    # The controller keeps no other record of these.
    declaration: str = ""  # a digest of all that was declared for the host
    wave: int = 0
    device_class: str = ""
    ends: list[str] = field(default_factory=list)  # the waves in which the host had a turn that this one replaces
    tries: int = 1
    last_failure: FleetError | None = None  # of the try before


class PullOrder(Record):
    fleet: str
    device: str
    device_key: str  # so that it means nothing to a device that was flashed and enrolled again
    number: int
    keys: int  # the number of the newest key list
    task: Task | None = None
    is_reminder: bool = False  # it was signed anew only so that the device reports again


class ChosenUpgrade(Record):
    spec: str  # as tensorrt_version
    upgrade: PackageUpgrade
    removes: list[str]


class TaskProgress(Record):
    """How far a device is with the newest order that it has accepted."""

    outcome: Outcome | None = None  # once its task has ended
    obstacle: FleetError | None = None  # what stops the task for now. The device tries again by itself
    refusal: FleetError | None = None  # why it refused another order, which is in the store now
    refused: str | None = None  # the document_digest of that order
    chosen: ChosenUpgrade | None = None
