"""`agent register`, `agent recover` and `agent remove`."""

from typing import Any

import click

from ledger.api.requests import RecoverAgent, RegisterAgent, RemoveAgent
from ledger.cli.agent_flags import agent_flag_options, flag_fields, restart_options
from ledger.cli.options import agent_argument, agent_request_options, request_options
from ledger.cli.requesting import finish, send, submit


@click.group("agent")
def command() -> None:
    """Register, recover or remove an agent."""


def _fields(flags: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    if flags["resources"] is None:
        raise click.UsageError("Missing option '--resources'. It is taken as complete, and may be empty.")
    return flag_fields(flags)


@command.command()
@click.argument("agent")
@agent_flag_options
@request_options
def register(agent: str, **flags: Any) -> None:
    """Add an agent. Its resources are taken as complete: nothing is auto-detected.

    \b
    Examples:
      resledger agent register a1 --resources 'cpus:8;mem:16384;ports:[31000-32000]' --attributes rack:r1
      resledger agent register a2 --resources file://resources.json
    """
    fields, warnings = _fields(flags)
    finish(submit(RegisterAgent(agent=agent, **fields)), f"Registered agent {agent}", warnings)


@command.command()
@agent_argument()
@agent_flag_options
@restart_options
@click.option("--new-agent", metavar="ID", help="The id to continue under, if the verdict is new_id.")
@agent_request_options
def recover(agent: str, **flags: Any) -> None:
    """Record a restart with new flags, if Mesos would allow it. `check` only asks.

    \b
    Examples:
      resledger agent recover a1 --resources 'cpus:16;mem:16384' --reconfiguration_policy additive
      resledger agent recover a1 --resources 'cpus:4;mem:16384' --rebooted --new-agent a1b
    """
    fields, warnings = _fields(flags)
    finish(submit(RecoverAgent(agent=agent, **fields)), f"Recovered agent {agent}", warnings)


@command.command()
@agent_argument()
@click.option("--force", is_flag=True, help="End its allocations and volumes with it.")
@agent_request_options
def remove(agent: str, force: bool) -> None:
    """Remove an agent. Its history stays.

    \b
    Example:
      resledger agent remove a1 --reason decommissioned
    """
    send(RemoveAgent(agent=agent, force=force), f"Removed agent {agent}")
