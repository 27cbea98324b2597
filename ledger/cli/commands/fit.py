"""`fit`: where a request would fit, and why not elsewhere."""

from decimal import Decimal

import click

from ledger.api.audits import GetFit, Obstacle
from ledger.cli.agent_flags import read_value
from ledger.cli.options import at_option, ledger_options, wants_json
from ledger.cli.output import print_json, print_reading, print_table, say
from ledger.cli.requesting import ask
from ledger.cli.units import collection, human, human_list
from ledger.rules.draft import listed
from projections.model.numbers import round_decimal

_SHOWN_AGENTS = 10


@click.command("fit")
@click.argument("resources", default="")
@click.option("--role", metavar="ROLE", default="*", help="Whose request it is: it may use that role's reservations.")
@click.option("--attach", metavar="DRIVER[:N]", multiple=True, help="It needs attach slots of this driver too.")
@click.option(
    "--all", "everything", is_flag=True, help=f"List every agent, not the first {_SHOWN_AGENTS} of each group."
)
@at_option
@ledger_options
def command(resources: str, role: str, attach: tuple[str, ...], everything: bool, at: str | None) -> None:
    """List the agents where RESOURCES would fit and, grouped, why they would not on the rest.

    \b
    Examples:
      resledger fit 'cpus:4;mem:8192' --role db
      resledger fit 'cpu:2;pods:1' --attach ebs.csi.aws.com:2 --at '1h ago'
    """
    reply = ask(GetFit(resources=read_value(resources), role=role, attach=",".join(attach) or None, at=at))
    if wants_json():
        print_json(reply)
        return
    print_reading(reply)
    agents = len(reply.fits) + len({name for obstacle in reply.obstacles for name in obstacle.agents})
    shown = agents if everything else _SHOWN_AGENTS
    colour = "green" if reply.fits else "red"
    say(f"Fits on {len(reply.fits)} of {_agents(agents)}, for the role {reply.role}.", colour=colour, bold=True)
    for warning in reply.warnings:
        say(f"Warning: {warning}", colour="yellow")
    print_table(
        ["AGENT", "WOULD TAKE"], ([each.agent, human_list(collection(each.resources))] for each in reply.fits[:shown])
    )
    if len(reply.fits) > shown:
        say(f"and {len(reply.fits) - shown} more (--all lists them)")
    for obstacle in reply.obstacles:
        say()
        say(f"{_agents(len(obstacle.agents))}: {obstacle.message}", bold=True)
        nearest_first = sorted(obstacle.agents.items(), key=lambda pair: -(pair[1] or 0))
        say("  " + listed([_with_room(obstacle, *pair) for pair in nearest_first], shown))


def _agents(count: int) -> str:
    return "1 agent" if count == 1 else f"{count} agents"


def _with_room(obstacle: Obstacle, agent: str, room: Decimal | None) -> str:
    name = obstacle.resource.partition("(")[0].partition("[")[0]
    return agent if room is None else f"{agent} ({human(name, round_decimal(room))} usable)"
