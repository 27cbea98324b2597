"""`check --all`: one change of flags, tried on every agent, with the verdicts in groups."""

from collections.abc import Sequence
from typing import NoReturn

import click
from msgspec import Struct

from ledger.api.codes import EXIT_REFUSED
from ledger.api.queries import GetState
from ledger.api.replies import Reply
from ledger.api.requests import RecoverAgent
from ledger.cli.agent_flags import GivenFlags
from ledger.cli.options import open_ledger, wants_json
from ledger.cli.output import print_json, print_reading, print_reply, say
from ledger.cli.requesting import ask
from ledger.rules.draft import listed
from ledger.rules.flags import read_flags
from projections.model import exact_json
from projections.model.attributes import Attributes, read_attributes, split_attributes
from projections.model.errors import Malformed, naming
from projections.model.events import Verdict, Violation
from projections.model.resource_json import write_resources
from projections.model.resource_text import read_entries
from projections.state import Gap
from projections.views import AgentView

_WORST_FIRST = ("refused", "unknown", "new_id", "same_id")
_MAX_NAMED_AGENTS = 20


class Group(Struct, frozen=True):
    """Agents with one verdict, for the same reasons. `violations` are those of the first."""

    verdict: Verdict
    agents: list[str]
    violations: Sequence[Violation]


class FleetReply(Struct, frozen=True):
    ok: bool
    position: int
    gaps: list[Gap]
    counts: dict[str, int]
    groups: list[Group]
    warnings: list[str]
    agents: dict[str, Reply]


def check_fleet(flags: GivenFlags, where: Sequence[str], passing: Sequence[str]) -> NoReturn:
    if "hostname" in flags.fields:
        raise Malformed("--all cannot give every agent one hostname")
    with naming("--where"):
        wanted = read_attributes(";".join(each if ":" in each else each.replace("=", ":", 1) for each in where))
    change = _Change(flags)
    state = ask(GetState())
    agents = [agent for agent in state.agents if _is_chosen(agent, wanted)]
    if not agents:
        raise Malformed(f"no Mesos agent has {wanted}" if where else "the ledger has no Mesos agent")
    bodies = [exact_json.encode(change.request(agent)) for agent in agents]
    answers = open_ledger().submit(bodies, keep_going=True)
    replies = {agent.id: flags.overrule(reply) for agent, reply in zip(agents, answers, strict=True)}
    groups = _grouped(replies)
    counts = {name: sum(len(group.agents) for group in groups if group.verdict == name) for name in _WORST_FIRST}
    ok = all(group.verdict in passing for group in groups)
    if wants_json():
        print_json(FleetReply(ok, state.position, state.gaps, counts, groups, flags.warnings, replies))
    else:
        print_reading(state)
        _print_groups(groups, replies)
        say()
        say(", ".join(f"{count} {name}" for name, count in counts.items() if count) + ".", bold=True)
        say("Each agent kept the resources and attributes that were not named.")
        for warning in flags.warnings:
            say(f"Warning: {warning}", colour="yellow")
    click.get_current_context().exit(0 if ok else EXIT_REFUSED)


def _is_chosen(agent: AgentView, wanted: Attributes) -> bool:
    held = [(each.name, each.value) for each in read_attributes(agent.attributes)]
    is_mesos = agent.source in (None, "mesos") and agent.status != "missing"
    return is_mesos and all((each.name, each.value) in held for each in wanted)


class _Change:
    """Each name in the flags replaces all that an agent has of that name."""

    def __init__(self, flags: GivenFlags) -> None:
        self._attributes = flags.fields.get("attributes", "")
        read = read_flags(flags.resources, self._attributes, flags.default_role)
        flags.problems += read.unreadable
        self._resources = write_resources(read.resources)
        self._resource_names = {entry.kind.name for entry in read_entries(flags.resources)}
        self._attribute_names = {each.name for each in read.attributes}
        self._fields = {name: value for name, value in flags.fields.items() if name != "default_role"}

    def request(self, agent: AgentView) -> RecoverAgent:
        kept = (each for each in agent.configured if each.name not in self._resource_names)
        attributes = [
            f"{each.name}:{agent.attribute_spellings.get(each.name, each.text)}"
            for each in read_attributes(agent.attributes)
            if each.name not in self._attribute_names
        ]
        merged = {
            "resources": [*kept, *self._resources],
            "attributes": ";".join([*attributes, *split_attributes(self._attributes)]),
        }
        return RecoverAgent(agent=agent.id, dry_run=True, **{"domain": agent.domain, **self._fields, **merged})


def _grouped(replies: dict[str, Reply]) -> list[Group]:
    groups: dict[object, Group] = {}
    for name, reply in replies.items():
        reasons = tuple((each.code, each.resource) for each in reply.violations)
        key = (reply.verdict, reasons if reply.verdict else reply.message)
        groups.setdefault(key, Group(reply.verdict or "unknown", [], reply.violations)).agents.append(name)
    return sorted(groups.values(), key=lambda group: (_WORST_FIRST.index(group.verdict), -len(group.agents)))


def _print_groups(groups: list[Group], replies: dict[str, Reply]) -> None:
    for group in groups:
        count, first = len(group.agents), group.agents[0]
        say()
        names = listed(group.agents, _MAX_NAMED_AGENTS)
        say(f"Agent {first}:" if count == 1 else f"{count} agents ({names}), shown for {first}:")
        print_reply(replies[first], "")
        if others := [name for name in group.agents[1:] if replies[name].volumes_at_risk]:
            say(f"  Volumes are at risk on these too: {listed(others, _MAX_NAMED_AGENTS)}", colour="red")
