"""What a token stands for, and the query by which its holder learns that."""

from typing import Literal

from msgspec import Struct

from ledger.api.queries import Query
from projections.model.shapes import Name

Rights = Literal["read", "write", "admin"]


class Grant(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A caller and its rights. `roles`, `frameworks` and `own_reservations` say how far `write` reaches.

    `principal` is null for a caller that needs no token, which may name any principal.
    """

    principal: Name | None
    rights: Rights
    roles: tuple[Name, ...] = ()
    frameworks: tuple[Name, ...] = ()
    own_reservations: bool = False


class GetCaller(Query[Grant], frozen=True, kw_only=True):
    """Who the daemon takes this caller for, and what it may do."""

    route = "/v1/whoami"
    answer = Grant
