"""What every HTTP handler is given, and how it reads a query and renders a reply."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from ledger.api import routes
from ledger.api.codes import Code, http_status
from ledger.api.queries import Query
from ledger.api.replies import LedgerError, Reply
from ledger.daemon.committer import Committer
from ledger.daemon.metrics import Metrics
from ledger.daemon.readers import Readers
from projections.model import exact_json

RETRY_AFTER_S = 1


@dataclass(frozen=True)
class Services:
    committer: Committer
    readers: Readers
    metrics: Metrics
    owner_key: str


Handler = Callable[[Services, Request], Awaitable[Response]]


class Endpoint(NamedTuple):
    method: str
    path: str
    handler: Handler
    needs: Literal["anyone", "read", "write", "admin"]


def read_query(kind: type[Query[Any]], request: Request) -> Query[Any]:
    try:
        query: Query[Any] = msgspec.convert({**request.query_params, **request.path_params}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise LedgerError(Code.MALFORMED, str(error)) from error
    return query


def render(reply: Reply) -> Response:
    status = http_status(reply.code)
    headers = {"retry-after": str(RETRY_AFTER_S)} if status == 503 else None
    return Response(exact_json.encode(reply), status, headers, routes.JSON)
