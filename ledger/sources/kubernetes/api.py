"""Read-only calls to an API server. Every failure becomes `Lost`, in words that hold no credential."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx2
import msgspec
import yaml
from lightkube.config import client_adapter
from lightkube.config.kubeconfig import DEFAULT_KUBECONFIG, SERVICE_ACCOUNT, KubeConfig, SingleConfig
from lightkube.config.models import User
from lightkube.core.exceptions import ConfigError
from msgspec import Raw, Struct, field

from ledger.sources.kubernetes.facts import DECODE_ERRORS, KINDS, Sighting, sight
from ledger.sources.kubernetes.shapes import Named
from projections.model.errors import Malformed

T = TypeVar("T")

PAGE_ITEMS = 500
# The server ends each watch after this long, so a connection that outlasts it has died silently.
WATCH_S = 60
# The API server's own limit on a request.
LIST_TIMEOUT_S = 60.0

_CONFIG_ERRORS = (ConfigError, OSError, LookupError, ValueError, TypeError, AttributeError, yaml.YAMLError)
_ADVICE = {
    401: "the credentials have expired or are wrong",
    403: "the account lacks the right",
    410: "the version asked for has expired",
    429: "it is overloaded",
}


class Lost(Exception):
    """Sight of the cluster. `status` is the server's code. `silent`: it may have been lost for a while."""

    def __init__(self, reason: str, status: int | None = None, *, silent: bool = False) -> None:
        super().__init__(reason)
        self.status = status
        self.silent = silent


class _Version(Struct, rename="camel"):
    resource_version: str = ""
    next: str | None = field(default=None, name="continue")


class _Page(Struct):
    metadata: _Version
    items: list[Raw] | None


class _Event(Struct):
    type: str
    object: Raw


class _Versioned(Struct):
    metadata: _Version = field(default_factory=_Version)
    code: int = 500


def load_config(kubeconfig: str | None) -> SingleConfig:
    """With no file: the pod's own service account, else $KUBECONFIG, else ~/.kube/config."""
    in_cluster = (
        not kubeconfig and os.environ.get("KUBERNETES_SERVICE_HOST") and Path(SERVICE_ACCOUNT, "token").exists()
    )
    path = kubeconfig or os.environ.get("KUBECONFIG", "").split(os.pathsep)[0] or DEFAULT_KUBECONFIG
    try:
        loaded = KubeConfig.from_service_account(SERVICE_ACCOUNT) if in_cluster else KubeConfig.from_file(path)
        config = loaded.get()
    except ConfigError as error:
        raise Malformed(f"cannot use the kubeconfig {path}: {error}") from None
    except _CONFIG_ERRORS as error:
        # A parser's message quotes the line at fault, which may hold a token.
        raise Malformed(f"{path} is not a kubeconfig that can be read ({type(error).__name__})") from None
    if config is None:
        raise Malformed(f"the kubeconfig {path} has no current context")
    user = config.user or User()
    if user.exec and user.exec.apiVersion == "client.authentication.k8s.io/v1":
        # lightkube knows only the beta's name for the same exchange.
        user.exec.apiVersion += "beta1"
    return config._replace(user=user)


class Api:
    def __init__(self, kubeconfig: str | None, timeout_s: float) -> None:
        """Reads the credentials afresh, so a new `Api` picks up those that have been renewed."""
        config = load_config(kubeconfig)
        try:
            self._client = client_adapter.Client(config, client_adapter.ConnectionParams())
        except (*_CONFIG_ERRORS, httpx2.InvalidURL) as error:
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            raise Malformed(f"cannot load the server or credentials that the kubeconfig names: {cause}") from None
        self._timeout_s = timeout_s
        self._watching: set[socket.socket] = set()

    def close(self) -> None:
        # Only a shutdown wakes a thread that is blocked in a read.
        for connection in list(self._watching):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._client.close()

    def cluster(self) -> str:
        """The UID of kube-system, which lasts as long as the cluster does."""
        with self._get("the read of namespace kube-system", "/api/v1/namespaces/kube-system") as response:
            return _decode(response.read(), Named).metadata.uid or "unknown"

    def probe(self) -> None:
        """A small read that has to reach etcd."""
        with self._get("a probe", KINDS["StorageClass"].path, limit=1) as response:
            response.read()

    def pages(self, kind: str) -> Iterator[tuple[list[Sighting], str]]:
        """One consistent listing, with the version to watch from. An expired page is `Lost` with 410."""
        position: dict[str, str] = {}
        while True:
            path = KINDS[kind].path
            with self._get(f"the list of {kind}", path, LIST_TIMEOUT_S, limit=PAGE_ITEMS, **position) as response:
                page = _decode(response.read(), _Page)
            yield [sight(kind, item) for item in page.items or ()], page.metadata.resource_version
            if not page.metadata.next:
                return
            position = {"continue": page.metadata.next}

    def watch(self, kind: str, version: str) -> Iterator[tuple[Sighting | None, str]]:
        """Events, each with the version to resume from. None marks the opening, and each bookmark."""
        what = f"the watch of {kind}"
        query = {"watch": "true", "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_S}
        with self._get(what, KINDS[kind].path, WATCH_S + self._timeout_s, **query) as response:
            connection = response.extensions["network_stream"].get_extra_info("socket")
            self._watching.add(connection)
            try:
                yield None, version
                for line in _lines(response.iter_bytes()):
                    event = _decode(line, _Event)
                    if event.type == "ERROR":
                        raise _refused(what, _decode(event.object, _Versioned).code)
                    with suppress(Lost):
                        version = _decode(event.object, _Versioned).metadata.resource_version or version
                    is_change = event.type in ("ADDED", "MODIFIED", "DELETED")
                    yield sight(kind, event.object, deleted=event.type == "DELETED") if is_change else None, version
            finally:
                self._watching.discard(connection)

    @contextmanager
    def _get(self, what: str, path: str, read_s: float | None = None, **query: Any) -> Iterator[httpx2.Response]:
        timeout = httpx2.Timeout(self._timeout_s, read=read_s or self._timeout_s)
        try:
            with self._client.stream("GET", path, params=query, timeout=timeout) as response:
                if response.status_code != 200:
                    raise _refused(what, response.status_code)
                yield response
        except httpx2.TimeoutException:
            raise Lost(f"the API server did not answer {what} in time", silent=True) from None
        except httpx2.ConnectError as error:
            raise Lost(f"the API server could not be reached: {error}") from None
        except httpx2.HTTPError:
            raise Lost(f"the connection broke during {what}") from None
        except _CONFIG_ERRORS as error:
            raise Lost(f"the kubeconfig's token file or plugin gave no token ({type(error).__name__})") from None


def _refused(what: str, status: int) -> Lost:
    advice = f": {_ADVICE[status]}" if status in _ADVICE else ""
    return Lost(f"the API server answered {status} to {what}{advice}", status, silent=status == 410)


def _decode(data: bytes | Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except DECODE_ERRORS:
        raise Lost("the API server's reply could not be read") from None


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """httpx's own would also split at the Unicode line separators that an object's text may hold."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            yield from (bytes(line) for line in lines if line.strip())
    if pending.strip():
        yield bytes(pending)
