"""Routes that stream the log."""

from ledger.daemon.endpoints import Endpoint

ENDPOINTS: list[Endpoint] = []
