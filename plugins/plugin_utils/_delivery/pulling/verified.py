# GNU General Public License v3.0+ (see COPYING)
"""The store's signed documents, each verified once. The newest of each is kept, so an older copy cannot replace it."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ....module_utils._errors import Cause, FleetError
from ..._addresses import Listed
from .bucket import Bucket

MISSING = "it is missing"
OLDER = "it is older than one that was there before"
_THREADS = 16  # they wait for the store, and for ssh-keygen
_LOCK_SECONDS = 120
_TABLE = "CREATE TABLE IF NOT EXISTS documents (name PRIMARY KEY, trust, stamp, problem, document, number, time, seen)"


class VerifiedDocument(NamedTuple):
    trust: str  # stands for the keys that it was checked against
    stamp: str = ""  # of the file in the store, which is that document unless there is a problem
    problem: str | None = MISSING
    document: bytes | None = None
    number: int = -1
    time: float | None = None  # when it was put there, by the store's clock
    seen: float = 0  # when the controller first saw it


class ExpectedSigner(NamedTuple):
    trust: str
    limit: int
    number_of: Callable[[bytes], int]  # raises FleetError with what is wrong, as `it is ...`


class Verified:
    def __init__(self, bucket: Bucket, path: Path, clock: Callable[[], float]) -> None:
        self._bucket = bucket
        self._path = path
        self._clock = clock
        self._database: sqlite3.Connection | None = None

    @contextlib.contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._database is None:
                self._database = sqlite3.connect(self._path, timeout=_LOCK_SECONDS)
                self._database.executescript(f"PRAGMA synchronous = OFF; {_TABLE}")
            with self._database:
                yield self._database
        except sqlite3.Error as error:
            raise FleetError(f"Cannot use {self._path}: {error}. Delete it, and run again.", Cause.STORE) from None

    def known(self, name: str, trust: str) -> VerifiedDocument:
        with self._using() as database:
            row = database.execute("SELECT * FROM documents WHERE name = ? AND trust = ?", (name, trust)).fetchone()
        return VerifiedDocument(*row[1:]) if row else VerifiedDocument(trust)

    def _keep(self, documents: Mapping[str, VerifiedDocument]) -> None:
        with self._using() as database:
            rows = [(name, *known) for name, known in documents.items()]
            database.executemany("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def _examine(
        self, name: str, listed: Listed | None, known: VerifiedDocument, expected: ExpectedSigner
    ) -> VerifiedDocument:
        if listed is None:
            return known._replace(stamp="", problem=MISSING)
        known = known._replace(stamp=listed.stamp)
        document = b"" if listed.size > expected.limit else self._bucket.read_listed(name, listed, expected.limit)
        if document is None:
            return known._replace(stamp="", problem=MISSING)
        if max(listed.size, len(document)) > expected.limit:
            return known._replace(problem=f"it is larger than {expected.limit >> 20} MiB")
        if document == known.document:
            return known._replace(problem=None)
        try:
            number = expected.number_of(document)
        except FleetError as error:
            if error.cause not in (Cause.REFUSED, Cause.NEWER_FORMAT):
                raise
            return known._replace(problem=error.message)
        if number < known.number:
            return known._replace(problem=OLDER)
        return VerifiedDocument(
            known.trust,
            listed.stamp,
            problem=None,
            document=document,
            number=number,
            time=listed.time,
            seen=self._clock(),
        )

    def refresh(self, expected: Mapping[str, ExpectedSigner], listing: Mapping[str, Listed | None]) -> None:
        """Only what has changed is read."""
        changed = {}
        for name, expectation in expected.items():
            known = self.known(name, expectation.trust)
            listed = listing.get(name)
            stamp = listed.stamp if listed else ""
            if known.stamp != stamp:
                changed[name] = known

        def examine(name: str) -> VerifiedDocument:
            return self._examine(name, listing.get(name), changed[name], expected[name])

        with ThreadPoolExecutor(_THREADS) as threads:
            examined = threads.map(examine, changed)
            self._keep(dict(zip(changed, examined, strict=True)))

    def write(self, name: str, document: bytes, trust: str, number: int) -> None:
        self._bucket.write(name, document)
        self._keep(
            {name: VerifiedDocument(trust, stamp="just written", problem=None, document=document, number=number)}
        )
