"""RESERVE and UNRESERVE."""

from collections.abc import Iterator

from ledger.api.requests import Reserve, Unreserve
from ledger.rules.draft import Draft, listed, refuse_if
from ledger.rules.operations import (
    Entries,
    caller_violations,
    convert,
    entry_violations,
    invalid,
    one_role_only,
    principal_violations,
    read_field,
)
from ledger.rules.subjects import find_active_agent
from projections.model import events
from projections.model.events import Violation
from projections.model.kinds import Kind
from projections.model.resources import Resource, Resources


def read_reserve(request: Reserve) -> tuple[Entries, Entries]:
    return read_field("resources", request.resources), read_field("source", request.source or ())


def read_unreserve(request: Unreserve) -> Entries:
    return read_field("resources", request.resources)


def reserve(draft: Draft, request: Reserve, named: tuple[Entries, Entries]) -> None:
    entries, source = named
    agent = find_active_agent(draft.state, request.agent)
    violations = list(caller_violations(draft, request, entries))
    roles = sorted({entry.kind.role for entry in entries})
    if request.framework is not None and len(roles) > 1 and not violations:
        violations.append(one_role_only(roles))
    for entry in entries:
        if entry.kind.dynamic:
            top = entry.kind.reservations[-1]
            violations += principal_violations(draft, entry, top.principal, "the reservation's principal")
    unusable = [*entry_violations(entries), *(each for entry in entries for each in _not_reservable(entry))]
    if source:
        unusable += _source_violations(request, entries, source)
    if unusable:
        refuse_if(violations + unusable)

    produced = Resources(entries)
    consumed = Resources(source) if source else produced.as_kinds(Kind.popped)
    before = consumed.totals()
    for name, size in produced.totals().items():
        if before[name] != size:
            message = f"Part of {name} is named under two reservations."
            violations.append(invalid(name, "once", "twice", message, "Give each port or item to one of them."))
    convert(draft, agent, request, events.Reserved, consumed, produced, violations)


def _not_reservable(entry: Resource) -> Iterator[Violation]:
    kind = entry.kind
    if not kind.dynamic:
        yield invalid(
            kind,
            "a DYNAMIC reservation",
            "a STATIC one" if kind.reservations else "none",
            f"A reserve names its result, but {kind} is not dynamically reserved.",
            "List it as JSON with a DYNAMIC entry in `reservations`, or use `resledger reserve --role`.",
        )
    if kind.is_volume:
        message = f"{kind} is a volume. Its directory is named after its role, so moving it could lose its data."
        yield invalid(kind, "bare disk", "a volume", message, "Reserve the disk first, then create the volume.")


def _source_violations(request: Reserve, entries: Entries, source: Entries) -> Iterator[Violation]:
    yield from entry_violations(source)
    if request.framework is not None:
        yield invalid("source", "none", "given", "Only an operator may give `source`.", "Leave it out.")
    for field, side in (("resources", entries), ("source", source)):
        if len({entry.kind.reservations for entry in side}) > 1:
            message = f"With `source`, all of `{field}` must have one reservation stack."
            yield invalid(field, "one stack", "several", message, "Send one request for each stack.")
    wanted, given = (
        Resources(entry.as_kind(entry.kind.with_stack(())) for entry in side) for side in (entries, source)
    )
    if not wanted.equivalent(given):
        message = "`source` and `resources` must be equal apart from their reservations."
        yield invalid("source", wanted, given, message, "Name the same amounts on both sides.")
    made, found = (sorted({entry.kind.origin().role for entry in side}) for side in (entries, source))
    if made != found:
        message = "Only the agent's flag sets static reservations, so both sides must have the same one."
        yield invalid("source", listed(found), listed(made), message, "Keep the STATIC level as it is.")


def unreserve(draft: Draft, request: Unreserve, entries: Entries) -> None:
    agent = find_active_agent(draft.state, request.agent)
    violations = list(caller_violations(draft, request, entries))
    unusable = [*entry_violations(entries), *(each for entry in entries for each in _not_unreservable(entry))]
    if unusable:
        refuse_if(violations + unusable)
    consumed = Resources(entries)
    convert(draft, agent, request, events.Unreserved, consumed, consumed.as_kinds(Kind.popped), violations)


def _not_unreservable(entry: Resource) -> Iterator[Violation]:
    kind = entry.kind
    if not kind.dynamic:
        yield invalid(
            kind,
            "a DYNAMIC reservation",
            "a STATIC one" if kind.reservations else "none",
            f"{kind} is not dynamically reserved.",
            "Name it with its whole stack, or use `resledger unreserve --role`. Only the flag changes a static one.",
        )
    if kind.is_volume:
        yield invalid(kind, "bare disk", "a volume", f"{kind} is a volume.", "Destroy the volume first.")
