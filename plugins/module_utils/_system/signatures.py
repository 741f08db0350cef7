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

# What parsing or decoding a document raises if it is not of the expected shape.
MALFORMED = (TypeError, ValueError, LookupError, AttributeError, RecursionError)

_SIGNATURE = re.compile(r"-----BEGIN SSH SIGNATURE-----\n[A-Za-z0-9+/=\n]+-----END SSH SIGNATURE-----\n")
_PUBLIC_KEY = re.compile(r"((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+(AAAA[A-Za-z0-9+/]+={0,3})(?:[ \t][^\n]*)?")


def public_key_in(text: str) -> str | None:
    """The key without its comment. None unless the text is one public key."""
    match = _PUBLIC_KEY.fullmatch(text.strip())
    return f"{match[1]} {match[2]}" if match else None


def ssh_keygen(*arguments: str, stdin: str = "") -> Completed:
    done = run(["ssh-keygen", *arguments], stdin=stdin, env={"SSH_ASKPASS_REQUIRE": "never", "DISPLAY": ""})
    if done.status in (NOT_RUN, TIMED_OUT):  # which says nothing of a signature
        raise FleetError(f"{done.output}. Signed orders need it, from OpenSSH 8.2 or later.", Cause.SYSTEM)
    return done


def sign(text: str, key: Path, namespace: str) -> str:
    done = ssh_keygen("-q", "-Y", "sign", "-n", namespace, "-f", str(key), stdin=text)
    signature = _SIGNATURE.search(done.output)
    if done.status or not signature:
        raise FleetError(
            f"Cannot sign with {key}: {done.tail(2)}. A key that has a passphrase must be in an agent: run ssh-add.",
            Cause.SIGNING_KEY,
        )
    return signature[0]


def verifies(text: str, signature: str, keys: Sequence[str], namespace: str) -> bool:
    public_keys = [public_key_in(key) for key in keys]
    with tempfile.TemporaryDirectory() as directory:
        signers_file = Path(directory, "signers")
        signers_file.write_text("".join(f"signer {key}\n" for key in public_keys if key))
        signature_file = Path(directory, "signature")
        signature_file.write_text(signature)
        files = ("-f", str(signers_file), "-s", str(signature_file))
        done = ssh_keygen("-Y", "verify", "-I", "signer", "-n", namespace, *files, stdin=text)
        return not done.status


def seal(record: Record, kind: Document, key: Path) -> bytes:
    line = json.dumps({"format": FORMAT, **record.to_json()}, separators=(",", ":")) + "\n"
    return (line + sign(line, key, kind.namespace)).encode()


def _refuse_constant(name: str) -> None:
    """NaN and Infinity are no JSON, though Python would read them."""
    raise ValueError(name)


def content_of(document: bytes) -> dict[str, Any]:
    """Parse a document whose signature has been checked. Raises FleetError with what is wrong, as `it is ...`."""
    try:
        content = json.loads(document.partition(b"\n")[0], parse_constant=_refuse_constant)
        format_number = content.pop("format")
    except MALFORMED:
        raise FleetError("it is damaged", Cause.REFUSED) from None
    if format_number != FORMAT:
        raise FleetError(f"it has format {format_number!a:.20}, and only {FORMAT} is known here", Cause.NEWER_FORMAT)
    return dict(content)


def unseal(document: bytes, kind: Document, keys: Sequence[str]) -> dict[str, Any]:
    """Returns the document's content. Nothing is parsed before the signature is checked."""
    line, _, signature = document.decode(errors="replace").partition("\n")
    if not _SIGNATURE.fullmatch(signature):
        raise FleetError("it is not signed", Cause.REFUSED)
    if not verifies(f"{line}\n", signature, keys, kind.namespace):
        raise FleetError("its signature is not that of a trusted key, or it was changed since", Cause.REFUSED)
    return content_of(document)
