"""Pages of the log, filtered."""

from ledger.api.queries import EntryView, EventsReply, GetEvents
from ledger.queries.history import History
from ledger.store.log import HASH_BYTES, decode
from projections.model import exact_json
from projections.model.events import Entry, RequestRefused, agent_of

# A page ends early once it is this large, or has looked at this many entries.
MAX_PAGE_BYTES = 4 * 2**20
MAX_SCANNED_ENTRIES = 200_000


def view_entry(position: int, data: bytes, entry: Entry) -> EntryView:
    return EntryView(
        position,
        entry.time,
        entry.recorded_at,
        data[:HASH_BYTES].hex(),
        entry.principal,
        entry.request_id,
        entry.reason,
        entry.origin,
        exact_json.decode(exact_json.encode(entry.events)),
    )


def _matches(query: GetEvents, entry: Entry) -> bool:
    return (
        query.principal in (None, entry.principal)
        and query.request_id in (None, entry.request_id)
        and query.refused in (None, any(isinstance(event, RequestRefused) for event in entry.events))
        and query.agent in (None, *map(agent_of, entry.events))
        and query.allocation in (None, *(getattr(event, "allocation", None) for event in entry.events))
    )


def get_events(history: History, query: GetEvents) -> EventsReply:
    until = min(history.head, query.after + MAX_SCANNED_ENTRIES)
    entries: list[EntryView] = []
    size_bytes = 0
    for position, data in history.log.rows(query.after, until):
        entry = decode(position, data)
        if _matches(query, entry):
            entries.append(view_entry(position, data, entry))
            size_bytes += len(data)
            if len(entries) == query.limit or size_bytes >= MAX_PAGE_BYTES:
                return EventsReply(entries, position, history.head)
    return EventsReply(entries, max(until, query.after), history.head)
