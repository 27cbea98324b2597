"""Resource-hours over a period, summed in whole thousandths times whole microseconds, so that nothing drifts.

Whatever is taken is charged to the end of the period, and whatever is given back is credited from then to the end.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from projections.fold import apply_event, begin_entry
from projections.model.events import Entry, Holding, agent_of
from projections.model.numbers import SCALE
from projections.state import NOBODY, Allocation, Gap, State

Grouping = Literal["role", "agent", "framework"]

MICROSECOND = timedelta(microseconds=1)
HOUR_US = 3_600_000_000
# A third of an hour has no exact decimal. This many places tell a thousandth held for a microsecond from nothing.
HOUR_PLACES = 15


class UsageRow(Struct, frozen=True):
    """By framework, `group` is null for what no framework holds or reserved."""

    group: str | None
    resource: str
    allocated_hours: Decimal
    reserved_hours: Decimal


class Meter:
    """Takes over `state`, which is the state at `start`, and moves it on."""

    def __init__(self, state: State, by: Grouping, start: datetime, end: datetime) -> None:
        self._state, self._by, self._end = state, by, end
        self._left_us = (end - start) // MICROSECOND
        self._allocated = Counter[tuple[str, str]]()
        self._reserved = Counter[tuple[str, str]]()
        self._reserved_on: dict[str, list[tuple[str, str, int]]] = {}
        self._sharers = Counter[object]()
        for allocation in state.allocations.values():
            self._charge(allocation, 1)
        for name in state.agents:
            self._recount_reserved(name)

    def advance(self, entry: Entry) -> None:
        state = self._state
        self._left_us = (self._end - entry.time) // MICROSECOND
        begin_entry(state, entry.time, entry.origin)
        for event in entry.events:
            if isinstance(event, Holding):
                self._charge(state.allocations.get(event.allocation), -1)
                apply_event(state, event, entry.origin)
                self._charge(state.allocations.get(event.allocation), 1)
            else:
                apply_event(state, event, entry.origin)
                if (name := agent_of(event)) is not None:
                    self._recount_reserved(name)

    def _group(self, role: str, agent: str, framework: str | None) -> str:
        return role if self._by == "role" else agent if self._by == "agent" else framework or NOBODY

    def _charge(self, held: Allocation | None, sign: int) -> None:
        if held is None:
            return
        group = self._group(held.role, held.agent, held.framework)
        for entry in held.resources:
            if entry.kind.shared:
                # Only the group's first holder starts the charge, and only its last one stops it.
                key = (group, held.agent, entry.kind, entry.size)
                self._sharers[key] += sign
                if self._sharers[key] != max(sign, 0):
                    continue
            self._allocated[group, entry.kind.name] += sign * entry.size * self._left_us

    def _recount_reserved(self, name: str) -> None:
        for group, resource, size in self._reserved_on.pop(name, ()):
            self._reserved[group, resource] -= size * self._left_us
        agent = self._state.agents.get(name)
        if agent is None:
            return
        for entry in agent.total.where(lambda kind: bool(kind.reservations)):
            made = agent.made.get(entry.kind)
            group = self._group(entry.kind.role, name, made.framework if made else None)
            self._reserved_on.setdefault(name, []).append((group, entry.kind.name, entry.size))
            self._reserved[group, entry.kind.name] += entry.size * self._left_us

    def rows(self) -> list[UsageRow]:
        return [
            UsageRow(key[0] or None, key[1], _hours(self._allocated[key]), _hours(self._reserved[key]))
            for key in sorted(self._allocated.keys() | self._reserved.keys())
            if self._allocated[key] or self._reserved[key]
        ]


def _hours(thousandth_us: int) -> Decimal:
    return ratio(thousandth_us, SCALE * HOUR_US)


def ratio(part: int, whole: int) -> Decimal:
    """To `HOUR_PLACES` places, halves going up, with no trailing zeros. Nothing of nothing is 0."""
    scaled = (2 * part * 10**HOUR_PLACES + whole) // (2 * whole) if whole else 0
    units, fraction = divmod(scaled, 10**HOUR_PLACES)
    return Decimal(f"{units}.{fraction:0{HOUR_PLACES}}".rstrip("0"))


def unobserved_us(gaps: Iterable[Gap], start: datetime, end: datetime, first_entry_at: datetime | None) -> int:
    """How much of the period lies in some gap, or before the ledger began. Overlapping gaps count once."""
    counted_to = min(end, max(start, first_entry_at or end))
    total = counted_to - start
    for gap in sorted(gaps, key=lambda gap: gap.since):
        since, until = max(gap.since, counted_to), min(gap.until or end, end)
        if since < until:
            total += until - since
            counted_to = until
    return total // MICROSECOND
