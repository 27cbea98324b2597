"""`findings`."""

import click

from ledger.api.codes import EXIT_REFUSED
from ledger.api.queries import GetFindings
from ledger.cli.options import agent_option, at_option, ledger_options, wants_json
from ledger.cli.output import print_json, print_reading, say, when
from ledger.cli.requesting import ask
from ledger.rules.findings import FINDING_CODES


@click.command("findings")
@agent_option("Only about this agent.")
@click.option("--code", type=click.Choice(FINDING_CODES), metavar="CODE", help="Only with this code.")
@click.option("--fail", is_flag=True, help="Exit with 1 if there are any.")
@at_option
@ledger_options
def command(agent: str | None, code: str | None, fail: bool, at: str | None) -> None:
    """Show what is wrong, and since when. --json adds the evidence.

    \b
    Examples:
      resledger findings
      resledger findings --at '2h ago' --code overcommitted
    """
    reply = ask(GetFindings(agent=agent, code=code, at=at))
    if wants_json():
        print_json(reply)
    else:
        print_reading(reply)
        for finding in reply.findings:
            say()
            place = f" on {finding.agent}" if finding.agent else ""
            say(f"{finding.code}{place}, since {when(finding.since)} (position {finding.position})", bold=True)
            say(f"  {finding.message}")
        if not reply.findings:
            say("No open findings.")
    click.get_current_context().exit(EXIT_REFUSED if fail and reply.findings else 0)
