# GNU General Public License v3.0+ (see COPYING)
"""edgefleet_pull and the variables that go with it, and what a host that pulls cannot be given."""

from __future__ import annotations

import os
import re
import ssl
import urllib.parse
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ...module_utils._contract.enrolment import StoreAccess
from ...module_utils._contract.order import Order, PackageSource
from ...module_utils._engines.secrets import secrets_of
from ...module_utils._errors import FleetError
from ...module_utils._system.files import read_text
from ...module_utils._system.signatures import public_key_in
from . import times, values
from .copies import device_path
from .durations import DAY
from .options import headers, url
from .remote import is_address
from .sources import Sources
from .values import Mistakes

_DEFAULT_SECONDS = 300
_MOST_KEYS = 100
_OWN_TASKS = ("rollout_before_tasks", "rollout_after_tasks", "rollout_jetpack_tasks")
_HAS_CREDENTIALS = re.compile(r"://[^\s/]*@")


def _store_url(value: Any) -> str:
    address = re.sub(r"^\w+://", lambda scheme: scheme[0].lower(), values.text(value)).removeprefix("file://")
    if address.startswith("/"):
        return device_path(address.rstrip("/"))
    if re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", address):
        return address
    if not address.startswith("http"):
        raise FleetError("must start with https://, http:// or s3://, or be a path on the device.")
    return url(address)


def _every(value: Any) -> int:
    seconds = times.duration(value)
    if seconds < 1:
        raise FleetError("must be at least 1s.")
    return seconds


_ACCESS = {
    "url": _store_url,
    "every": _every,
    "headers": headers,
    "access_key": values.secret,
    "secret_key": values.secret,
    "region": values.text,
    "endpoint": url,
    "proxy": url,
    "ca": values.text,
}


def read_access(value: Any) -> dict[str, Any] | None:
    """None for a host that does not pull."""
    if isinstance(value, bool) or str(value).strip().lower() in ("true", "yes", "false", "no"):
        return {} if values.boolean(value) else None
    is_only_a_url = isinstance(value, str) and re.match(r"\s*(/|\w+://)", value)
    declared = {"url": value} if is_only_a_url else values.mapping_or_text(value)
    read: dict[str, Any] = values.nested(_ACCESS)(declared)
    if ("access_key" in read) != ("secret_key" in read):
        raise FleetError("needs both access_key and secret_key, or neither.")
    of_s3 = read.keys() & {"access_key", "region", "endpoint"}
    if of_s3 and not read.get("url", "").startswith("s3://"):
        raise FleetError(f"has {min(of_s3)}, so its url must be s3://BUCKET/PATH. The server's address is endpoint.")
    return read


def _authorities(name: str, sources: Sources) -> str:
    content = read_text(sources.locate(name)) or ""
    text = "\n".join(re.findall(r"-+BEGIN CERTIFICATE-+[^-]+-+END CERTIFICATE-+", content))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError, TypeError):
        raise FleetError(f"{name} holds no certificate. Give that of your authority, in PEM.") from None
    return text


def _public_key(value: Any, sources: Sources) -> str:
    key_or_path = value.strip() if isinstance(value, str) else values.text(value)
    if key := public_key_in(key_or_path):
        return key
    if "PRIVATE KEY" not in key_or_path and os.path.isfile(sources.place_of(key_or_path)):
        content = sources.place_of(key_or_path).read_bytes()[:65536].decode("utf-8-sig", errors="replace")
        if key := public_key_in(content):
            return key
    raise FleetError("each must be one SSH public key: the line `ssh-ed25519 AAAA...`, or its .pub file.")


def resolve_files(variables: MutableMapping[str, Any], sources: Sources, mistakes: Mistakes) -> None:
    """Turn the names of files into their contents, or into whole paths."""
    access = variables.get("edgefleet_pull")
    keys = variables.pop("edgefleet_public_keys", [])
    if access is None:
        return
    with mistakes.at("edgefleet_pull: ca"):
        if "ca" in access:
            access["ca"] = _authorities(access["ca"], sources)
    default_every = _DEFAULT_SECONDS if "url" in access else DAY
    variables["edgefleet_pull"] = StoreAccess(**{"every": default_every, **access})
    with mistakes.at("edgefleet_public_keys"):
        variables["edgefleet_public_keys"] = values.list_of(lambda key: _public_key(key, sources))(keys)
        if len(variables["edgefleet_public_keys"]) > _MOST_KEYS:
            raise FleetError(f"has more than {_MOST_KEYS} keys, the limit.")
    if "edgefleet_signing_key" in variables:
        variables["edgefleet_signing_key"] = str(sources.place_of(variables["edgefleet_signing_key"]))
    if "edgefleet_store" in variables and not is_address(variables["edgefleet_store"]):
        variables["edgefleet_store"] = str(sources.place_of(variables["edgefleet_store"]))


def _has_credentials(source: PackageSource) -> bool:
    has_login = _HAS_CREDENTIALS.search(source.url or source.apt or "")
    return bool(has_login or urllib.parse.urlsplit(source.url or "").query)


def _secrets(order: Order, source: PackageSource | None) -> Iterator[str]:
    """The names of the secrets that an order would carry. Whoever can read the store can read an order."""
    for model in order.models:
        if model.environment:
            yield f"{model.name}: environment ({', '.join(sorted(model.environment))})"
    options = order.options
    if secrets_of([], [options.trtexec]):
        yield "the variables in trt_engines_trtexec"
    commands = {"trt_engines_health_command": options.health_command, "rollout_busy_command": options.busy_command}
    for name, words in commands.items():
        if any(map(_HAS_CREDENTIALS.search, words)):
            yield f"the login in {name}"
    if source and _has_credentials(source):
        yield "the credentials in tensorrt_source"


def refusals(order: Order, variables: Mapping[str, Any]) -> Iterator[str]:
    """All that cannot work without SSH."""
    cure = "Unset it for this host, or unset edgefleet_pull."
    if not variables.get("edgefleet_store"):
        yield "edgefleet_pull needs edgefleet_store: the directory or bucket to which orders are written."
    for name in _OWN_TASKS:
        if variables.get(name):
            yield f"{name} needs SSH, and this host pulls. {cure}"
    for name in _secrets(order, variables.get("tensorrt_source")):
        yield f"{name} counts as a secret, and none may reach the store. {cure}"
