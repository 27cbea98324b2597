"""`reserve`."""

import click

from ledger.api.requests import Reserve
from ledger.cli.agent_flags import read_value
from ledger.cli.options import agent_argument, agent_request_options, framework_option, label_option
from ledger.cli.requesting import agent_now, caller, send
from ledger.cli.short_forms import Pairs, from_reservation, named_entries, spell_out
from ledger.cli.units import human_list
from projections.model.kinds import Reservation, to_labels
from projections.model.resource_text import is_json
from projections.model.resources import Resources


@click.command("reserve")
@agent_argument()
@click.argument("resources", required=False)
@click.option("--role", metavar="ROLE", help="Whom to reserve for. Without it, RESOURCES is Mesos's exact JSON.")
@click.option("--disk", "root", metavar="ROOT", help="The PATH or MOUNT disk; all of it unless `disk:` says less.")
@click.option("--from", "parent", metavar="ROLE", help="Refine this role's reservation.")
@label_option("A label for the reservation.")
@framework_option
@agent_request_options
def command(
    agent: str,
    resources: str | None,
    role: str | None,
    root: str | None,
    parent: str | None,
    labels: Pairs,
    framework: str | None,
) -> None:
    """Reserve resources on an agent for a role.

    \b
    Examples:
      resledger reserve a1 --role db 'cpus:2;mem:4096'
      resledger reserve a1 --role db --disk /srv/mesos/volumes/a
      resledger reserve a1 --role db/eu --from db 'cpus:1' --label app=pg
    """
    if role is None:
        exact = read_value(resources or "")
        if root or parent or labels or not is_json(exact):
            raise click.UsageError("Missing option '--role'.")
        send(Reserve(agent=agent, resources=exact, framework=framework), f"Reserved on {agent}")
    if not (resources or root):
        raise click.UsageError("Give RESOURCES, or --disk.")
    view = agent_now(agent)
    entries = named_entries(view, resources, root)
    if parent is not None:
        entries = [from_reservation(view, entry, parent) for entry in entries]
    level = Reservation(role, True, caller(), to_labels(labels))
    reserved = [entry.as_kind(entry.kind.with_stack((*entry.kind.reservations, level))) for entry in entries]
    done = f"Reserved {human_list(Resources(entries))} on {agent} for {role}"
    send(Reserve(agent=agent, resources=spell_out(reserved), framework=framework), done)
