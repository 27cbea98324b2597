"""Everything that the CLI prints. Text from a ledger is shown as text: no escape in it reaches a terminal."""

import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ledger.api.queries import Reading
    from ledger.api.replies import Reply
    from projections.state import Gap

# Output that is piped is never wrapped.
_PIPE_WIDTH = 100_000
_MAX_RICH_ROWS = 500


def safe(text: object) -> str:
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(text: object = "", *, colour: str | None = None, bold: bool | None = None) -> None:
    click.secho(safe(text), fg=colour, bold=bold)


def warn(text: str, label: str = "Warning") -> None:
    click.echo(f"{click.style(label + ':', fg='red' if label == 'Error' else 'yellow')} {safe(text)}", err=True)


def print_json(value: object) -> None:
    from projections.model import exact_json

    write(exact_json.encode(value) + b"\n")


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def when(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Prints nothing where there are no rows. A heading that ends in '>' aligns its column to the right."""
    cells = [["-" if cell is None else safe(cell) for cell in row] for row in rows]
    if not cells:
        return
    say()
    if title:
        say(title, bold=True)
    if len(cells) > _MAX_RICH_ROWS:
        _print_plainly(headings, cells)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        justify = "right" if heading.endswith(">") else "left"
        table.add_column(Text(safe(heading.rstrip(">"))), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _print_plainly(headings: Sequence[str], cells: list[list[str]]) -> None:
    """Rich takes seconds to lay out a fleet."""
    lines = [[safe(heading.rstrip(">")) for heading in headings], *cells]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = [str.rjust if heading.endswith(">") else str.ljust for heading in headings]
    for line in lines:
        padded = (align(cell, width) for align, cell, width in zip(aligns, line, widths, strict=True))
        click.echo("  ".join(padded).rstrip())


def print_reading(reading: "Reading") -> None:
    """Where an answer stands, and whether anyone was watching."""
    say(f"Position {reading.position}, " + (when(reading.time) if reading.time else "the empty ledger"))
    print_gaps(reading.gaps)


def print_gaps(gaps: Iterable["Gap"]) -> None:
    for gap in gaps:
        span = f"from {when(gap.since)} to {when(gap.until)}" if gap.until else f"since {when(gap.since)}"
        say(f"Gap: {gap.source} was not watched {span} ({gap.reason}). This may be out of date.", colour="yellow")


_VERDICTS = {
    "same_id": "the agent comes back with its id",
    "new_id": "the agent starts, but under a new id",
    "refused": "the agent will not start",
    "unknown": "it depends on the host",
}


def print_reply(reply: "Reply", done: str) -> None:
    """`done` says what a successful request did."""
    if reply.verdict:
        say(f"{reply.verdict}: {_VERDICTS[reply.verdict]}.", colour="green" if reply.ok else "red", bold=True)
    if reply.ok and not reply.dry_run:
        say(f"{done} (position {reply.position}).")
    elif reply.ok and not reply.verdict:
        say(f"This would succeed at position {reply.position}. Nothing was recorded.")
    elif not reply.verdict:
        at = "" if reply.failed_index is None else f" at request {reply.failed_index} of the transaction"
        say(f"Refused{at}: {reply.code}" + ("" if reply.violations else f". {reply.message}"), colour="red")
    for violation in reply.violations:
        say(f"  - {violation.message}" + (f" [Mesos quirk: {violation.quirk}]" if violation.quirk else ""))
        say(f"    Fix: {violation.fix}")
    for volume in reply.volumes_at_risk:
        say(f"  Volume at risk: {volume.id} of role {volume.role}, on {volume.root or 'the root disk'}", colour="red")
    for warning in reply.warnings:
        say(f"  Warning: {warning}", colour="yellow")
