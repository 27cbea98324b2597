"""Rebuilds the state at any position, from the latest good snapshot before it and the entries since."""

from ledger.store import snapshots
from ledger.store.errors import Damaged
from ledger.store.log import Log, decode
from projections.fold import apply_entry, apply_event, begin_entry
from projections.model.errors import BrokenInvariant
from projections.model.events import agent_of
from projections.state import State


def state_at(log: Log, position: int, only: str | None = None) -> State:
    """With `only`, the state holds no agent but that one; with `NOBODY`, just what is cluster-wide."""
    state = latest_snapshot(log, position, only)
    replay(log, state, position, only)
    return state


def latest_snapshot(log: Log, position: int, only: str | None = None) -> State:
    """The empty state, where there is no good one."""
    loaded = (snapshots.load(log, found, only) for found in snapshots.positions(log, position))
    return next((state for state in loaded if state is not None), State())


def replay(log: Log, state: State, until: int, only: str | None = None) -> int:
    """Moves `state` on to `until`, and returns how many bytes that took."""
    size_bytes = 0
    for position, data in log.rows(state.position, until):
        size_bytes += len(data)
        entry = decode(position, data)
        try:
            if only is None:
                apply_entry(state, entry)
                continue
            begin_entry(state, entry.time, entry.origin)
            for event in entry.events:
                if agent_of(event) in (None, only):
                    apply_event(state, event, entry.origin)
        except BrokenInvariant as error:
            raise Damaged(position, f"it cannot follow the entries before it ({error})") from error
    return size_bytes
