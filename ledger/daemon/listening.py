"""Where and how the daemon listens."""

import ipaddress
import os
import socket
from dataclasses import dataclass
from typing import Any

from ledger.api.codes import Code
from ledger.api.replies import LedgerError
from ledger.store.errors import unavailable
from projections.model.errors import quoted

BACKLOG = 2_048


@dataclass(frozen=True)
class Listening:
    listen: str
    # The URL by which other machines reach this daemon, where that is not the one it listens on.
    advertise: str | None = None

    def __post_init__(self) -> None:
        _resolve(self.listen)

    def bind(self) -> socket.socket:
        family, address = _resolve(self.listen)
        try:
            return socket.create_server(address, family=family, backlog=BACKLOG)
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise unavailable(f"Cannot listen on {self.listen}: {reason}. Try --listen.") from error

    def url(self, listener: socket.socket) -> str:
        """How a command on this machine reaches the daemon."""
        host, port = listener.getsockname()[:2]
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def certificate(self) -> str | None:
        """The daemon's own certificate as PEM text, which a command on its store trusts and no other."""
        return None

    def tls_settings(self) -> dict[str, Any]:
        """Arguments for `uvicorn.Config`."""
        return {}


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
