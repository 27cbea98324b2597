"""Attach slots: how many an agent uses, and which limit is in force. No limit is a constant here."""

from projections.model.events import LimitSource
from projections.state import Agent, State


def drivers(state: State, agent: Agent) -> list[str]:
    """Every driver that has a slot in use or a limit on this agent."""
    return sorted(agent.attachments.keys() | agent.limits.keys() | state.limits.keys())


def limits_of(state: State, agent: Agent, driver: str) -> dict[LimitSource, int]:
    """By source. An agent's own limit replaces the cluster's from the same source."""
    return dict(sorted((state.limits.get(driver, {}) | agent.limits.get(driver, {})).items()))


def limit_in_force(state: State, agent: Agent, driver: str) -> int | None:
    return min(limits_of(state, agent, driver).values(), default=None)


def slots_in_use(agent: Agent, driver: str) -> int:
    return len(agent.attachments.get(driver, ()))


def describe_limits(limits: dict[LimitSource, int]) -> str:
    return ", ".join(f"{source} {limit}" for source, limit in sorted(limits.items()))
