# GNU General Public License v3.0+ (see COPYING)
"""Fetch a file by URL, resuming and verifying. No message holds more of the URL than its host and path."""

from __future__ import annotations

import base64
import errno
import http.client
import os
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import Any, Callable, Mapping

from .._errors import Cause, FleetError
from .digests import digest_file
from .files import BLOCK, rename
from .meter import Meter

MAX_BYTES = 2 << 30  # protobuf's limit for one ONNX file
_FRUITLESS_TRIES = 3
_SILENCE_SECONDS = 60
_TRY_LATER = (http.client.REQUEST_TIMEOUT, http.client.TOO_MANY_REQUESTS)
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EFBIG)


def public_url(url: str) -> str:
    parts = urllib.parse.urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Credentials follow a redirect only within the same scheme, host and port."""

    def redirect_request(self, req: urllib.request.Request, *args: Any, **kwargs: Any) -> urllib.request.Request | None:
        onward = super().redirect_request(req, *args, **kwargs)
        if onward and urllib.parse.urlsplit(onward.full_url)[:2] == urllib.parse.urlsplit(req.full_url)[:2]:
            onward.unredirected_hdrs.update(req.unredirected_hdrs)
        return onward


def _request(url: str, headers: Mapping[str, str], offset: int) -> urllib.request.Request:
    parts = urllib.parse.urlsplit(url)
    request = urllib.request.Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
    private = dict(headers)
    if parts.username or parts.password:
        login = urllib.parse.unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        private["Authorization"] = "Basic " + base64.b64encode(login).decode()
    for name, value in private.items():
        request.add_unredirected_header(name, value)
    if offset:
        request.add_header("Range", f"bytes={offset}-")
    return request


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _receive(url: str, headers: Mapping[str, str], partial: Path, limit: int, meter: Meter) -> None:
    opener = urllib.request.build_opener(_Redirects)
    with opener.open(_request(url, headers, _size(partial)), timeout=_SILENCE_SECONDS) as response:
        with partial.open("ab" if response.status == http.client.PARTIAL_CONTENT else "wb") as target:
            # read() would drop what it had gathered when the link breaks.
            for block in iter(lambda: response.read1(BLOCK), b""):
                target.write(block)
                meter.add(
                    len(block), target.tell(), None if response.length is None else target.tell() + response.length
                )
                if target.tell() + (response.length or 0) > limit:
                    partial.unlink()
                    raise FleetError(
                        f"{public_url(url)} is larger than {limit >> 30} GiB, the limit of such a file.", Cause.DOWNLOAD
                    )
            target.flush()
            os.fsync(target.fileno())
        if response.length:
            raise ConnectionError("the server closed the connection early")


def _receive_whole(url: str, headers: Mapping[str, str], partial: Path, limit: int, meter: Meter) -> None:
    fruitless, reached = 0, _size(partial)
    while True:
        try:
            _receive(url, headers, partial, limit, meter)
            return
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == http.client.REQUESTED_RANGE_NOT_SATISFIABLE and partial.exists():
                return
            problem = f"HTTP status {error.code}"
            passing = error.code >= http.client.INTERNAL_SERVER_ERROR or error.code in _TRY_LATER
        except (urllib.error.URLError, ConnectionError) as error:
            problem, passing = str(getattr(error, "reason", error)), True
        except (http.client.HTTPException, ValueError, OSError) as error:
            if isinstance(error, OSError) and (error.filename or error.errno in _DISK_ERRORS):
                raise
            problem, passing = type(error).__name__, True  # its text may quote the URL
        fruitless = 0 if _size(partial) > reached else fruitless + 1
        reached = max(reached, _size(partial))
        if not passing or fruitless == _FRUITLESS_TRIES:
            raise FleetError(
                f"Cannot download {public_url(url)}: {problem}. Check the url, its credentials and the clock.",
                Cause.DOWNLOAD,
            )
        time.sleep(fruitless / 2)


def download(
    url: str,
    headers: Mapping[str, str],
    sha256: str,
    target: Path,
    limit: int = MAX_BYTES,
    tell: Callable[[str], None] = lambda line: None,
) -> None:
    partial, meter = target.with_suffix(".part"), Meter(tell)
    # What was there before may be what spoils the digest, so a resumed download gets a second, fresh try.
    for _ in range(2 if partial.exists() else 1):
        _receive_whole(url, headers, partial, limit, meter)
        found = digest_file(partial)
        if found == sha256:
            rename(partial, target)
            return
        partial.unlink()
    raise FleetError(f"{public_url(url)} has sha256 {found}, not {sha256}. Correct url or sha256.", Cause.DOWNLOAD)
