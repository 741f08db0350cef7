"""How a tool asks something of init."""

from __future__ import annotations

import json
import socket

from .state import INIT_SOCKET


def request(verb: str, *args: object, address: str = INIT_SOCKET) -> dict[str, str]:
    """Init's answer, in which `error` says why it refused."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(json.dumps([verb, *args]).encode() + b"\n")
        return dict(json.loads(connection.makefile().readline() or '{"error": "Connection reset by peer"}'))
