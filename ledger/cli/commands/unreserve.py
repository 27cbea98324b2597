"""`unreserve`."""

import click

from ledger.api.requests import Unreserve
from ledger.cli.agent_flags import read_value
from ledger.cli.options import agent_argument, agent_request_options, framework_option, label_option
from ledger.cli.requesting import agent_now, send
from ledger.cli.short_forms import Pairs, from_reservation, named_entries, reserved_kinds, spell_out
from ledger.cli.units import human_list
from projections.model.resource_text import is_json
from projections.model.resources import Resources


@click.command("unreserve")
@agent_argument()
@click.argument("resources", required=False)
@click.option("--role", metavar="ROLE", help="Whose reservation. Without it, RESOURCES is Mesos's exact JSON.")
@click.option("--disk", "root", metavar="ROOT", help="The PATH or MOUNT disk; all of it unless `disk:` says less.")
@click.option("--all", "everything", is_flag=True, help="All that the role has reserved here, apart from volumes.")
@label_option("Only the reservation with this label.")
@framework_option
@agent_request_options
def command(
    agent: str,
    resources: str | None,
    role: str | None,
    root: str | None,
    everything: bool,
    labels: Pairs,
    framework: str | None,
) -> None:
    """Give up a dynamic reservation. Its principal and labels are looked up.

    \b
    Examples:
      resledger unreserve a1 --role db 'cpus:2'
      resledger unreserve a1 --role db --all --label app=pg
    """
    if role is None:
        exact = read_value(resources or "")
        if root or everything or labels or not is_json(exact):
            raise click.UsageError("Missing option '--role'.")
        send(Unreserve(agent=agent, resources=exact, framework=framework), f"Unreserved on {agent}")
    if everything == bool(resources or root):
        raise click.UsageError("Give RESOURCES or --disk, or else --all.")
    view = agent_now(agent)
    if everything:
        entries = [entry for entry in reserved_kinds(view, role, labels) if entry.kind.dynamic]
    else:
        named = named_entries(view, resources, root)
        entries = [from_reservation(view, entry, role, labels, lambda kind: kind.dynamic) for entry in named]
    done = f"Unreserved {human_list(Resources(entries))} on {agent}"
    send(Unreserve(agent=agent, resources=spell_out(entries), framework=framework), done)
