"""`roles`."""

import click

from ledger.api.queries import GetRoles
from ledger.cli.options import at_option, ledger_options, wants_json
from ledger.cli.output import print_json, print_reading, print_table, say
from ledger.cli.requesting import ask
from ledger.cli.tables import print_quotas
from projections.attachments import describe_limits


@click.command("roles")
@at_option
@ledger_options
def command(at: str | None) -> None:
    """Show frameworks and their roles, quotas, and cluster-wide attach limits.

    \b
    Example:
      resledger roles --at '1d ago'
    """
    reply = ask(GetRoles(at=at))
    if wants_json():
        print_json(reply)
        return
    print_reading(reply)
    print_table(
        ["FRAMEWORK", "NAME", "ROLES"], ([each.id, each.name, ", ".join(each.roles)] for each in reply.frameworks)
    )
    print_quotas(reply.quotas)
    print_table(["DRIVER", "LIMITS"], ([name, describe_limits(each)] for name, each in reply.attach_limits.items()))
    if not (reply.frameworks or reply.quotas or reply.attach_limits):
        say("No frameworks, quotas or cluster-wide attach limits.")
