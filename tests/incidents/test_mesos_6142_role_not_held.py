"""MESOS-6142: a framework could reserve resources for a role that it did not hold."""

import pytest

from tests.support.resources import amount, reserved, scalar


@pytest.fixture(autouse=True)
def a_framework_of_the_web_role(ledger):
    ledger.do("register_agent", agent="a1", resources="cpus:8")
    ledger.do("register_framework", framework="marathon", roles=["shop/web"])


def reserve_for(role):
    cpus = reserved(scalar("cpus", 2), role, principal="ana")
    return {"type": "reserve", "agent": "a1", "resources": [cpus], "principal": "ana", "framework": "marathon"}


@pytest.mark.parametrize("role", ["db", "shop", "shop/web/canary"], ids=["another", "its parent", "its child"])
def test_reserving_for_a_role_it_does_not_hold_is_refused_and_logged(ledger, role):
    before = ledger.agent("a1")

    reply = ledger.refused("role_not_held", reserve_for(role))

    assert (reply["violations"][0]["wanted"], reply["violations"][0]["found"]) == (role, "shop/web")
    assert ledger.agent("a1") == before
    [attempt] = ledger.entries(refused=True)
    assert attempt["principal"] == "ana"
    assert attempt["events"][0]["code"] == "role_not_held"
    assert attempt["events"][0]["request"] == reserve_for(role)


def test_it_may_reserve_for_its_own_role(ledger):
    ledger.do(reserve_for("shop/web"))
    assert amount(ledger.agent("a1")["checkpointed"], "cpus") == 2


def test_an_operator_may_reserve_for_any_role(ledger):
    ledger.do({**reserve_for("db"), "framework": None})
    assert ledger.agent("a1")["checkpointed"][0]["reservations"][0]["role"] == "db"
