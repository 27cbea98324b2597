"""Interleaved rounds, and their results as Markdown."""

import sys
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import TypeVar

T = TypeVar("T")


def interleave(rounds: int, contestants: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
    """Each runs once a round, so that a slow minute on the machine hits all alike."""
    results: dict[str, list[T]] = {name: [] for name in contestants}
    for number in range(1, rounds + 1):
        for name, run in contestants.items():
            results[name].append(run())
            print(f"  round {number}, {name}: {results[name][-1]}", file=sys.stderr)
    return results


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, then the lowest and highest."""
    return f"{figure(median(values))}{unit} ({figure(min(values))}-{figure(max(values))})"


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def compare(
    work: str,
    ours: Sequence[float],
    theirs: Sequence[float],
    unit: str,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    """The ratio is taken round by round."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    target = "none"
    if at_least is not None:
        target = f"at least {at_least:g}: {'met' if median(ratios) >= at_least else 'MISSED'}"
    if at_most is not None:
        target = f"at most {at_most:g}: {'met' if median(ratios) <= at_most else 'MISSED'}"
    row(work, spread(ours, unit), spread(theirs, unit), spread(ratios), target)


def comparisons() -> None:
    heading("Work", "Measured", "Against", "Ratio", "Target")


def bounded(what: str, value: float, unit: str, under: float | None = None) -> None:
    target = "none" if under is None else f"under {under:g}{unit}: {'met' if value < under else 'MISSED'}"
    row(what, f"{figure(value)}{unit}", target)


def bounds() -> None:
    heading("What", "Measured", "Target")
