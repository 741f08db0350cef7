# GNU General Public License v3.0+ (see COPYING)
"""Signed documents: one line of JSON, and then its signature as `ssh-keygen -Y sign` writes it."""

from __future__ import annotations

import json
import re
import tempfile
from pathlib import Path
from typing import Any, Sequence

from .._contract.codec import Record
from .._contract.pull import FORMAT, Document
from .._errors import Cause, FleetError
from .process import NOT_RUN, TIMED_OUT, Completed, run

_SIGNATURE = re.compile(r"-----BEGIN SSH SIGNATURE-----\n[A-Za-z0-9+/=\n]+-----END SSH SIGNATURE-----\n")
_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+(AAAA[A-Za-z0-9+/]+={0,3})(?:[ \t][^\n]*)?")


def public_key_in(text: str) -> str | None:
    """Without its comment. None unless the text is one public key."""
    found = _PUBLIC_KEY.fullmatch(text.strip())
    return f"{found[1]} {found[2]}" if found else None


def ssh_keygen(*arguments: str, stdin: str = "") -> Completed:
    done = run(["ssh-keygen", *arguments], stdin=stdin, env={"SSH_ASKPASS_REQUIRE": "never", "DISPLAY": ""})
    if done.status in (NOT_RUN, TIMED_OUT):  # which says nothing of a signature
        raise FleetError(f"{done.output}. Signed orders need it, from OpenSSH 8.2 or later.", Cause.SYSTEM)
    return done


def sign(text: str, key: Path, namespace: str) -> str:
    done = ssh_keygen("-q", "-Y", "sign", "-n", namespace, "-f", str(key), stdin=text)
    if done.status or not (signature := _SIGNATURE.search(done.output)):
        raise FleetError(
            f"Cannot sign with {key}: {done.tail(2)}. A key that has a passphrase must be in an agent: run ssh-add.",
            Cause.SIGNING_KEY,
        )
    return signature[0]


def verifies(text: str, signature: str, keys: Sequence[str], namespace: str) -> bool:
    with tempfile.TemporaryDirectory() as directory:
        signers, detached = Path(directory, "signers"), Path(directory, "signature")
        signers.write_text("".join(f"signer {key}\n" for key in filter(None, map(public_key_in, keys))))
        detached.write_text(signature)
        files = ("-f", str(signers), "-s", str(detached))
        return not ssh_keygen("-Y", "verify", "-I", "signer", "-n", namespace, *files, stdin=text).status


def seal(record: Record, kind: Document, key: Path) -> bytes:
    line = json.dumps({"format": FORMAT, **record.to_json()}, separators=(",", ":")) + "\n"
    return (line + sign(line, key, kind.namespace)).encode()


def _no_constant(name: str) -> None:
    raise ValueError(name)


def content_of(document: bytes) -> dict[str, Any]:
    """Of a document whose signature has been checked. Raises FleetError with what is wrong, as `it is ...`."""
    try:
        content = json.loads(document.partition(b"\n")[0], parse_constant=_no_constant)
        number = content.pop("format")
    except (ValueError, RecursionError, LookupError, AttributeError, TypeError):
        raise FleetError("it is damaged", Cause.REFUSED) from None
    if number != FORMAT:
        raise FleetError(f"it has format {number!a:.20}, and only {FORMAT} is known here", Cause.NEWER_FORMAT)
    return dict(content)


def unseal(document: bytes, kind: Document, keys: Sequence[str]) -> dict[str, Any]:
    """Nothing of it is parsed before its signature is checked."""
    line, _, signature = document.decode(errors="replace").partition("\n")
    if not _SIGNATURE.fullmatch(signature):
        raise FleetError("it is not signed", Cause.REFUSED)
    if not verifies(f"{line}\n", signature, keys, kind.namespace):
        raise FleetError("its signature is not that of a trusted key, or it was changed since", Cause.REFUSED)
    return content_of(document)
