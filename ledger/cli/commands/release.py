"""`release`."""

import click

from ledger.api.requests import Release
from ledger.cli.options import agent_request_options
from ledger.cli.requesting import send


@click.command("release")
@click.argument("allocation")
@agent_request_options
def command(allocation: str) -> None:
    """End an allocation, and its hold on any attach slots.

    \b
    Example:
      resledger release web-1
    """
    send(Release(allocation=allocation), f"Released {allocation}")
