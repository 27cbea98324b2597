"""Snapshots: a cache of the state at a position, never a source of truth.

Part 0 holds what is cluster-wide, and agents are spread over the others, so one agent loads without the rest.
Each part's checksum covers the projection version, the position and that entry's hash. One that fails is
passed over.
"""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from ledger.api.replies import LedgerError
from ledger.store import codec
from ledger.store.log import HASH_BYTES, Link, Log
from projections.levels import Gauge, Level, Levels
from projections.quotas import set_quota
from projections.state import NOBODY, Agent, Allocation, Finding, Framework, Gap, Limits, Source, State

# Raise it with any change to the state's records or to what the fold makes of an event.
PROJECTION_VERSION = 1

_AGENT_PARTS = 64


class _Cluster(Struct):
    time: datetime | None
    frameworks: dict[str, Framework]
    quotas: dict[str, dict[str, int]]
    limits: Limits
    findings: list[Finding]
    sources: dict[str, Source]
    gaps: dict[int, Gap]
    # For timelines, which read many snapshots and need nothing else of them.
    levels: dict[str, tuple[str, str, str]]


class _Agents(Struct):
    agents: list[Agent]
    allocations: list[Allocation]
    findings: list[Finding]


_decode_cluster = codec.decoder(_Cluster)
_decode_agents = codec.decoder(_Agents)


def _part_of(agent: str) -> int:
    return 1 + zlib.crc32(agent.encode()) % _AGENT_PARTS


def capture(state: State) -> list[bytes]:
    """The quick step, for which the state must hold still."""
    groups = [_Agents([], [], []) for _ in range(_AGENT_PARTS)]
    for agent in state.agents.values():
        group = groups[_part_of(agent.id) - 1]
        group.agents.append(replace(agent, allocations={}))
        group.allocations += agent.allocations.values()
    for name, findings in state.findings.items():
        if name != NOBODY:
            groups[_part_of(name) - 1].findings += findings.values()
    cluster = _Cluster(
        state.time,
        state.frameworks,
        {role: quota.limits for role, quota in state.quotas.items()},
        state.limits,
        list(state.findings.get(NOBODY, {}).values()),
        state.sources,
        state.gaps,
        # As text, since a sum can pass 64 bits.
        {name: (str(a), str(b), str(c)) for name, (a, b, c) in Gauge(state).levels.items()},
    )
    return [codec.encode(part) for part in (cluster, *groups)]


def pack(link: Link, captured: Sequence[bytes]) -> list[bytes]:
    """The slow step, which any thread may do."""
    compressed = [zlib.compress(data, 1) for data in captured]
    return [_checksum(link, part, data) + data for part, data in enumerate(compressed)]


def _checksum(link: Link, part: int, data: bytes) -> bytes:
    return sha256(codec.encode((PROJECTION_VERSION, *link, part)) + data).digest()


def positions(log: Log, at_or_before: int) -> Iterator[int]:
    """Latest first. A cache that cannot even be listed is an empty one."""
    with suppress(LedgerError):
        while (found := log.database.snapshot_before(at_or_before)) is not None and 0 < found <= at_or_before:
            yield found
            at_or_before = found - 1


def size_bytes(log: Log, position: int) -> int:
    return sum(len(log.database.snapshot_part(position, part) or b"") for part in range(1 + _AGENT_PARTS))


def load(log: Log, position: int, only: str | None = None) -> State | None:
    """None where the snapshot is not good. With `only`, holds no agent but that one."""
    try:
        link = log.link(position)
        cluster = _decode_cluster(_read_part(log, link, 0))
        parts = range(1, 1 + _AGENT_PARTS) if only is None else [_part_of(only)] if only != NOBODY else []
        groups = [_decode_agents(_read_part(log, link, part)) for part in parts]
    except (LedgerError, zlib.error, *codec.DECODE_ERRORS):
        return None
    state = State(
        position,
        cluster.time,
        frameworks=cluster.frameworks,
        limits=cluster.limits,
        sources=cluster.sources,
        gaps=cluster.gaps,
    )
    findings = cluster.findings
    for group in groups:
        state.agents.update((agent.id, agent) for agent in group.agents if only in (None, agent.id))
        for allocation in group.allocations:
            if agent := state.agents.get(allocation.agent):
                state.allocations[allocation.id] = agent.allocations[allocation.id] = allocation
        findings += (finding for finding in group.findings if only in (None, finding.agent))
    for finding in findings:
        state.put_nested(state.findings, finding.agent or NOBODY, (finding.code, finding.subject), finding)
    for role, limits in cluster.quotas.items():
        set_quota(state, role, limits)
    return state


def load_levels(log: Log, position: int) -> Levels | None:
    """The cluster's levels alone, which takes no longer for a larger cluster. None where the snapshot is not good."""
    try:
        cluster = _decode_cluster(_read_part(log, log.link(position), 0))
    except (LedgerError, zlib.error, *codec.DECODE_ERRORS):
        return None
    return {name: Level(*map(int, level)) for name, level in cluster.levels.items()}


def _read_part(log: Log, link: Link, part: int) -> bytes:
    stored = log.database.snapshot_part(link.position, part) or b""
    data = stored[HASH_BYTES:]
    if stored[:HASH_BYTES] != _checksum(link, part, data):
        raise ValueError(f"part {part} fails its checksum")
    return zlib.decompress(data)
