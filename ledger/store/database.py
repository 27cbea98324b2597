"""What the log needs of a database, and how a store's name chooses one."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from ledger.store.errors import unavailable
from ledger.store.lock import Holder, StoreLock
from ledger.store.postgres_url import is_postgres, read_url

if TYPE_CHECKING:
    from ledger.store.postgres_writer import PostgresWriter

# The log is one eventsourcing stream, whose versions are the positions.
STREAM = "log"
TOPIC = "entry"
SCHEMA_VERSION = 1
# PostgreSQL frees a lock a moment after its holder has left.
_RELEASE_WAIT_S = 2.0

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

    def stray_rows(self) -> int:
        """How many rows of the log's table belong to no stream or topic that a ledger writes."""

    def snapshot_before(self, position: int) -> int | None:
        """The position of the latest snapshot that is at or before `position`."""

    def snapshot_part(self, position: int, part: int) -> bytes | None: ...

    def save_snapshot(self, position: int, parts: Sequence[bytes]) -> None:
        """Replaces any at that position. With no parts, drops it."""

    def size_bytes(self) -> int: ...

    def close(self) -> None: ...


class ReadOnly:
    """A `Database`'s writing methods, for one that is open for reading."""

    name: str

    def append(self, rows: Sequence[Row]) -> None:
        raise unavailable(f"{self.name} is open for reading only.")

    def load(self, rows: Iterable[Row]) -> None:
        raise unavailable(f"{self.name} is open for reading only.")

    def save_snapshot(self, position: int, parts: Sequence[bytes]) -> None:
        raise unavailable(f"{self.name} is open for reading only.")


class Lock(Protocol):
    """The right to write a store, which one process has at a time, and loses when it dies."""

    def try_acquire(self) -> bool: ...

    def held(self) -> bool:
        """Whether a lock that was acquired is still this process's."""

    def announce(self, holder: Holder) -> None: ...

    def holder(self) -> Holder | None:
        """The daemon that holds the lock. None for a command, or a daemon that is still starting."""

    def close(self) -> None: ...


def shown(store: str) -> str:
    """The store's name without its password."""
    return read_url(store).name if is_postgres(store) else store


def store_exists(store: str) -> bool:
    if not is_postgres(store):
        return Path(store).exists()
    with closing(open_database(store, write=False)) as database:
        return database.last_position() is not None


def open_lock(store: str) -> Lock:
    if not is_postgres(store):
        return StoreLock(Path(store))
    return open_shared(store)


def open_shared(store: str) -> "PostgresWriter":
    """A PostgreSQL store and its lock, which is not yet acquired."""
    # Says what to install, where importing the driver would fail.
    read_url(store)
    from ledger.store.postgres_writer import PostgresWriter

    return PostgresWriter(store)


def open_locked(store: str, lock: Lock) -> Database:
    """Open for writing, by the holder of `lock`. PostgreSQL's lock is a connection, and writes go through it."""
    return cast(Database, lock) if is_postgres(store) else open_database(store, write=True)


def open_database(store: str, *, write: bool) -> Database:
    """Opening to write creates it. For a file the caller holds the lock first; for PostgreSQL this takes it."""
    if is_postgres(store):
        return _open_postgres(store, write)
    from ledger.store.sqlite import SqliteReader

    if not write:
        return SqliteReader(Path(store))
    # Readers start faster without eventsourcing.
    from ledger.store.sqlite_writer import SqliteWriter

    return SqliteWriter(Path(store))


def _open_postgres(store: str, write: bool) -> Database:
    if write:
        with ExitStack() as undo:
            writer = undo.enter_context(closing(open_shared(store)))
            _acquire(writer, store)
            undo.pop_all()
            return writer
    address = read_url(store)
    from ledger.store.postgres import PostgresReader
    from ledger.store.postgres_session import Session

    return PostgresReader(Session(address, write=False))


def _acquire(lock: Lock, store: str) -> None:
    deadline = time.monotonic() + _RELEASE_WAIT_S
    while not lock.try_acquire():
        if time.monotonic() > deadline:
            raise unavailable(f"Another process is writing to {shown(store)}. Stop it first.")
        time.sleep(0.02)


@contextmanager
def exclusive_database(store: str) -> Iterator[Database]:
    """Open for writing, while nothing else may write. It is given no ledger id."""
    with closing(open_lock(store)) as lock:
        _acquire(lock, store)
        with closing(open_locked(store, lock)) as database:
            yield database
