"""Bounds what a connection may take before any handler sees it: how many there are, their heads, and their time.

uvicorn limits none of these. Time is counted in ticks rather than read from a clock, so a request costs no timer,
and a daemon that was itself held up does not blame its callers.
"""

import asyncio
import resource
from functools import cache
from typing import Any, cast

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from ledger.api import limits
from ledger.api.codes import Code
from ledger.api.replies import Reply, failure
from ledger.daemon.endpoints import render

# The key in a scope's `state` of a function that breaks its connection off.
ABORT = "abort"
# For the store, the readers and the sources.
_SPARE_DESCRIPTORS = 128
_HEAD_TOO_LARGE = failure(Code.TOO_LARGE, f"The URL and headers are over the limit of {limits.MAX_HEAD_BYTES} bytes.")
_NOT_HTTP = failure(Code.MALFORMED, "The request is not valid HTTP/1.1.")


@cache
def connection_limit() -> int:
    """Raises the limit on open files as far as is needed and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = limits.MAX_CONNECTIONS + _SPARE_DESCRIPTORS
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - _SPARE_DESCRIPTORS, allowed // 2)


def _lines(fields: list[tuple[bytes, bytes]]) -> bytes:
    return b"".join(b"%b: %b\r\n" % field for field in fields)


class _OneWrite:
    """Sends a reply's head with its body. uvicorn writes them apart, and each write wakes the caller."""

    __slots__ = ("_head", "_transport", "close", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.close, self.is_closing = transport, transport.close, transport.is_closing
        self._head: bytes | None = b""

    def write(self, data: bytes) -> None:
        # A stream's head has no length, and cannot wait for a first chunk.
        if self._head == b"" and b"\r\ncontent-length: " in data:
            self._head = data
        else:
            self._transport.writelines((self._head, data) if self._head else (data,))
            self._head = None


class BoundedProtocol(HttpToolsProtocol):
    _receiving = False
    # The request last handed to the app. uvicorn's `cycle` is the last one read, which may be queued behind it.
    _running: RequestResponseCycle | None = None
    _patience_s: float = limits.REQUEST_PATIENCE_S
    # Read since the last complete head or piece of a body. The parser keeps these in memory.
    _pending_bytes = 0
    _unsent_bytes = 0
    _unread_s = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(1, self._tick)
        self.app_state = {ABORT: self._abort}
        if len(self.connections) > connection_limit():
            self._refuse(failure(Code.OVERLOADED, f"{connection_limit()} connections are open. Try again shortly."))

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self.app_state = {}
        self._disown()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._pending_bytes += len(data)
        while True:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as offer:
                data = self._head_without_upgrade() + data[offer.args[0] :]
            except httptools.HttpParserError:
                self._refuse(_NOT_HTTP)
                return
        # Twice, since this counts the punctuation too. A head that ends is measured exactly.
        if self._pending_bytes > 2 * limits.MAX_HEAD_BYTES:
            self._refuse(_HEAD_TOO_LARGE)

    def _should_upgrade(self) -> bool:
        """Has uvicorn pass over a request that offers another protocol, whose body the parser skips."""
        return True

    def _head_without_upgrade(self) -> bytes:
        """Some clients offer HTTP/2 with every request. It is parsed again as if they had not."""
        fields = [field for field in self.headers if field[0] != b"upgrade"]
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (self.parser.get_method(), self.url, _lines(fields))

    def on_message_begin(self) -> None:
        self._receiving = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._pending_bytes = 0
        size_bytes = len(self.url)
        for name, value in self.headers:
            size_bytes += len(name) + len(value)
        if size_bytes > limits.MAX_HEAD_BYTES:
            self._refuse(_HEAD_TOO_LARGE)
        elif self.parser.get_method() == b"CONNECT":
            self._refuse(_NOT_HTTP)
        elif len(self.pipeline) >= limits.MAX_PIPELINED_REQUESTS:
            self._abort()
        if self.transport.is_closing():
            raise ConnectionAbortedError  # Stops the parser.
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending_bytes = 0
        self._patience_s = min(limits.REQUEST_PATIENCE_S, self._patience_s + len(body) / limits.MIN_BODY_BYTES_PER_S)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._receiving, self._patience_s = False, limits.REQUEST_PATIENCE_S
        super().on_message_complete()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        if cycle.scope["method"] != "HEAD":
            cycle.transport = cast(asyncio.Transport, _OneWrite(self.transport))
        super()._start_asgi_task(cycle, app)

    def _disown(self) -> None:
        if self._running is not None:
            self._running.disconnected = True
            self._running.message_event.set()

    def _abort(self) -> None:
        self._disown()
        self.transport.abort()

    def _tick(self) -> None:
        self._timer = self.loop.call_later(1, self._tick)
        unsent_bytes = self.transport.get_write_buffer_size()
        self._unread_s = self._unread_s + 1 if 0 < unsent_bytes == self._unsent_bytes else 0
        self._unsent_bytes = unsent_bytes
        if self._unread_s >= limits.REPLY_PATIENCE_S:
            self._abort()
            return
        # Any byte stops uvicorn's timer for an idle connection, even one that begins no request.
        idle = self.timeout_keep_alive_task is None and (self.cycle is None or self.cycle.response_complete)
        if idle or (self._receiving and not self.flow.read_paused):
            self._patience_s -= 1
        if self._patience_s >= 0:
            return
        if self._receiving:
            self._refuse(failure(Code.TOO_SLOW, "The request arrived too slowly, and nothing was done."))
        self.transport.close()

    def _refuse(self, reply: Reply) -> None:
        """Closes the connection, with the reply unless it could be taken for that of another request."""
        if self.transport.is_closing():
            return
        cycle = self._running
        if cycle is not None and cycle.scope is self.scope and self._receiving:
            its_turn = not cycle.response_started
        else:
            its_turn = cycle is None or cycle.response_complete
        if its_turn:
            response = render(reply)
            fields = _lines([*response.raw_headers, (b"connection", b"close")])
            self.transport.write(STATUS_LINE[response.status_code] + fields + b"\r\n" + response.body)
        self._disown()
        self.transport.close()
