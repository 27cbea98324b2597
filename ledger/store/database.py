"""What the log needs of a database, and how a store's name chooses one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Protocol

from ledger.store.errors import unavailable
from ledger.store.lock import StoreLock

# The log is one eventsourcing stream, whose versions are the positions.
STREAM = "log"
TOPIC = "entry"

# A position and its stored bytes.
Row = tuple[int, bytes]


class Database(Protocol):
    """Every method raises `LedgerError` where the database fails."""

    # How the store is shown in messages. It holds no password.
    name: str

    def append(self, rows: Sequence[Row]) -> None:
        """Durably, all or none, and never over a position that is taken. After an error, either may be true."""

    def load(self, rows: Iterable[Row]) -> None:
        """Replaces a ledger that has no entries with these rows, from row 0 on, in one transaction."""

    def rows(self, after: int, limit: int) -> list[Row]:
        """The first `limit` rows past `after`, in order."""

    def last_position(self) -> int | None:
        """None until the ledger's first row is written."""

    def snapshot_before(self, position: int) -> int | None:
        """The position of the latest snapshot that is at or before `position`."""

    def snapshot_part(self, position: int, part: int) -> bytes | None: ...

    def save_snapshot(self, position: int, parts: Sequence[bytes]) -> None:
        """Replaces any at that position. With no parts, drops it."""

    def size_bytes(self) -> int: ...

    def close(self) -> None: ...


def open_database(store: str, *, write: bool) -> Database:
    """Opening to write creates it. The caller holds the store's lock first."""
    from ledger.store.sqlite import SqliteReader

    if not write:
        return SqliteReader(Path(store))
    # Readers start faster without eventsourcing.
    from ledger.store.sqlite_writer import SqliteWriter

    return SqliteWriter(Path(store))


@contextmanager
def exclusive_database(store: str) -> Iterator[Database]:
    """Open for writing, while nothing else may write. It is given no ledger id."""
    with closing(StoreLock(Path(store))) as lock:
        if not lock.try_acquire():
            raise unavailable(f"Another process is writing to {store}. Stop it first.")
        with closing(open_database(store, write=True)) as database:
            yield database
