"""Sums as the reports show them."""

from collections.abc import Mapping
from decimal import Decimal

from projections.model.numbers import to_number
from projections.model.resources import Resources


def number(thousandths: int) -> Decimal:
    return Decimal(to_number(thousandths))


def numbers(thousandths: Mapping[str, int]) -> dict[str, Decimal]:
    """In name order."""
    return {name: number(amount) for name, amount in sorted(thousandths.items())}


def counted_once(allocated: Resources) -> Resources:
    """One agent's allocations, with each shared volume once however many hold it."""
    shared = allocated.where(lambda kind: kind.shared)
    if not shared:
        return allocated
    return allocated - shared + Resources({entry.kind: entry for entry in shared}.values())
