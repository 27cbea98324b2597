"""What Mesos's six operations have in common: who may name what, and that nothing is gained or lost."""

from collections.abc import Iterator, Sequence

from ledger.api.codes import Code
from ledger.api.requests import Operation
from ledger.rules.capacity import shortages
from ledger.rules.draft import Draft, listed, refuse_if, violation
from ledger.rules.findings import review_agent
from ledger.rules.subjects import find_framework, role_not_held
from projections.model import events
from projections.model.errors import naming
from projections.model.events import Violation
from projections.model.numbers import SCALE
from projections.model.resource_text import ResourceList, read_entries
from projections.model.resources import Resource, Resources
from projections.state import Agent

Entries = Sequence[Resource]
ConversionEvent = (
    events.Reserved
    | events.Unreserved
    | events.VolumesCreated
    | events.VolumesDestroyed
    | events.VolumeGrown
    | events.VolumeShrunk
)


def read_field(field: str, given: ResourceList) -> Entries:
    with naming(field):
        return read_entries(given)


def invalid(resource: object, wanted: object, found: object, message: str, fix: str) -> Violation:
    return violation(Code.INVALID_OPERATION, resource, wanted=wanted, found=found, message=message, fix=fix)


def entry_violations(entries: Entries) -> Iterator[Violation]:
    if not entries:
        yield invalid("resources", "something", "none", "The operation names nothing.", "Name what it is for.")
    for entry in entries:
        kind = entry.kind
        if not entry.value:
            yield invalid(kind, "above zero", entry.amount_text, f"{entry} is empty.", "Leave it out.")
        if kind.name == "gpus" and entry.size % SCALE:
            yield invalid(kind, "whole", entry.amount_text, f"{entry} is part of a GPU.", "Name whole GPUs.")
        if kind.revocable and (kind.dynamic or kind.is_volume):
            message = f"{kind} is revocable, so it can be neither reserved nor a volume."
            yield invalid(kind, "not revocable", "revocable", message, "Use resources that are not revocable.")


def caller_violations(draft: Draft, request: Operation, entries: Entries) -> Iterator[Violation]:
    """A framework acts under one role, and only on reservations for roles that it holds itself."""
    offered_to = sorted({entry.allocation_role for entry in entries if entry.allocation_role})
    if request.framework is None:
        if offered_to:
            message = "An operator acts on unallocated resources, which have no `allocation_info`."
            yield invalid("allocation_info", "none", listed(offered_to), message, "Leave it out.")
        return
    framework = find_framework(draft.state, request.framework)
    named = {entry.kind.role: entry.kind for entry in entries if entry.kind.reservations}
    foreign = sorted({*named, *offered_to} - set(framework.roles))
    for role in foreign:
        yield role_not_held(request.framework, framework, role, named.get(role, "allocation_info"))
    deepest = max(sorted(named), key=len, default="")
    if not foreign and not all(kind.usable_by(deepest) for kind in named.values()):
        yield one_role_only(sorted(named))


def one_role_only(roles: Sequence[str]) -> Violation:
    message = f"A framework acts under one role at a time, but this names {listed(roles)}."
    return invalid("role", "one role", listed(roles), message, "Send one request for each role.")


def principal_violations(draft: Draft, entry: Resource, recorded: str | None, field: str) -> Iterator[Violation]:
    if draft.principal is not None and recorded != draft.principal:
        yield violation(
            Code.PRINCIPAL_MISMATCH,
            entry.kind,
            wanted=draft.principal,
            found=recorded or "none",
            message=f"The caller is {draft.principal}, but {entry.kind} gives {recorded or 'none'} as {field}.",
            fix=f"Set {field} to {draft.principal}.",
        )


def convert(
    draft: Draft,
    agent: Agent,
    request: Operation,
    event: type[ConversionEvent],
    consumed: Resources,
    produced: Resources,
    violations: Sequence[Violation],
) -> None:
    """Emits the conversion, unless there are `violations` or what it consumes is not available."""
    refuse_if([*violations, *shortages(agent, consumed)])
    draft.emit(event(agent.id, consumed, produced, request.framework))
    if agent.id in draft.state.findings:
        review_agent(draft, agent.id)
