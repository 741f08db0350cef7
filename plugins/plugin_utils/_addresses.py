# GNU General Public License v3.0+ (see COPYING)
"""Open a directory or a bucket through fsspec, with the controller's own credentials."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ..module_utils._errors import Cause, FleetError
from ..module_utils._system.web import public_url

_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_PACKAGES |= {"hf": "huggingface_hub", "sftp": "paramiko", "ssh": "paramiko", "http": "aiohttp", "https": "aiohttp"}


def shown_address(address: str) -> str:
    return public_url(address) if "://" in address else address


def filesystem_of(address: str) -> tuple[Any, str]:
    """With the path inside it."""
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
    except ValueError:
        told = f"fsspec knows no {scheme}://. Give a directory, or an address such as s3://bucket/path."
        raise FleetError(told, Cause.DECLARATION) from None
    return filesystem, path


@contextlib.contextmanager
def failing_as(what: str, cause: Cause) -> Iterator[None]:
    """Each of fsspec's back ends has errors of its own, with no common class."""
    try:
        yield
    except FleetError:
        raise
    except Exception as error:
        said = " ".join(str(error).split())[:300] or type(error).__name__
        raise FleetError(f"Cannot {what}: {said}. Check the address and this machine's credentials.", cause) from None
