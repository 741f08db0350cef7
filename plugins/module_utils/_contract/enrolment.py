# GNU General Public License v3.0+ (see COPYING)
"""What a device is told once, over SSH, so that it can pull."""

from __future__ import annotations

from dataclasses import field

from .codec import Record


class StoreAccess(Record):
    """The variable edgefleet_pull. It contains secrets, so it is never part of an order."""

    every: int  # seconds
    url: str | None = None  # None if only a stick brings orders
    headers: dict[str, str] = field(default_factory=dict)
    access_key: str | None = None
    secret_key: str | None = None
    region: str = "us-east-1"
    endpoint: str | None = None
    proxy: str | None = None
    ca: str | None = None  # in PEM


class Enrolment(Record):
    device: str
    key: str  # the public half of the device's signing key
    access: StoreAccess
    time: float
    proxies: dict[str, str] = field(default_factory=dict)  # the login's variables, which systemd does not hand on
