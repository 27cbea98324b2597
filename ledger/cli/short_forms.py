"""Spells out what a short command means as the exact resources that its request must name.

Where more than one thing on the agent could be meant, it lists them and guesses at none.
"""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from ledger.api.codes import Code
from ledger.api.replies import LedgerError
from ledger.cli.agent_flags import read_value
from ledger.cli.units import collection
from ledger.rules.draft import listed
from ledger.rules.subjects import nearest
from ledger.rules.volumes import unknown_volume
from projections.model.errors import Malformed, quoted
from projections.model.kinds import Kind
from projections.model.resource_json import read_resource, write_resource
from projections.model.resource_text import read_entries
from projections.model.resources import Resource
from projections.model.shapes import ResourceJson
from projections.views import AgentView

Pairs = Sequence[tuple[str, str]]


def spell_out(entries: Iterable[Resource]) -> list[ResourceJson]:
    return [write_resource(entry) for entry in entries]


def named_entries(agent: AgentView, resources: str | None, root: str | None) -> list[Resource]:
    """With `root`, `disk` means that disk; and if no `disk` is named, all of it."""
    entries = read_entries(read_value(resources or ""))
    if root is None:
        return entries
    disks = {entry.kind.root: entry for entry in collection(agent.configured) if entry.kind.root}
    disk = disks.get(root) or disks.get(root.rstrip("/"))
    if disk is None:
        close = nearest(root, disks)
        hint = f"Did you mean {close}?" if close else f"It has {listed(sorted(disks), 12)}."
        raise LedgerError(Code.NOT_FOUND, f"Agent {agent.id} has no disk at {quoted(root)}. {hint}")
    if not any(entry.kind.name == "disk" for entry in entries):
        return [*entries, disk]
    return [
        entry.as_kind(replace(entry.kind, source=disk.kind.source)) if entry.kind.name == "disk" else entry
        for entry in entries
    ]


def reserved_kinds(agent: AgentView, role: str | None, labels: Pairs = ()) -> list[Resource]:
    """What is reserved for the role, or with none for any role, apart from volumes."""
    return [
        entry
        for entry in collection(agent.total)
        if entry.kind.reservations
        and not entry.kind.is_volume
        and role in (None, entry.kind.role)
        and set(labels) <= set(entry.kind.reservations[-1].labels)
    ]


def only(candidates: Sequence[Resource], missing: str, choose: str) -> Resource:
    if not candidates:
        raise LedgerError(Code.INSUFFICIENT_RESOURCES, missing)
    if len(candidates) > 1:
        raise Malformed(f"this could mean any of: {listed(candidates, 10)}. {choose}")
    return candidates[0]


def from_reservation(
    agent: AgentView, entry: Resource, role: str, labels: Pairs = (), keep: Callable[[Kind], bool] = lambda _: True
) -> Resource:
    """The same amount, out of the role's one reservation of that resource and disk."""
    wanted = entry.kind.with_stack(())
    candidates = [
        each for each in reserved_kinds(agent, role, labels) if each.kind.with_stack(()) == wanted and keep(each.kind)
    ]
    missing = f"Agent {agent.id} has no such reservation of {wanted} for {role}. See `resledger state {agent.id}`."
    choose = "Narrow it by label, or name it exactly as a JSON list."
    return entry.as_kind(only(candidates, missing, choose).kind)


def find_volume(agent: AgentView, name: str, role: str | None) -> Resource:
    ours = [volume for volume in agent.volumes if role in (None, volume.role)]
    candidates = [read_resource(volume.resource) for volume in ours if volume.id == name]
    if not candidates:
        problem = unknown_volume(agent.id, name, [volume.id for volume in ours])
        raise LedgerError(problem.code, f"{problem.message} {problem.fix}")
    return only(candidates, "", "Choose with --role.")
