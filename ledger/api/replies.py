"""The reply to a write, and the error that carries one where there is nothing else to return."""

from collections.abc import Sequence

from msgspec import Struct

from projections.model.events import Verdict, Violation
from projections.views import VolumeView


class Reply(Struct, frozen=True, omit_defaults=True):
    """`position` is the entry written; after a dry run, the one that it was tried against.

    JSON leaves out a field at its default. An empty list is not the default `()`, so it is written.
    """

    ok: bool
    position: int | None = None
    dry_run: bool = False
    code: str | None = None
    message: str | None = None
    violations: Sequence[Violation] = ()
    failed_index: int | None = None
    verdict: Verdict | None = None
    warnings: Sequence[str] = ()
    volumes_at_risk: Sequence[VolumeView] = ()
    # With `not_leader`: the address of the daemon that takes writes.
    leader: str | None = None


def failure(code: str, message: str) -> Reply:
    return Reply(ok=False, code=str(code), message=message, violations=[])


class LedgerError(Exception):
    """A question that could not be answered, or a write whose outcome is not known."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = str(code)
        self.message = message

    def __str__(self) -> str:
        return self.message

    @property
    def reply(self) -> Reply:
        return failure(self.code, self.message)
