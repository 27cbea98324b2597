"""Routes that serve the console."""

from ledger.daemon.endpoints import Endpoint

ENDPOINTS: list[Endpoint] = []
