"""Fuzz targets for the files that operators hand to commands."""

import gzip
import io
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgpack

from ledger.api.replies import LedgerError
from ledger.daemon.tokens import read_tokens
from ledger.store import codec
from ledger.store.export import MAGIC, ExportReader
from ledger.store.log import BEFORE_THE_FIRST, HASH_BYTES, seal
from ledger.store.verify import Audit
from projections.model.errors import Malformed
from tests.faults.fuzzing.core import Target
from tests.faults.fuzzing.mutating import JSON


def from_a_file(read):
    def check(data):
        with NamedTemporaryFile() as file, suppress(Malformed):
            file.write(data)
            file.flush()
            return read(Path(file.name))
        return False

    return check


def export(data):
    """As it is, and as what is inside the gzip, whose checksum would stop nearly every change."""
    for content in (data, gzip.compress(data, 0)):
        with suppress(Malformed, LedgerError):
            if Audit(None).run(ExportReader(io.BytesIO(content), "file").rows()).ok:
                return True
    return False


@cache
def export_seeds():
    time = msgpack.Timestamp(0)
    entry = [1, time, time, [{"type": "framework_registered", "framework": "f1", "roles": ["db"]}]]
    first = seal(BEFORE_THE_FIRST, 0, codec.encode((codec.FORMAT_VERSION, bytes(16))))
    second = seal(first[:HASH_BYTES], 1, msgpack.packb(entry))
    inside = b"".join(map(msgpack.packb, (MAGIC, codec.FORMAT_VERSION, 1, second[:HASH_BYTES], first, second)))
    return [inside, gzip.compress(inside, mtime=0)]


_TOKEN = b'{"principal": "ann", "id": "t1", "created": "2024-04-09T12:00:00Z", "sha256": "%b", %b}'
_WRITE = b'"rights": "write", "roles": ["db", "web/*"], "frameworks": ["f1"], "own_reservations": true'
_TOKENS = [_TOKEN % (b"a" * 64, b'"rights": "admin"'), _TOKEN % (b"b" * 64, _WRITE)]

TARGETS = {
    "exports": Target(export, export_seeds),
    "tokens": Target(from_a_file(read_tokens), lambda: [*_TOKENS, b"\r\n".join(_TOKENS)], JSON),
}
