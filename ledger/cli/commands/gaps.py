"""`gaps`."""

import click

from ledger.api.queries import GetGaps
from ledger.cli.options import ledger_options, wants_json
from ledger.cli.output import print_json, print_table, say, when
from ledger.cli.requesting import ask


@click.command("gaps")
@ledger_options
def command() -> None:
    """List every time when a followed cluster was not being watched.

    \b
    Example:
      resledger gaps --json
    """
    reply = ask(GetGaps())
    if wants_json():
        print_json(reply)
        return
    say(f"Gaps on record: {len(reply.gaps)}.")
    rows = ([gap.source, when(gap.since), when(gap.until) if gap.until else "now", gap.reason] for gap in reply.gaps)
    print_table(["SOURCE", "FROM", "TO", "REASON"], rows)
