"""Attach limits and slots. The limit in force is the lowest that any source gives."""

from ledger.api.codes import Code
from ledger.api.requests import AttachVolume, DetachVolume, SetAttachLimit
from ledger.rules.draft import Draft, Refusal, listed, refuse_if, violation
from ledger.rules.findings import review_agent, review_cluster
from ledger.rules.subjects import find_active_agent, find_agent, find_allocation, nearest, unknown
from projections.attachments import describe_limits, limits_of, slots_in_use
from projections.model import events
from projections.model.events import Violation
from projections.state import NOBODY, Agent, State


def set_attach_limit(draft: Draft, request: SetAttachLimit, _: None) -> None:
    state = draft.state
    if request.agent is None:
        # Only these agents can differ from the cluster, whose own conflict is one finding, not one an agent.
        names = [
            agent.id
            for agent in state.agents.values()
            if request.driver in agent.attachments or request.driver in agent.limits
        ]
    else:
        names = [find_agent(state, request.agent).id]
    draft.emit(events.AttachLimitSet(request.driver, request.source, request.limit, request.agent))
    review_cluster(draft)
    for name in sorted(names):
        review_agent(draft, name)


def slot_violations(state: State, agent: Agent, driver: str, wanted: int = 1) -> list[Violation]:
    """Why `wanted` more slots cannot be had, if they cannot."""
    limits, in_use = limits_of(state, agent, driver), slots_in_use(agent, driver)
    limit = min(limits.values(), default=None)
    if limit is None or in_use + wanted <= limit:
        return []
    binding = " and ".join(source for source, value in limits.items() if value == limit)
    message = f"Agent {agent.id} uses {in_use} of its {limit} slots for {driver}, by the {binding} limit."
    if len(set(limits.values())) > 1:
        message += f" Its limits conflict ({describe_limits(limits)}), and the lowest is in force."
    return [
        violation(
            Code.ATTACH_LIMIT_REACHED,
            driver,
            wanted=in_use + wanted,
            found=limit,
            message=message,
            fix=f"Detach a volume, use another agent, or raise the {binding} limit if the machine takes more.",
        )
    ]


def attach_volume(draft: Draft, request: AttachVolume, _: None) -> None:
    state = draft.state
    agent = find_active_agent(state, request.agent)
    violations = []
    if request.allocation is not None and (held := find_allocation(state, request.allocation)).agent != agent.id:
        violations.append(
            violation(
                Code.INVALID_OPERATION,
                "allocation",
                wanted=agent.id,
                found=held.agent,
                message=f"Allocation {held.id} is on agent {held.agent}, not {agent.id}.",
                fix=f"Attach the volume to {held.agent}.",
            )
        )
    if request.volume not in agent.attachments.get(request.driver, ()):
        violations += slot_violations(state, agent, request.driver)
    refuse_if(violations)
    draft.emit(events.VolumeAttached(agent.id, request.driver, request.volume, request.allocation))


def detach_volume(draft: Draft, request: DetachVolume, _: None) -> None:
    agent = find_agent(draft.state, request.agent)
    volumes = agent.attachments.get(request.driver, {})
    holders = volumes.get(request.volume)
    if holders is None:
        suggestion = nearest(request.volume, volumes)
        fix = f"See what is attached, and by which driver, with `resledger state {agent.id}`."
        raise Refusal(unknown(Code.UNKNOWN_ATTACHMENT, "attached volume", request.volume, suggestion, fix))
    if (request.allocation or NOBODY) not in holders:
        names = listed([holder or "the agent itself" for holder in sorted(holders)])
        raise Refusal(
            violation(
                Code.VOLUME_IN_USE if request.allocation is None else Code.UNKNOWN_ATTACHMENT,
                request.volume,
                wanted=request.allocation or "no allocation",
                found=names,
                message=f"The slot of {request.volume} is held by {names}.",
                fix="Name the allocation that holds it, or release that allocation.",
            )
        )
    draft.emit(events.VolumeDetached(agent.id, request.driver, request.volume, request.allocation))
    review_agent(draft, agent.id)
