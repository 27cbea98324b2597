"""How much of each quota is used, kept current so that checking one costs nothing per allocation held.

A quota counts what is allocated to its role and those below it. A shared volume counts once, and revocable
resources not at all.
"""

from collections.abc import Iterator

from projections.model.resources import Resources
from projections.model.roles import is_within
from projections.state import Allocation, Quota, State


def covering(state: State, role: str) -> Iterator[tuple[str, Quota]]:
    """The quotas that bind `role`: its own, then its ancestors'."""
    while role:
        if role in state.quotas:
            yield role, state.quotas[role]
        role = role.rpartition("/")[0]


def charge_for(quota: Quota, agent: str, resources: Resources) -> dict[str, int]:
    """What holding `resources` would add to the quota's use, by name."""
    counted = resources.where(
        lambda kind: kind.name in quota.limits and not kind.revocable and (agent, kind) not in quota.shared
    )
    return counted.totals()


def set_quota(state: State, role: str, limits: dict[str, int]) -> None:
    if limits:
        quota = Quota(limits)
        state.put(state.quotas, role, quota)
        for allocation in state.allocations.values():
            if is_within(allocation.role, role):
                hold(state, quota, allocation)
    elif role in state.quotas:
        state.drop(state.quotas, role)


def hold(state: State, quota: Quota, allocation: Allocation) -> None:
    _count_use(state, quota, allocation, 1)
    _count_sharers(state, quota, allocation, 1)


def let_go(state: State, quota: Quota, allocation: Allocation) -> None:
    _count_sharers(state, quota, allocation, -1)
    _count_use(state, quota, allocation, -1)


def _count_use(state: State, quota: Quota, allocation: Allocation, sign: int) -> None:
    for name, amount in charge_for(quota, allocation.agent, allocation.resources).items():
        state.tally(quota.used, name, sign * amount)


def _count_sharers(state: State, quota: Quota, allocation: Allocation, sign: int) -> None:
    for kind in allocation.resources.kinds():
        if kind.shared:
            state.tally(quota.shared, (allocation.agent, kind), sign)
