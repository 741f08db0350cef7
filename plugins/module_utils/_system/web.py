# GNU General Public License v3.0+ (see COPYING)
"""Requests over HTTP. No message shows more of a URL than its host and path."""

from __future__ import annotations

import base64
import contextlib
import email.utils
import errno
import http.client
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from email.message import Message
from typing import Any, Iterator, Mapping

from .._errors import Cause, FleetError

_USER_AGENT = "edgefleet"  # some CDNs refuse Python's own
_SILENCE_SECONDS = 60
_MAX_RETRY_AFTER_SECONDS = 24 * 3600
_TRY_LATER = (http.client.REQUEST_TIMEOUT, http.client.TOO_MANY_REQUESTS)
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS, errno.EFBIG)
# OpenSSL's, for which Python has no names.
_NO_CHECK_TIME = 0x200000
_NOT_YET_VALID = 9


def public_url(url: str) -> str:
    parts = urllib.parse.urlsplit(url)
    if parts.scheme == "hf":  # there an @ comes before a revision
        return url
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def date_in(headers: Message, name: str = "Date") -> float | None:
    with contextlib.suppress(OverflowError, ValueError):
        parts = email.utils.parsedate_tz(headers.get(name, ""))
        return email.utils.mktime_tz(parts) if parts else None
    return None


def _retry_after(headers: Message) -> float:
    """A date counts from the server's own clock, since ours may say 1970."""
    value = headers.get("Retry-After", "").strip()
    if until := date_in(headers, "Retry-After"):
        seconds = until - (date_in(headers) or time.time())
    elif value.isdecimal():
        seconds = float(value)
    else:
        seconds = 0
    return max(0, min(seconds, _MAX_RETRY_AFTER_SECONDS))


class WebError(FleetError):
    """The request has failed. ``status`` is None if no server has answered."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message, Cause.DOWNLOAD)
        self.status = status
        self.retry_after = retry_after

    @property
    def is_temporary(self) -> bool:
        if self.status is None:
            return "CERTIFICATE_VERIFY_FAILED" not in self.message
        return self.status >= http.client.INTERNAL_SERVER_ERROR or self.status in _TRY_LATER


def _origin(url: str) -> tuple[str, str]:
    parts = urllib.parse.urlsplit(url)
    return parts.scheme, parts.netloc


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Credentials follow a redirect only within the same scheme, host and port."""

    http_error_308 = urllib.request.HTTPRedirectHandler.http_error_302  # Python has it from 3.11

    def redirect_request(  # type: ignore[override]
        self, req: urllib.request.Request, fp: Any, code: int, *rest: Any
    ) -> urllib.request.Request | None:
        if code == http.client.PERMANENT_REDIRECT:
            code = http.client.TEMPORARY_REDIRECT
        onward = super().redirect_request(req, fp, code, *rest)
        if onward and _origin(onward.full_url) == _origin(req.full_url):
            onward.unredirected_hdrs.update(req.unredirected_hdrs)
        return onward


class Client:
    def __init__(
        self,
        headers: Mapping[str, str] | None = None,
        *,
        proxies: Mapping[str, str] | None = None,
        authorities: str | None = None,
        trusts_its_clock: bool = True,
    ) -> None:
        """``headers`` are secret. ``authorities`` are certificates in PEM, which count beside the system's."""
        self._headers = headers or {}
        self._proxies = proxies
        self._authorities = authorities
        self.trusts_its_clock = trusts_its_clock
        self.date: float | None = None  # of the last answer

    def _secret_headers(self, method: str, url: str, body: bytes | None) -> Mapping[str, str]:
        parts = urllib.parse.urlsplit(url)
        if not (parts.username or parts.password):
            return self._headers
        login = urllib.parse.unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        return {**self._headers, "Authorization": "Basic " + base64.b64encode(login).decode()}

    def _opener(self) -> urllib.request.OpenerDirector:
        proxies = dict(self._proxies) if self._proxies else None
        handlers: list[Any] = [_Redirects, urllib.request.ProxyHandler(proxies)]
        if self._authorities or not self.trusts_its_clock:
            context = ssl.create_default_context()
            if self._authorities:
                context.load_verify_locations(cadata=self._authorities)
            if not self.trusts_its_clock:  # the chain and the name are checked all the same
                context.verify_flags |= _NO_CHECK_TIME
            handlers.append(urllib.request.HTTPSHandler(context=context))
        return urllib.request.build_opener(*handlers)

    def _send(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> http.client.HTTPResponse:
        parts = urllib.parse.urlsplit(url)
        without_login = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        request = urllib.request.Request(without_login, body, {"User-Agent": _USER_AGENT, **headers}, method=method)
        for name, value in self._secret_headers(method, url, body).items():
            request.add_unredirected_header(name, value)
        try:
            response: http.client.HTTPResponse = self._opener().open(request, timeout=_SILENCE_SECONDS)
        except urllib.error.HTTPError as error:
            error.close()
            self.date = date_in(error.headers)
            raise
        except urllib.error.URLError as error:
            if not (self.trusts_its_clock and getattr(error.reason, "verify_code", None) == _NOT_YET_VALID):
                raise
            self.trusts_its_clock = False
            return self._send(method, url, headers, body)
        self.date = date_in(response.headers)
        return response

    @contextlib.contextmanager
    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        """Raises WebError, also if the link breaks while the answer is read."""

        def failure(problem: str, status: int | None = None, retry_after: float = 0) -> WebError:
            doing = "download" if method == "GET" else "send to"
            message = f"Cannot {doing} {public_url(url)}: {problem}. Check the url, its credentials and the link."
            return WebError(message, status, retry_after)

        try:
            with self._send(method, url, headers, body) as response:
                yield response
        except urllib.error.HTTPError as error:
            raise failure(f"HTTP status {error.code}", error.code, _retry_after(error.headers)) from None
        except (urllib.error.URLError, ConnectionError) as error:
            raise failure(str(getattr(error, "reason", error))) from None
        except (http.client.HTTPException, ValueError, OSError) as error:
            if isinstance(error, OSError) and (error.filename or error.errno in _DISK_ERRORS):
                raise
            raise failure(type(error).__name__) from None  # its text may quote the URL
