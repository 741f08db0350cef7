# GNU General Public License v3.0+ (see COPYING)
"""Answer one request of the controller's. Each kind loads only its own code, since that is most of a call's time."""

from __future__ import annotations

import json
import sys
from typing import Any, BinaryIO

from .._contract.codec import encode
from .._errors import FleetError, explain
from .._store.layout import Store
from .._system.files import widen_pipe

ANSWER = "edgefleet answers: "


def serve(request: dict[str, Any], body: BinaryIO) -> Any:
    operation, now = request.pop("operation"), request.pop("now")
    if operation == "survey":
        from .survey import answer_survey

        return answer_survey(**request).to_json()
    from .requests import Requests

    store = Store(request.pop("root")).open()
    if hasattr(Requests, operation):
        return encode(getattr(Requests(store, now, body), operation)(**request))
    from .upkeep import Upkeep

    return encode(getattr(Upkeep(store, now), operation)(**request))


def main() -> None:
    """Standard input holds the request as one line, and then its body."""
    widen_pipe(sys.stdin.fileno())
    try:
        answer = {"reply": serve(json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer)}
    except (FleetError, OSError) as error:
        answer = {"failure": explain(error).to_json()}
    print(f"\n{ANSWER}{json.dumps(answer)}")
