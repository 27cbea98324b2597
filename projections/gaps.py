"""When nobody was watching. An overdue mark counts, so a dead follower never looks like a quiet cluster."""

from datetime import datetime, timedelta

from projections.state import Gap, Source, State

MARK_INTERVAL = timedelta(minutes=1)
MARK_OVERDUE = timedelta(seconds=90)
OVERDUE_REASON = "the follower fell silent"


def all_gaps(latest: State, now: datetime) -> list[Gap]:
    """Every gap, oldest first. Give the latest state: a crash is only recorded once it is over."""
    gaps = list(latest.gaps.values())
    for name, source in latest.sources.items():
        if source.gap is not None:
            gaps.append(source.gap)
        elif source.heard_at is not None and not is_followed(source, now):
            gaps.append(Gap(name, source.heard_at, None, OVERDUE_REASON))
    return sorted(gaps, key=lambda gap: (gap.since, gap.source))


def gaps_covering(latest: State, moment: datetime, now: datetime) -> list[Gap]:
    return [
        gap
        for gap in all_gaps(latest, now)
        if (gap.since <= moment if gap.until is None else gap.since < moment < gap.until)
    ]


def is_followed(source: Source, now: datetime) -> bool:
    return source.heard_at is not None and not source.stopped and now - source.heard_at <= MARK_OVERDUE
