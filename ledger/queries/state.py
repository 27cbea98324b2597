"""What was there at one moment: agents, allocations, findings and roles."""

from decimal import Decimal

from ledger.api import queries
from ledger.queries.history import History
from projections.gaps import all_gaps
from projections.model.numbers import to_number
from projections.model.roles import is_within
from projections.state import NOBODY, Finding
from projections.views import digest, view_agent, view_allocation


def get_state(history: History, query: queries.GetState) -> queries.StateReply:
    moment = history.locate(query.at)
    state = history.state(moment.position)
    agents = [view_agent(state, state.agents[name]) for name in sorted(state.agents)]
    return queries.StateReply(state.position, state.time, history.gaps(moment), digest(agents), agents)


def get_agent(history: History, query: queries.GetAgent) -> queries.StateReply:
    moment = history.locate(query.at)
    state, agent = history.agent(moment.position, query.agent)
    agents = [view_agent(state, agent)]
    return queries.StateReply(state.position, state.time, history.gaps(moment), digest(agents), agents)


def get_allocations(history: History, query: queries.GetAllocations) -> queries.AllocationsReply:
    moment = history.locate(query.at)
    if query.agent is None:
        state = history.state(moment.position)
        candidates = state.allocations
    else:
        state, agent = history.agent(moment.position, query.agent)
        candidates = agent.allocations
    found = [
        view_allocation(held)
        for _, held in sorted(candidates.items())
        if query.framework in (None, held.framework) and (query.role is None or is_within(held.role, query.role))
    ]
    return queries.AllocationsReply(state.position, state.time, history.gaps(moment), found)


def view_finding(finding: Finding) -> queries.FindingView:
    return queries.FindingView(
        finding.id,
        finding.code,
        finding.agent,
        finding.subject,
        finding.since,
        finding.position,
        finding.message,
        finding.evidence.read(),
    )


def get_findings(history: History, query: queries.GetFindings) -> queries.FindingsReply:
    moment = history.locate(query.at)
    state = history.state(moment.position, query.agent)
    found = [
        view_finding(finding)
        for findings in state.findings.values()
        for finding in findings.values()
        if query.agent in (None, finding.agent) and query.code in (None, finding.code)
    ]
    found.sort(key=lambda finding: (finding.position, finding.agent or "", finding.code, finding.subject))
    return queries.FindingsReply(state.position, state.time, history.gaps(moment), found)


def get_roles(history: History, query: queries.GetRoles) -> queries.RolesReply:
    moment = history.locate(query.at)
    state = history.state(moment.position)
    frameworks = [queries.FrameworkView(name, each.roles, each.name) for name, each in sorted(state.frameworks.items())]
    quotas = [
        queries.QuotaView(
            role,
            {name: Decimal(to_number(limit)) for name, limit in sorted(quota.limits.items())},
            {name: Decimal(to_number(quota.used.get(name, 0))) for name in sorted(quota.limits)},
        )
        for role, quota in sorted(state.quotas.items())
    ]
    limits = {driver: dict(sorted(each.items())) for driver, each in sorted(state.limits.items())}
    return queries.RolesReply(state.position, state.time, history.gaps(moment), frameworks, quotas, limits)


def get_gaps(history: History, _: queries.GetGaps) -> queries.GapsReply:
    return queries.GapsReply(all_gaps(history.state(history.head, NOBODY), history.now))
