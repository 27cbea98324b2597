"""Wires the daemon together, runs it until a signal, and stops it without losing an accepted write."""

import asyncio
import gc
import ipaddress
import os
import secrets
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import structlog
import uvicorn
import uvloop

from ledger.api.codes import Code
from ledger.api.replies import LedgerError
from ledger.daemon.committer import Committer
from ledger.daemon.endpoints import Services
from ledger.daemon.followers import follow
from ledger.daemon.http import build_app
from ledger.daemon.logs import configure_logging
from ledger.daemon.metrics import Metrics
from ledger.daemon.readers import Readers
from ledger.sources.follower import Follower
from ledger.store.errors import unavailable
from ledger.store.lock import Holder, StoreLock
from ledger.store.log import Log
from ledger.writer.journal import Journal
from ledger.writer.writer import Writer
from projections.model.errors import quoted

LOCK_WAIT_S = 5.0
SHUTDOWN_WAIT_S = 5
REPORT_INTERVAL_S = 60.0
_BACKLOG = 2_048

log = structlog.get_logger()


def serve(store: str, listen: str, followers: Sequence[Follower] = ()) -> None:
    configure_logging()
    family, address = _resolve(listen)
    with ExitStack() as stack:
        lock = stack.enter_context(closing(StoreLock(Path(store))))
        _acquire(lock, store)
        listener = stack.enter_context(_bind(family, address, listen))
        gc.disable()
        writer = Writer(Journal(stack.enter_context(closing(Log.open(store, write=True)))))
        # What was replayed lives long and has no cycles. Searching it for them would pause writes.
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)
        gc.enable()
        uvloop.run(_run(store, writer, lock, listener, followers))
    log.info("stopped")


def _resolve(listen: str) -> tuple[socket.AddressFamily, tuple[str, int]]:
    host, _, port = listen.rpartition(":")
    if not host or not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65_535):
        raise LedgerError(Code.MALFORMED, f"--listen takes HOST:PORT, as in 127.0.0.1:7050, not {quoted(listen)}.")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        raise LedgerError(Code.MALFORMED, f"--listen takes an IP address or localhost, not {quoted(host)}.") from None
    if not address.is_loopback:
        raise LedgerError(Code.MALFORMED, f"{address} is not a loopback address, and the daemon has no access control.")
    return socket.AF_INET6 if address.version == 6 else socket.AF_INET, (str(address), int(port))


def _acquire(lock: StoreLock, store: str) -> None:
    deadline = time.monotonic() + LOCK_WAIT_S
    while not lock.try_acquire():
        if holder := lock.holder():
            raise unavailable(f"Another daemon (process {holder.pid}, {holder.url}) already holds {store}.")
        if time.monotonic() > deadline:
            raise unavailable(f"Another process is writing to {store}. Start the daemon when it has finished.")
        time.sleep(0.05)


def _bind(family: socket.AddressFamily, address: tuple[str, int], listen: str) -> socket.socket:
    try:
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise unavailable(f"Cannot listen on {listen}: {os.strerror(error.errno or 0)}. Try --listen.") from error


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own raises the signal again, which would end the process before the store is closed."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)
        yield

    def stop(self) -> None:
        self.should_exit = True


async def _run(
    store: str, writer: Writer, lock: StoreLock, listener: socket.socket, followers: Sequence[Follower]
) -> None:
    metrics = Metrics(writer)
    services = Services(Committer(writer, metrics), Readers(store, writer), metrics, secrets.token_urlsafe())
    config = uvicorn.Config(
        build_app(services),
        http="httptools",
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_WAIT_S,
    )
    server = _Server(config)
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    lock.announce(Holder(os.getpid(), url, services.owner_key))
    log.info("listening", url=url, store=writer.journal.log.database.name, position=writer.state.position)

    def stop_on_failure(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            server.stop()

    tasks = [asyncio.create_task(_report(writer)), asyncio.create_task(follow(services.committer, followers))]
    for task in tasks:
        task.add_done_callback(stop_on_failure)
    try:
        await server.serve([listener])
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
    finally:
        await services.committer.drain()
        services.readers.close()
        _log_head(writer)


def _log_head(writer: Writer) -> None:
    head = writer.journal.head
    log.info("head", position=head.position, hash=head.hash.hex())


async def _report(writer: Writer) -> None:
    """A head kept outside the store is what lets `verify --head` show a cut tail or a rewrite."""
    reported = None
    while True:
        if reported != writer.journal.head:
            reported = writer.journal.head
            _log_head(writer)
        if writer.state.time and (ahead_s := (writer.state.time - writer.clock()).total_seconds()) > 0:
            log.warning("time_held_ahead_of_clock", ahead_s=round(ahead_s, 3))
        await asyncio.sleep(REPORT_INTERVAL_S)
