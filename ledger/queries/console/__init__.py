"""Queries that summarise a fleet for the console."""

from collections.abc import Callable
from typing import Any

from ledger.api.queries import Query
from ledger.queries.history import History

ANSWERS: dict[type[Query[Any]], Callable[[History, Any], Any]] = {}
