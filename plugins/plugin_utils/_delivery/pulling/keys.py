# GNU General Public License v3.0+ (see COPYING)
"""The operator's signing key, and the fleet's numbered lists of the keys that devices trust."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from ....module_utils._contract.codec import Record
from ....module_utils._contract.pull import Document, KeyList
from ....module_utils._errors import Cause, FleetError
from ....module_utils._system.files import read_text
from ....module_utils._system.signatures import public_key_in, seal, ssh_keygen
from ..._fleet.entries import Keys
from ..._fleet.log import Log


def tell_key(key: str) -> str:
    return f"the key that ends in {key.rstrip('=')[-12:]}"


class Signer:
    def __init__(self, path: str | None) -> None:
        self._path = Path(path) if path else None

    @property
    def is_at_hand(self) -> bool:
        """A run that only reads needs no key."""
        return self._path is not None and self._path.is_file()

    def _require(self) -> Path:
        if self._path is None or not self.is_at_hand:
            problem = f"there is no file {self._path}" if self._path else "it is not set"
            raise FleetError(
                f"Orders are signed with edgefleet_signing_key, and {problem}. To make one: ssh-keygen -t ed25519",
                Cause.SIGNING_KEY,
            )
        return self._path

    @functools.cached_property
    def public_key(self) -> str:
        path = self._require()
        if key := public_key_in(read_text(path) or ""):  # the public half of a key in an agent
            return key
        if key := public_key_in(ssh_keygen("-y", "-P", "", "-f", str(path)).output):
            return key
        if key := public_key_in(read_text(f"{path}.pub") or ""):  # the only way for a key with a passphrase
            return key
        raise FleetError(
            f"edgefleet_signing_key is {path}, which ssh-keygen cannot read. Give an SSH key that only you can read, "
            "or the public half of one that is in an agent.",
            Cause.SIGNING_KEY,
        )

    def seal(self, record: Record, kind: Document, trusted: KeyList) -> bytes:
        if self.public_key not in trusted.keys:
            raise FleetError(
                f"The fleet does not trust edgefleet_signing_key ({tell_key(self.public_key)}). Add it to "
                "edgefleet_public_keys, and have someone whose key is trusted run rebuild.",
                Cause.SIGNING_KEY,
            )
        return seal(record, kind, self._require())


def _refused(why: str) -> FleetError:
    return FleetError(f"edgefleet_public_keys {why}", Cause.SIGNING_KEY)


def next_key_list(log: Log, declared: Sequence[str], signer: Signer) -> KeyList | None:
    """The key list to enter in the log, or None if the newest will do.

    Raises FleetError if the change would lock the operator out, or undo someone else's.
    """
    newest = log.keys
    wanted = sorted(set(declared))
    if newest is None:
        return KeyList(os.urandom(8).hex(), 1, wanted or [signer.public_key])
    current = newest.key_list
    if not wanted or wanted == current.keys:
        return None
    if newest.id in log.learned:
        raise _refused("differs from a list that this project's log lacks. Pull the project, and run again.")
    withdrawn = {key for entry in log.all(Keys) for key in entry.key_list.keys} - set(current.keys)
    if returning := sorted(withdrawn.intersection(wanted)):
        raise _refused(f"has {tell_key(returning[0])}, which was withdrawn and never comes back. Remove it.")
    if signer.public_key not in wanted:
        raise _refused("lacks edgefleet_signing_key. Add the new key first. Then sign with it, and remove the old one.")
    return KeyList(current.fleet, current.number + 1, wanted)
