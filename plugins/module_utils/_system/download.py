# GNU General Public License v3.0+ (see COPYING)
"""Fetch a file by URL, resuming and verifying."""

from __future__ import annotations

import http.client
import os
import time
from pathlib import Path
from typing import Callable

from .._errors import Cause, FleetError
from .digests import digest_file
from .files import BLOCK, rename
from .meter import Meter
from .web import Client, WebError, public_url

MAX_BYTES = 2 << 30  # protobuf's limit for one ONNX file
PATIENCE_SECONDS = 300  # with no byte arriving
_SHORTEST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30
_LONGEST_RETRY_AFTER_SECONDS = 900


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _receive(client: Client, url: str, partial: Path, limit: int, meter: Meter) -> None:
    headers = {"Range": f"bytes={_size(partial)}-"} if _size(partial) else {}
    with client.request("GET", url, headers) as response:
        mode = "ab" if response.status == http.client.PARTIAL_CONTENT else "wb"
        with partial.open(mode) as target:
            # read() would drop what it had gathered when the link breaks.
            for block in iter(lambda: response.read1(BLOCK), b""):
                target.write(block)
                total = None if response.length is None else target.tell() + response.length
                meter.add(len(block), target.tell(), total)
                if (total or target.tell()) > limit:
                    partial.unlink()
                    raise FleetError(
                        f"{public_url(url)} is larger than {limit:,} bytes, the most that this file can have.",
                        Cause.DOWNLOAD,
                    )
            target.flush()
            os.fsync(target.fileno())
        if response.length:
            raise ConnectionError("the server closed the connection early")


def _wait(seconds: float, line: str, tell: Callable[[str], None]) -> None:
    """Report again and again during the wait, so that whoever watches can end it."""
    while seconds > 0:
        tell(f"{line}; trying again in {seconds:.0f} s")
        time.sleep(min(seconds, _LONGEST_PAUSE_SECONDS))
        seconds -= _LONGEST_PAUSE_SECONDS


def receive_whole(
    client: Client, url: str, partial: Path, limit: int, tell: Callable[[str], None], patience: float
) -> None:
    """Go on from what ``partial`` has. Give up once the pauses since the last new byte add up to ``patience``."""
    meter = Meter(tell)
    received = _size(partial)
    waited = 0.0
    while True:
        try:
            _receive(client, url, partial, limit, meter)
            return
        except WebError as error:
            if error.status == http.client.REQUESTED_RANGE_NOT_SATISFIABLE and partial.exists():
                return
            if _size(partial) > received:
                received = _size(partial)
                waited = 0
            if not error.is_temporary or waited >= patience or error.retry_after > _LONGEST_RETRY_AFTER_SECONDS:
                raise
            backoff = min(max(waited, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            pause = max(error.retry_after, backoff)
        _wait(pause, f"{received / 1e6:.0f} MB so far", tell)
        waited += pause


def download(
    client: Client,
    url: str,
    sha256: str,
    target: Path,
    limit: int = MAX_BYTES,
    tell: Callable[[str], None] = lambda line: None,
    patience: float = PATIENCE_SECONDS,
) -> None:
    partial = target.with_suffix(".part")
    # What was there before may be what spoils the digest, so a resumed download gets a second, fresh try.
    tries = 2 if partial.exists() else 1
    for _ in range(tries):
        receive_whole(client, url, partial, limit, tell, patience)
        digest = digest_file(partial)
        if digest == sha256:
            rename(partial, target)
            return
        partial.unlink()
    raise FleetError(f"{public_url(url)} has sha256 {digest}, not {sha256}. Correct url or sha256.", Cause.DOWNLOAD)
