"""Says what an agent cannot supply, and where the rest of it is."""

from ledger.api.codes import Code
from ledger.rules.draft import listed, violation
from projections.model.events import Violation
from projections.model.kinds import Kind, sort_key
from projections.model.resources import Resources
from projections.state import Agent


def shortages(agent: Agent, wanted: Resources) -> list[Violation]:
    """One violation for each kind in `wanted` that is not available in full."""
    short = wanted.shortfall(agent.total, agent.allocated)
    if not short:
        return []
    available = agent.available
    return [_shortage(agent, available, kind, wanted) for kind in sorted(short.kinds(), key=sort_key)]


def _shortage(agent: Agent, available: Resources, kind: Kind, wanted: Resources) -> Violation:
    asked, free = wanted.of_kind(kind).amount_text, available.of_kind(kind).amount_text
    total = agent.total.of_kind(kind)
    message = f"Agent {agent.id} is short of {kind}: wanted {asked}, available {free}."
    others = [entry for entry in available if entry.kind.name == kind.name and entry.kind != kind]
    if total.contains(wanted.of_kind(kind)):
        fix = f"Release some of what is held by {listed(agent.holders(kind))}, or use another agent."
    elif total and kind.indivisible:
        fix = f"It can only be taken whole and once: name exactly {total.amount_text}."
    elif others:
        others.sort(key=lambda entry: entry.kind.root != kind.root)
        fix = f"Reservations and disks must be named exactly. Also available: {listed(others, 3)}."
    else:
        fix = f"Ask for less, or use another agent: this one has {total.amount_text} in all."
    return violation(Code.INSUFFICIENT_RESOURCES, kind, wanted=asked, found=free, message=message, fix=fix)


def double_bookings(agent: Agent, wanted: Resources) -> list[Violation]:
    """What looks available on an overcommitted agent, but is held under a reservation or size that has changed."""
    in_use = agent.allocated.kinds()
    shared = agent.total.where(lambda kind: kind.shared and kind in in_use)
    held = (agent.allocated.where(lambda kind: not kind.shared) + shared).as_kinds(_physical)
    needed = wanted.where(lambda kind: kind not in shared.kinds()).as_kinds(_physical)
    total = agent.total.as_kinds(_physical)
    short = needed.shortfall(total, held) + needed.where(lambda kind: kind.indivisible and kind in held.kinds())
    found = []
    for kind in sorted(short.kinds(), key=sort_key):
        holders = listed(sorted({name for each in in_use if _physical(each) == kind for name in agent.holders(each)}))
        found.append(
            violation(
                Code.INSUFFICIENT_RESOURCES,
                kind,
                wanted=needed.of_kind(kind).amount_text,
                found="none" if kind.indivisible else total.without(held).of_kind(kind).amount_text,
                message=f"Agent {agent.id} is overcommitted: the {kind} wanted is still held by {holders}.",
                fix="Release what was allocated before the agent changed, or use another agent.",
            )
        )
    return found


def _physical(kind: Kind) -> Kind:
    return kind.bare().with_stack(())
