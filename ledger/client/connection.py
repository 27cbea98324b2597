"""One daemon's HTTP interface, as bytes out and typed replies back."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import msgspec
import urllib3

from ledger.api.codes import Code, http_status
from ledger.api.queries import Query
from ledger.api.replies import LedgerError, Reply

A = TypeVar("A")

_CONNECT_TIMEOUT_S = 5.0


class Connection:
    def __init__(
        self, url: str, *, token: str | None = None, timeout_s: float = 60.0, headers: Mapping[str, str] = {}
    ) -> None:
        try:
            parts = urllib3.util.parse_url(url if "://" in url else f"http://{url}")
        except urllib3.exceptions.LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host or parts.auth:
            raise LedgerError(Code.MALFORMED, "A daemon's address looks like http://127.0.0.1:7050.")
        self._url = parts.url.rstrip("/")
        self._headers = {**headers, **({"authorization": f"Bearer {token}"} if token else {})}
        timeout = urllib3.Timeout(connect=min(timeout_s, _CONNECT_TIMEOUT_S), read=timeout_s)
        self._pool = urllib3.PoolManager(maxsize=64, timeout=timeout, retries=False)

    def post(self, path: str, body: bytes, content_type: str) -> Reply:
        _, data = self._exchange("POST", path, body, {"content-type": content_type})
        reply = self._decode(data, Reply)
        if http_status(reply.code) >= 500:
            raise LedgerError(reply.code or Code.INTERNAL, reply.message or "")
        return reply

    def ask(self, query: Query[A]) -> A:
        status, data = self._exchange("GET", address_of(query), None, {})
        if status != 200:
            reply = self._decode(data, Reply)
            raise LedgerError(reply.code or Code.INTERNAL, reply.message or "")
        answer: A = self._decode(data, query.answer)
        return answer

    def _exchange(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        try:
            response = self._pool.request(method, self._url + path, body=body, headers=self._headers | headers)
        except urllib3.exceptions.HTTPError as error:
            cause = error.__cause__ or error
            raise LedgerError(Code.UNAVAILABLE, f"No answer from the daemon at {self._url}: {cause}.") from error
        return response.status, response.data

    def _decode(self, data: bytes, wanted: type[A]) -> A:
        try:
            return msgspec.json.Decoder(wanted, float_hook=Decimal).decode(data)
        except msgspec.DecodeError as error:
            raise LedgerError(Code.UNAVAILABLE, f"{self._url} does not answer as resledger does: {error}.") from error

    def close(self) -> None:
        self._pool.clear()


def address_of(query: Query[Any]) -> str:
    """The query's route, with its fields in the path and the query string."""
    path, fields = query.route, {}
    for name, value in msgspec.to_builtins(query).items():
        if f"{{{name}}}" in query.route:
            # Dots too, or an id such as ".." would be taken for a step up the path.
            path = path.replace(f"{{{name}}}", quote(value, safe="").replace(".", "%2E"))
        else:
            fields[name] = str(value).lower() if isinstance(value, bool) else value
    return f"{path}?{urlencode(fields, doseq=True)}" if fields else path
