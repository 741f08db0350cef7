# GNU General Public License v3.0+ (see COPYING)
"""Requests to S3, signed with AWS Signature Version 4."""

from __future__ import annotations

import hashlib
import hmac
import http.client
import time
import urllib.error
import urllib.parse
from typing import Any, Callable, Mapping

from .web import Client

_ALLOWED_SKEW_SECONDS = 600  # S3 refuses at 15 minutes


def signed_headers(
    method: str, url: str, body: bytes, *, access_key: str, secret_key: str, region: str, now: float
) -> dict[str, str]:
    """``url`` must have no query."""
    parts = urllib.parse.urlsplit(url)
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now))
    body_digest = hashlib.sha256(body).hexdigest()
    headers = {"host": parts.netloc, "x-amz-content-sha256": body_digest, "x-amz-date": moment}
    names = ";".join(headers)
    header_lines = [f"{name}:{value}" for name, value in headers.items()]
    canonical_request = "\n".join([method, parts.path, "", *header_lines, "", names, body_digest])
    request_digest = hashlib.sha256(canonical_request.encode()).hexdigest()

    scope = [moment[:8], region, "s3", "aws4_request"]
    key = f"AWS4{secret_key}".encode()
    for part in scope:
        key = hmac.digest(key, part.encode(), "sha256")
    string_to_sign = "\n".join(["AWS4-HMAC-SHA256", moment, "/".join(scope), request_digest])
    signature = hmac.digest(key, string_to_sign.encode(), "sha256").hex()
    credential = "/".join([access_key, *scope])
    authorization = f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={signature}"
    return {**headers, "Authorization": authorization}


class S3Client(Client):
    def __init__(self, access_key: str, secret_key: str, region: str, clock: Callable[[], float], **rest: Any) -> None:
        super().__init__(**rest)
        self._account = {"access_key": access_key, "secret_key": secret_key, "region": region}
        self._clock = clock
        self._skew = 0.0

    def _now(self) -> float:
        return self._clock() + self._skew

    def _secret_headers(self, method: str, url: str, body: bytes | None) -> Mapping[str, str]:
        return signed_headers(method, url, body or b"", now=self._now(), **self._account)

    def _send(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> http.client.HTTPResponse:
        """A refusal tells the server's time, with which the request is signed again."""
        try:
            return super()._send(method, url, headers, body)
        except urllib.error.HTTPError:
            if self.date is None or abs(self.date - self._now()) < _ALLOWED_SKEW_SECONDS:
                raise
            self._skew = self.date - self._clock()
        return super()._send(method, url, headers, body)
