"""Ports on loopback that stay a test's own while nothing listens on them."""

import socket
import sys
from contextlib import contextmanager


@contextmanager
def reserved_port():
    """It refuses connections until a server is told to listen on it, and is given to nobody who asks for any port."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        # Only Linux lets a server bind beside a socket that does not listen.
        if sys.platform != "linux":
            holder.close()
        yield port


@contextmanager
def reserved_address():
    with reserved_port() as port:
        yield f"127.0.0.1:{port}"
