"""`check`: whether an agent would come back with new flags."""

from typing import Any

import click

from ledger.api.queries import GetAgent
from ledger.api.requests import RecoverAgent
from ledger.cli.agent_flags import agent_flag_options, flag_fields, restart_options
from ledger.cli.options import agent_argument, ledger_options
from ledger.cli.requesting import ask, finish, submit
from ledger.cli.units import collection
from ledger.sources.mesos.detection import complete, without_guesses
from projections.model.errors import naming
from projections.model.roles import UNRESERVED


@click.command("check")
@agent_argument()
@agent_flag_options
@restart_options
@ledger_options
def command(agent: str, **flags: Any) -> None:
    """Say whether an agent would come back with these flags. Records nothing.

    The verdict is same_id, new_id, refused, or unknown where it depends on what the agent would detect on
    its host. Only same_id exits with 0.

    \b
    Examples:
      resledger check a1 --resources=file://resources.json
      resledger check a1 --resources='cpus:16;mem:32768' --reconfiguration_policy=additive
    """
    fields, warnings = flag_fields(flags)
    recorded = collection(ask(GetAgent(agent=agent)).agents[0].configured)
    with naming("--resources"):
        fields["resources"], unknown = complete(fields["resources"], fields.get("default_role", UNRESERVED), recorded)
    reply = submit(RecoverAgent(agent=agent, dry_run=True, **fields))
    finish(without_guesses(reply, unknown, new_id_allowed=flags["rebooted"]), "", warnings)
