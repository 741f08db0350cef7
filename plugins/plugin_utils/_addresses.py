# GNU General Public License v3.0+ (see COPYING)
"""Open a directory or a bucket through fsspec, with the controller's own credentials."""

from __future__ import annotations

import contextlib
import datetime
import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ..module_utils._errors import Cause, FleetError
from ..module_utils._system.web import public_url

_PACKAGES = {
    "s3": "s3fs",
    "s3a": "s3fs",
    "gs": "gcsfs",
    "gcs": "gcsfs",
    "az": "adlfs",
    "abfs": "adlfs",
    "hf": "huggingface_hub",
    "sftp": "paramiko",
    "ssh": "paramiko",
    "http": "aiohttp",
    "https": "aiohttp",
}
# Each back end has its own names for these.
_TIMES = ("mtime", "LastModified", "last_modified", "updated")
_MARKS = ("ETag", "etag", "blob_id", "generation", "ino", "created")


class Listed(NamedTuple):
    size: int
    time: float | None
    stamp: str  # it changes with the content


def listed_as(info: Mapping[str, Any]) -> Listed:
    time = next((info[name] for name in _TIMES if info.get(name) is not None), None)
    if isinstance(time, str):
        time = datetime.datetime.fromisoformat(time)
    if isinstance(time, datetime.datetime):
        time = time.timestamp()
    marks = [str(info[name]) for name in _MARKS if name in info]
    if marks:
        stamp = " ".join([str(info["size"]), *marks])
    elif time:
        stamp = f"{info['size']} {time}"
    else:  # nothing would show a change, so the file counts as changed each time
        stamp = os.urandom(8).hex()
    return Listed(info["size"], time, stamp)


def shown_address(address: str) -> str:
    return public_url(address) if "://" in address else address


@contextlib.contextmanager
def failing_as(what: str, cause: Cause) -> Iterator[None]:
    """Each of fsspec's back ends has errors of its own, with no common class."""
    try:
        yield
    except FleetError:
        raise
    except Exception as error:
        if isinstance(error, FileNotFoundError):
            why = "there is no such file"
        else:
            why = " ".join(str(error).split())[:300] or type(error).__name__
        raise FleetError(f"Cannot {what}: {why}. Check the address and this machine's credentials.", cause) from None


def _opened(address: str) -> tuple[Any, str]:
    scheme = address.partition("://")[0] if "://" in address else "file"
    try:
        import fsspec  # slow to load

        filesystem, path = fsspec.core.url_to_fs(address, use_listings_cache=False)
    except ImportError as error:
        package = "fsspec" if error.name == "fsspec" else _PACKAGES.get(scheme)
        cure = f"Run: {sys.executable} -m pip install {package}" if package else str(error)
        raise FleetError(
            f"The controller lacks the library for {scheme}://. {cure}", Cause.CONTROLLER_LIBRARY
        ) from None
    except ValueError as error:
        if "Protocol not known" not in str(error):
            raise
        message = f"fsspec knows no {scheme}://. Give a directory, or an address such as s3://bucket/path."
        raise FleetError(message, Cause.DECLARATION) from None
    return filesystem, path


def filesystem_of(address: str) -> tuple[Any, str]:
    """fsspec's file system for an address, and the path inside it."""
    with failing_as(f"open {shown_address(address)}", Cause.DOWNLOAD):
        return _opened(address)
