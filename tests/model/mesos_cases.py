"""Runs each family of vectors through the requests that stand for it."""

from projections.model import events
from projections.model.kinds import Kind
from tests.support.vectors import Given, collection

REQUEST_TYPES = {"create": "create_volumes", "destroy": "destroy_volumes"}


def register(ledger, **flags):
    return ledger.send("register_agent", **{"agent": "a1", "resources": "", **flags})


def calculate(given):
    a, b = collection(given["a"]), collection(given["b"])
    return {"add": a.__add__, "subtract": a.__sub__, "contains": a.contains, "equals": a.equivalent}[given["op"]](b)


def given_agent(ledger, total, used=()):
    total = collection(total)
    seen = [events.AgentRegistered("a1", events.AgentInfo("a1", total.as_kinds(Kind.origin)), total)]
    if used:
        seen.append(events.Allocated("task", "a1", collection(used), "*"))
    ledger.observe(Given(seen))


def operate(ledger, given):
    """The replies up to the first refusal."""
    given_agent(ledger, given["total"], given.get("used", ()))
    caller = {"principal": given.get("principal")}
    if "framework_roles" in given:
        ledger.do("register_framework", framework="f1", roles=given["framework_roles"])
        caller["framework"] = "f1"
    replies = []
    for operation in given["operations"]:
        name = operation["type"].lower()
        fields = dict(operation.get(name, {}))
        if "subtract" in fields:
            fields["subtract"] = fields["subtract"]["value"]
        replies.append(ledger.send(REQUEST_TYPES.get(name, name), agent="a1", **caller, **fields))
        if not replies[-1]["ok"]:
            break
    return replies


def reconfigure(ledger, given):
    """The registration's reply if even that fails; else the restart's."""
    reply = register(ledger, **given["old"])
    if not reply["ok"]:
        return reply
    return ledger.send("recover_agent", agent="a1", policy=given["policy"], **{"port": 5051, **given["new"]})
