"""How an agent rebuilds its total at a restart, from its flags and its checkpointed reservations and volumes."""

from collections.abc import Iterable

from msgspec import Struct

from projections.model.kinds import Kind, sort_key
from projections.model.resources import Resource, Resources


class Misfit(Struct, frozen=True):
    """The checkpointed entries that come from one kind, where the flags have too little of it."""

    origin: Kind
    entries: tuple[Resource, ...]
    needed: Resources
    declared: Resources


def flaws(checkpointed: Iterable[Resource]) -> list[tuple[Resource, str]]:
    """Entries that no sound checkpoint holds, each with what is wrong. No request can make one."""
    found, volumes = [], set()
    for entry in checkpointed:
        kind = entry.kind
        if not kind.checkpointed:
            found.append((entry, "is not something that an agent checkpoints"))
        elif kind.is_volume and not kind.reservations:
            found.append((entry, "is a volume on unreserved disk"))
        elif kind.is_volume and (kind.role, kind.volume_id) in volumes:
            found.append((entry, "has the id of another volume of its role"))
        volumes.add((kind.role, kind.volume_id))
    return found


def misfits(configured: Resources, checkpointed: Iterable[Resource]) -> list[Misfit]:
    by_origin: dict[Kind, list[Resource]] = {}
    for entry in checkpointed:
        by_origin.setdefault(entry.kind.origin(), []).append(entry)
    found = []
    for origin in sorted(by_origin, key=sort_key):
        entries = by_origin[origin]
        needed = Resources(entry.as_kind(origin) for entry in entries)
        # A port under two reservations merges in `needed`, though the flags can supply it only once.
        repeated = needed.totals().get(origin.name, 0) != sum(entry.size for entry in entries)
        if repeated or not configured.contains(needed):
            found.append(Misfit(origin, tuple(entries), needed, configured.of_kind(origin)))
    return found


def recovered_total(configured: Resources, checkpointed: Resources) -> Resources:
    """The agent's total, for a checkpoint with no misfits."""
    return configured - checkpointed.as_kinds(Kind.origin) + checkpointed
