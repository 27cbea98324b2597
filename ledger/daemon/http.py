"""The HTTP interface. All routes are in `build_app`; a handler parses, makes one call and renders."""

import asyncio
import hmac
from dataclasses import dataclass
from functools import partial
from typing import Any

import structlog
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from ledger.api import routes
from ledger.api.codes import Code
from ledger.api.limits import MAX_BODY_BYTES, MAX_OBSERVATION_BYTES
from ledger.api.queries import Query
from ledger.api.replies import LedgerError, Reply, failure
from ledger.daemon import console, stream
from ledger.daemon.endpoints import Endpoint, Handler, Services, read_query, render
from ledger.daemon.listening import Listening
from ledger.queries.catalog import ANSWERS
from ledger.rules.commands import parse
from ledger.sources.catalog import SOURCES, importable
from ledger.store import codec
from projections.model.errors import Malformed

log = structlog.get_logger()


def build_app(services: Services, listening: Listening) -> ASGIApp:
    table = [
        Endpoint("POST", routes.REQUESTS, _post_request, "write"),
        *stream.ENDPOINTS,
        *(Endpoint("GET", kind.route, partial(_get_answer, kind), "read") for kind in ANSWERS),
        Endpoint("POST", routes.OBSERVATIONS, _post_observation, "admin"),
        Endpoint("GET", "/healthz", _get_health, "anyone"),
        Endpoint("GET", "/readyz", _get_health, "anyone"),
        Endpoint("GET", "/metrics", _get_metrics, "read"),
        *console.ENDPOINTS,
    ]
    # An id may hold a slash.
    router = Router(
        [
            Route(each.path.replace("}", ":path}"), _Guarded(services, each.handler), methods=[each.method])
            for each in table
        ],
        redirect_slashes=False,
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        # With "app" in its scope, the router raises where it would answer in plain text.
        scope["app"] = app
        try:
            await router(scope, receive, send)
        except HTTPException as error:
            code = Code.NOT_FOUND if error.status_code == 404 else Code.METHOD_NOT_ALLOWED
            response = render(failure(code, f"{error.detail}. The routes are listed at /openapi.json."))
            response.headers.update(error.headers or {})
            await response(scope, receive, send)

    return app


@dataclass(frozen=True)
class _Guarded:
    """Gives every failure of a handler the shape of a reply."""

    services: Services
    handler: Handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self.handler(self.services, Request(scope, receive))
        except ClientDisconnect:
            return
        except LedgerError as error:
            response = render(error.reply)
        except Exception:
            log.exception("handler_failed", path=scope["path"])
            response = render(failure(Code.INTERNAL, "The request met a fault in resledger."))
        await response(scope, receive, send)


async def _read_body(services: Services, request: Request, content_type: str, limit_bytes: int) -> bytes:
    headers = request.headers
    key = headers.get(routes.OWNER_KEY_HEADER)
    if key is not None and not hmac.compare_digest(key.encode(), services.owner_key.encode()):
        raise LedgerError(Code.UNAVAILABLE, "This daemon holds another store. Try again.")
    if headers.get("content-type", "").partition(";")[0].strip().lower() != content_type:
        raise LedgerError(Code.NOT_JSON, f"Send the body as Content-Type: {content_type}.")
    declared = int(headers.get("content-length", 0))
    body = bytearray()
    if declared <= limit_bytes:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit_bytes:
                break
    if max(declared, len(body)) > limit_bytes:
        raise LedgerError(Code.TOO_LARGE, f"The body is over the limit of {limit_bytes} bytes.")
    return bytes(body)


async def _post_request(services: Services, request: Request) -> Response:
    try:
        command = parse(await _read_body(services, request, routes.JSON, MAX_BODY_BYTES))
        if command.time is not None:
            raise Malformed("`time` is only for a command that opens the store itself: stop the daemon first")
        reply = await services.committer.submit(command)
    except Malformed as error:
        reply = failure(Code.MALFORMED, str(error))
    except LedgerError as error:
        reply = error.reply
    services.metrics.replies[reply.code] += 1
    return render(reply)


async def _post_observation(services: Services, request: Request) -> Response:
    source = request.path_params["source"]
    if source not in SOURCES:
        raise LedgerError(Code.NOT_FOUND, f"The sources are {', '.join(SOURCES)}.")
    body = await _read_body(services, request, routes.MSGPACK, MAX_OBSERVATION_BYTES)
    try:
        observation = await asyncio.to_thread(codec.decoder(importable(source)), body)
    except codec.DECODE_ERRORS as error:
        raise LedgerError(Code.MALFORMED, f"Not an observation that this daemon knows: {error}") from error
    return render(await services.committer.observe(observation))


async def _get_answer(kind: type[Query[Any]], services: Services, request: Request) -> Response:
    return Response(await services.readers.ask(read_query(kind, request)), media_type=routes.JSON)


async def _get_health(services: Services, _: Request) -> Response:
    """The daemon listens only once it has replayed, so whenever it answers it is ready."""
    return render(Reply(ok=True, position=services.committer.writer.state.position))


async def _get_metrics(services: Services, _: Request) -> Response:
    return Response(services.metrics.render(), media_type=CONTENT_TYPE_LATEST)
