"""Times as people write and read them. Inside, a time is always UTC."""

import re
from datetime import UTC, datetime, timedelta

from projections.model.errors import Malformed, quoted

_UNIT_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "week", "weeks"), 604_800),
}
_SPAN_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,6})?) *([a-z]+) *")
_MAX_WHEN_LENGTH = 64


def spell(time: datetime) -> str:
    """RFC 3339."""
    return time.isoformat().replace("+00:00", "Z")


def to_utc(time: datetime) -> datetime:
    """A time with no zone is UTC."""
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise Malformed(f"the time {time} is out of range") from None


def read_when(text: str, now: datetime) -> int | datetime:
    """A WHEN: a position (digits only), an ISO 8601 time, or a span back from now."""
    text = text.strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) <= _MAX_WHEN_LENGTH else read_time(text, now)


def read_time(text: str, now: datetime) -> datetime:
    words = text.strip().lower()
    if words == "now":
        return now
    try:
        if words.endswith("ago") and len(words) <= _MAX_WHEN_LENGTH:
            return now - _read_span(words.removesuffix("ago"))
        return to_utc(datetime.fromisoformat(words.upper().removesuffix("UTC").strip()))
    except (ValueError, OverflowError):
        raise Malformed(
            f"{quoted(text)} is not a time. Write it year first, as in 2031-04-09T14:30 (UTC unless it has an "
            "offset), or as a span such as '90m ago'"
        ) from None


def _read_span(text: str) -> timedelta:
    parts = _SPAN_PART.findall(text)
    if not parts or _SPAN_PART.sub("", text) or any(unit not in _UNIT_SECONDS for _, unit in parts):
        raise ValueError(text)
    return timedelta(seconds=sum(float(count) * _UNIT_SECONDS[unit] for count, unit in parts))
