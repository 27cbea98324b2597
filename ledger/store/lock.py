"""One writer for each SQLite file, and the address at which a daemon that holds it can be reached.

The lock is the kernel's, on a file beside the store, so it ends with its process however that dies.
"""

import fcntl
import os
from pathlib import Path

import msgspec

from ledger.store.errors import unavailable


class Holder(msgspec.Struct, frozen=True, omit_defaults=True):
    """Only the store's owner can read `key`, which also tells this daemon from another on the same port."""

    pid: int
    url: str | None = None
    key: str | None = None
    # With TLS, the daemon's own, as PEM text.
    certificate: str | None = None

    @staticmethod
    def of_daemon(announced: bytes) -> "Holder | None":
        try:
            holder = msgspec.json.decode(announced, type=Holder)
        except msgspec.DecodeError:
            return None
        return holder if holder.url else None


class StoreLock:
    def __init__(self, store: Path) -> None:
        try:
            if store.is_dir():
                raise unavailable(f"{store} is a directory. A store is one file.")
            self._path = Path(f"{store.resolve()}.lock")
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise unavailable(f"Cannot write to the store {store}: {error}.") from error

    def try_acquire(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        os.ftruncate(self._descriptor, 0)
        return True

    def held(self) -> bool:
        return True

    def announce(self, holder: Holder) -> None:
        try:
            os.pwrite(self._descriptor, msgspec.json.encode(holder), 0)
        except OSError as error:
            raise unavailable(f"Cannot write {self._path}: {error}.") from error

    def holder(self) -> Holder | None:
        return Holder.of_daemon(os.pread(self._descriptor, 65_536, 0))

    def close(self) -> None:
        os.close(self._descriptor)
