"""The two places that a command can go: a store, or a daemon. Both take the same bytes and queries."""

import gc
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Protocol, TypeVar

from ledger.api import routes
from ledger.api.codes import Code
from ledger.api.limits import MAX_BODY_BYTES
from ledger.api.queries import Query
from ledger.api.replies import Reply, failure
from ledger.cli.output import warn
from ledger.queries.catalog import answer
from ledger.queries.history import History
from ledger.rules.commands import Command, parse
from ledger.rules.observing import Observation
from ledger.store import codec
from ledger.store.errors import unavailable
from ledger.store.lock import StoreLock
from ledger.store.log import Log
from ledger.writer.journal import Journal
from ledger.writer.writer import Writer, wall_clock
from projections.model.errors import Malformed
from projections.model.times import spell

A = TypeVar("A")

LOCK_WAIT_S = 30.0
DAEMON_TIMEOUT_S = 600.0


class Ledger(Protocol):
    def submit(self, bodies: Sequence[bytes], *, keep_going: bool = False) -> Iterator[Reply]:
        """One reply for each request, each once it is durable. Stops after a failure, unless `keep_going`."""

    def observe(self, source: str, observation: Observation, time: datetime | None = None) -> Reply: ...

    def ask(self, query: Query[A]) -> A: ...

    def close(self) -> None: ...


class RemoteLedger:
    def __init__(self, url: str, *, token: str | None = None, headers: Mapping[str, str] = {}) -> None:
        # A command on a store starts faster without the HTTP library.
        from ledger.client.connection import Connection

        self._connection = Connection(url, token=token, timeout_s=DAEMON_TIMEOUT_S, headers=headers)

    def submit(self, bodies: Sequence[bytes], *, keep_going: bool = False) -> Iterator[Reply]:
        for body in bodies:
            reply = _too_large(body) or self._connection.post(routes.REQUESTS, body, routes.JSON)
            yield reply
            if not (reply.ok or keep_going):
                return

    def observe(self, source: str, observation: Observation, time: datetime | None = None) -> Reply:
        if time is not None:
            raise Malformed("--time is only for a command that opens the store itself: stop the daemon first")
        return self._connection.post(
            routes.OBSERVATIONS.format(source=source), codec.encode(observation), routes.MSGPACK
        )

    def ask(self, query: Query[A]) -> A:
        return self._connection.ask(query)

    def close(self) -> None:
        self._connection.close()


class LocalLedger:
    """Reads the store itself. Writes it too, unless a daemon holds it, and then goes through that daemon."""

    def __init__(self, store: str) -> None:
        self._store = store
        self._open = ExitStack()
        self._writer: Writer | RemoteLedger | None = None
        # A state has no cycles, and searching a large one for them takes longer than building it.
        gc.set_threshold(200_000, 50, 100)

    def submit(self, bodies: Sequence[bytes], *, keep_going: bool = False) -> Iterator[Reply]:
        # Each run of well-formed requests is one commit. Parsing first means that bad input creates no store.
        run: list[tuple[bytes, Command]] = []
        for parsed in (*map(_parse, bodies), None):
            if isinstance(parsed, tuple):
                run.append(parsed)
                continue
            for reply in chain(self._commit(run, keep_going), [parsed] if parsed else []):
                yield reply
                if not (reply.ok or keep_going):
                    return
            run = []

    def _commit(self, run: list[tuple[bytes, Command]], keep_going: bool) -> Iterator[Reply]:
        if not run:
            return
        commands = [command for _, command in run]
        if self._writer is None and all(command.sent.dry_run for command in commands) and self._exists():
            with closing(Log.open(self._store)) as log:
                yield from Writer(Journal(log)).submit(commands, stop_at_refusal=not keep_going)
            return
        writer = self._connect()
        if isinstance(writer, RemoteLedger):
            yield from writer.submit([body for body, _ in run], keep_going=keep_going)
        else:
            replies = writer.submit(commands, stop_at_refusal=not keep_going)
            writer.journal.snapshot_if_due()
            yield from replies

    def _exists(self) -> bool:
        return Path(self._store).exists()

    def observe(self, source: str, observation: Observation, time: datetime | None = None) -> Reply:
        writer = self._connect()
        if isinstance(writer, RemoteLedger):
            return writer.observe(source, observation, time)
        reply = writer.observe(observation, time=time)
        writer.journal.snapshot_if_due()
        return reply

    def _connect(self) -> Writer | RemoteLedger:
        if self._writer is not None:
            return self._writer
        lock = self._open.enter_context(closing(StoreLock(Path(self._store))))
        deadline = time.monotonic() + LOCK_WAIT_S
        while not lock.try_acquire():
            if (daemon := lock.holder()) and daemon.url and daemon.key:
                remote = RemoteLedger(daemon.url, headers={routes.OWNER_KEY_HEADER: daemon.key})
                self._writer = self._open.enter_context(closing(remote))
                return remote
            if time.monotonic() > deadline:
                raise unavailable(f"Another process has held {self._store} for {LOCK_WAIT_S:.0f} seconds.")
            time.sleep(0.02)
        self._writer = writer = Writer(Journal(self._open.enter_context(closing(Log.open(self._store, write=True)))))
        if writer.state.time and writer.state.time > writer.clock():
            warn(f"The clock is behind the log, so new entries keep the time {spell(writer.state.time)}.")
        return writer

    def ask(self, query: Query[A]) -> A:
        with closing(Log.open(self._store)) as log:
            return answer(History(log, wall_clock()), query)

    def close(self) -> None:
        self._open.close()


def _too_large(body: bytes) -> Reply | None:
    if len(body) <= MAX_BODY_BYTES:
        return None
    return failure(Code.TOO_LARGE, f"The request is over the limit of {MAX_BODY_BYTES} bytes.")


def _parse(body: bytes) -> tuple[bytes, Command] | Reply:
    try:
        return _too_large(body) or (body, parse(body))
    except Malformed as error:
        return failure(Code.MALFORMED, str(error))
