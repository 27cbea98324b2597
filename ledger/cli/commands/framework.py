"""`framework register` and `framework remove`."""

import click

from ledger.api.requests import RegisterFramework, RemoveFramework
from ledger.cli.options import request_options, roles_option
from ledger.cli.requesting import send


@click.group("framework")
def command() -> None:
    """Register or remove a framework. `roles` lists them."""


@command.command()
@click.argument("framework")
@roles_option("Once for each role it holds.", required=True)
@request_options
def register(framework: str, roles: tuple[str, ...]) -> None:
    """Add a framework, or replace its roles.

    \b
    Example:
      resledger framework register marathon --role web --role web/canary
    """
    send(RegisterFramework(framework=framework, roles=list(roles)), f"Registered framework {framework}")


@command.command()
@click.argument("framework")
@request_options
def remove(framework: str) -> None:
    """Forget a framework. Its allocations and reservations stay.

    \b
    Example:
      resledger framework remove marathon
    """
    send(RemoveFramework(framework=framework), f"Removed framework {framework}")
