"""`log`: who did what, and when."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import click
from msgspec.structs import replace

from ledger.api.queries import EntryView, GetEvents
from ledger.cli.entries import print_entry
from ledger.cli.options import agent_option, ledger_options, wants_json
from ledger.cli.output import say, write
from ledger.cli.requesting import ask
from projections.model import exact_json


@click.command("log")
@agent_option("Only entries about this agent.")
@click.option("--allocation", metavar="ID", help="Only entries about this allocation.")
@click.option("--principal", metavar="NAME", help="Only what this caller asked.")
@click.option("--request-id", metavar="ID", help="Only entries with this request id.")
@click.option("--refused/--accepted", default=None, help="Only refusals, or none of them.")
@click.option("--after", type=click.IntRange(0), default=0, metavar="N", help="Start after this position.")
@click.option("--limit", type=click.IntRange(1, 2**62), metavar="N", help="Stop after this many entries.")
@ledger_options
def command(limit: int | None, **filters: Any) -> None:
    """Show entries with their events, oldest first, refusals included.

    \b
    Examples:
      resledger log --agent a1
      resledger log --refused --json
    """
    query = GetEvents(**filters)
    entries = islice(_entries(query), limit)
    shown = 0
    for shown, entry in enumerate(entries, 1):
        if wants_json():
            write((b'{"entries":[\n' if shown == 1 else b",\n") + exact_json.encode(entry))
        else:
            print_entry(entry)
    if wants_json():
        write(b"\n]}\n" if shown else b'{"entries":[]}\n')
    elif not shown:
        say("No entries.")


def _entries(query: GetEvents) -> Iterator[EntryView]:
    page = ask(query)
    end = page.head
    yield from page.entries
    while page.next < end:
        page = ask(replace(query, after=page.next))
        yield from page.entries
