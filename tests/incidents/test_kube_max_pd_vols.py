"""KUBE_MAX_PD_VOLS: set to 100, it made the scheduler send 19 disks to a node that takes 16."""

import pytest

DRIVER = "pd.csi.storage.gke.io"


@pytest.fixture(autouse=True)
def a_node_with_two_limits(ledger):
    ledger.do("register_agent", agent="node", resources="cpus:8")
    ledger.do("set_attach_limit", driver=DRIVER, limit=100, source="configured")
    ledger.do("set_attach_limit", driver=DRIVER, limit=16, source="platform", agent="node")


def attach(ledger, number, **more):
    return ledger.send("attach_volume", agent="node", driver=DRIVER, volume=f"disk-{number}", **more)


def slots(ledger):
    return ledger.agent("node")["attachments"][DRIVER]


def test_the_17th_of_19_disks_is_refused_and_the_conflict_is_shown(ledger):
    replies = [attach(ledger, number) for number in range(1, 20)]

    assert [reply["ok"] for reply in replies] == [True] * 16 + [False] * 3
    assert replies[16]["code"] == "attach_limit_reached"
    assert "configured 100, platform 16" in replies[16]["message"]
    assert slots(ledger) == {"in_use": 16, "limit": 16}
    [finding] = ledger.findings()
    assert (finding["code"], finding["agent"]) == ("limit_above_platform", "node")
    assert finding["evidence"] == {"limits": {"configured": 100, "platform": 16}}


def test_raising_the_platform_limit_as_data_lets_it_in(ledger):
    for number in range(1, 17):
        attach(ledger, number)

    ledger.do("set_attach_limit", driver=DRIVER, limit=128, source="platform", agent="node")

    assert attach(ledger, 17)["ok"]
    assert slots(ledger) == {"in_use": 17, "limit": 100}
    assert ledger.findings() == []


def test_one_volume_attached_twice_takes_one_slot_until_its_last_holder_goes(ledger):
    for pod in ("reader", "writer"):
        ledger.do("allocate", allocation=pod, agent="node", resources="cpus:1")
        attach(ledger, 1, allocation=pod)
    assert slots(ledger)["in_use"] == 1

    ledger.do("release", allocation="reader")
    assert slots(ledger)["in_use"] == 1
    ledger.do("release", allocation="writer")
    assert slots(ledger)["in_use"] == 0
