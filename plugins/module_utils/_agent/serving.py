# GNU General Public License v3.0+ (see COPYING)
"""Answer one request of the controller's. Each kind loads only its own code, since that is most of a call's time."""

from __future__ import annotations

import base64
import json
import sys
import zlib
from typing import Any, BinaryIO, Mapping

from .._contract.codec import encode
from .._errors import Cause, FleetError, explain
from .._store.layout import Store
from .._system.files import widen_pipe

ANSWER = "edgefleet answers: "
_MAX_BYTES = 512 << 20


def packed(content: Mapping[str, Any]) -> str:
    """One compressed line: SSH may not compress, and a robot's link is paid by the megabyte."""
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode())).decode()


def unpacked(line: str) -> dict[str, Any]:
    """Raises FleetError if the line is cut short, or inflates to more than any request or answer has."""
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(line), _MAX_BYTES)
        return dict(json.loads(text))
    except (ValueError, TypeError, zlib.error):
        raise FleetError("A request or its answer arrived damaged. Run again.", Cause.MODULE) from None


def serve(request: dict[str, Any], body: BinaryIO) -> Any:
    operation = request.pop("operation")
    now = request.pop("now")
    if operation == "survey":
        from .survey import answer_survey

        return answer_survey(**request).to_json()
    from .requests import Requests

    store = Store(request.pop("root")).open()
    if hasattr(Requests, operation):
        return encode(getattr(Requests(store, now, body), operation)(**request))
    from .maintenance import MaintenanceRequests

    return encode(getattr(MaintenanceRequests(store, now), operation)(**request))


def main() -> None:
    """Standard input has the request as one line, and then its body."""
    widen_pipe(sys.stdin.fileno())
    try:
        request = unpacked(sys.stdin.buffer.readline().decode())
        answer = {"reply": serve(request, sys.stdin.buffer)}
    except (FleetError, OSError) as error:
        answer = {"failure": explain(error).to_json()}
    print(f"\n{ANSWER}{packed(answer)}")
