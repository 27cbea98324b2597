"""`attach-limit set` and `attach-limit lift`."""

from typing import get_args

import click

from ledger.api.requests import SetAttachLimit
from ledger.cli.options import agent_option, agent_request_options, options
from ledger.cli.requesting import send
from projections.model.events import LimitSource

_limit_options = options(
    click.option(
        "--source",
        type=click.Choice(get_args(LimitSource)),
        required=True,
        help="The scheduler's setting, what the machine can take, or what its driver says.",
    ),
    agent_option("For this agent. [default: every agent without its own]"),
    agent_request_options,
)


@click.group("attach-limit")
def command() -> None:
    """Record how many volumes of a driver an agent takes."""


@command.command("set")
@click.argument("driver")
@click.argument("limit", type=click.IntRange(0))
@_limit_options
def set_(driver: str, limit: int, source: LimitSource, agent: str | None) -> None:
    """Record one source's limit. The lowest of an agent's limits is in force.

    \b
    Example:
      resledger attach-limit set pd.csi.storage.gke.io 16 --source platform
    """
    send(SetAttachLimit(driver=driver, limit=limit, source=source, agent=agent), f"Set the {source} limit of {driver}")


@command.command()
@click.argument("driver")
@_limit_options
def lift(driver: str, source: LimitSource, agent: str | None) -> None:
    """Remove one source's limit.

    \b
    Example:
      resledger attach-limit lift pd.csi.storage.gke.io --source configured
    """
    request = SetAttachLimit(driver=driver, limit=None, source=source, agent=agent)
    send(request, f"Lifted the {source} limit of {driver}")
