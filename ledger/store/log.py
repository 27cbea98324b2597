"""The hash-chained log. Whatever it returns has been checked against the hash before it.

A row is its own SHA-256 followed by its body. The hash covers the previous hash, the position and the body.
Row 0 holds the ledger's random id, so no two ledgers share a chain.
"""

import os
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ledger.api.replies import LedgerError
from ledger.store import codec
from ledger.store.database import Database, Row, open_database
from ledger.store.errors import Damaged, unavailable
from projections.model.events import Entry

HASH_BYTES = 32
BEFORE_THE_FIRST = bytes(HASH_BYTES)

_LEDGER_ID_BYTES = 16
_PAGE_ROWS = 500


class Link(NamedTuple):
    """A position and its hash, which together vouch for everything up to it."""

    position: int
    hash: bytes


def seal(previous: bytes, position: int, body: bytes) -> bytes:
    """The row's stored bytes."""
    return sha256(previous + position.to_bytes(8) + body).digest() + body


def checked(rows: Iterable[Row], after: Link) -> Iterator[Row]:
    """Passes on rows for as long as they continue the chain from `after`."""
    expected, previous = after
    for row in rows:
        position, data = row
        expected += 1
        if position != expected:
            raise Damaged(expected, "the entry is missing")
        previous = sha256(previous + expected.to_bytes(8) + data[HASH_BYTES:]).digest()
        if not data.startswith(previous):
            raise Damaged(position, "its hash does not match its bytes and the entry before it")
        yield row


def decode(position: int, data: bytes) -> Entry:
    try:
        return codec.decode_entry(data[HASH_BYTES:])
    except codec.DECODE_ERRORS as error:
        raise _too_new(position, error) from error


def skim(position: int, data: bytes) -> codec.Heading:
    try:
        return codec.decode_heading(data[HASH_BYTES:])
    except codec.DECODE_ERRORS as error:
        raise _too_new(position, error) from error


def _too_new(position: int, error: Exception) -> LedgerError:
    """Its hash is good, so these are the bytes that were written."""
    return unavailable(
        f"Entry {position} has a format version, event or field that this resledger does not know "
        f"({error}). Upgrade to read it."
    )


class Log:
    def __init__(self, database: Database) -> None:
        self.database = database

    @classmethod
    def open(cls, store: str, *, write: bool = False) -> "Log":
        log = cls(open_database(store, write=write))
        try:
            if write:
                log.create()
            log.head()
        except BaseException:
            log.close()
            raise
        return log

    def create(self) -> None:
        """Gives an empty database its ledger id."""
        if self.database.last_position() is None:
            body = codec.encode((codec.FORMAT_VERSION, os.urandom(_LEDGER_ID_BYTES)))
            self.database.append([(0, seal(BEFORE_THE_FIRST, 0, body))])

    def close(self) -> None:
        self.database.close()

    def head(self) -> int:
        position = self.database.last_position()
        if position is None:
            raise unavailable(f"{self.database.name} holds no ledger yet. The first write creates one.")
        return position

    def link(self, position: int) -> Link:
        """The hash that is stored at `position`. Row 0 has nothing after it to vouch for it, so it is checked."""
        if position < 0:
            return Link(-1, BEFORE_THE_FIRST)
        rows = self.database.rows(position - 1, 1)
        if not rows or rows[0][0] != position:
            raise Damaged(position, "the entry is missing")
        if position == 0:
            self._check_origin(rows)
        return Link(position, rows[0][1][:HASH_BYTES])

    def _check_origin(self, rows: list[Row]) -> None:
        for _, data in checked(rows, self.link(-1)):
            version = msgspec.msgpack.decode(data[HASH_BYTES:])[0]
            if version != codec.FORMAT_VERSION:
                raise unavailable(f"{self.database.name} has format version {version}. Upgrade to open it.")

    def rows(self, after: int, until: int) -> Iterator[Row]:
        """Rows `after` + 1 to `until`, read in pages so that no long transaction holds the database."""
        return checked(self._pages(after, until), self.link(after)) if after < until else iter(())

    def _pages(self, after: int, until: int) -> Iterator[Row]:
        while after < until:
            page = self.database.rows(after, min(_PAGE_ROWS, until - after))
            if not page:
                raise Damaged(after + 1, "the entry is missing")
            yield from page
            after += len(page)

    def entries(self, after: int, until: int) -> Iterator[tuple[int, Entry]]:
        return ((position, decode(position, data)) for position, data in self.rows(after, until))

    def entry(self, position: int) -> Entry:
        return next(self.entries(position - 1, position))[1]
