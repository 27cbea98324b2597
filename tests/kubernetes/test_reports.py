"""Public bug reports on drift, leaks and attach limits, each as the ledger would have shown it."""

import json

import pytest

from tests.support import kubernetes as k8s
from tests.support import yunikorn
from tests.support.processes import DATA

LEGACY = json.loads((DATA / "kubernetes" / "legacy-limits.json").read_text())["runs"]


def pods_with_disks(count):
    return [k8s.pod(f"p{number}", "n1", "0", disks=[f"disk-{number}"]) for number in range(count)]


def attach(ledger, volume, driver=k8s.DRIVER):
    return ledger.send("attach_volume", agent="n1", driver=driver, volume=volume, dry_run=True).get("code")


def test_an_override_above_the_platforms_limit_is_reported_with_the_excess(ledger):
    """kubernetes#23041, with as many pods as the real scheduler bound."""
    run = next(run for run in LEGACY if run["KUBE_MAX_PD_VOLS"] == "100")
    ledger.do("set_attach_limit", driver=k8s.GCE, limit=16, source="platform")
    ledger.do("set_attach_limit", driver=k8s.GCE, limit=100, source="configured")
    k8s.load(ledger, k8s.node("n1"), *pods_with_disks(run["scheduled"]))
    evidence = {each["code"]: each["evidence"] for each in ledger.findings()}
    assert evidence["limit_above_platform"]["limits"] == {"configured": 100, "platform": 16}
    assert (evidence["attach_limit_exceeded"]["in_use"], evidence["attach_limit_exceeded"]["excess"]) == (19, 3)


def test_a_reported_limit_above_the_platforms_is_a_finding(ledger):
    ledger.do("set_attach_limit", driver=k8s.DRIVER, limit=16, source="platform")
    k8s.load(ledger, k8s.node("n1"), k8s.csi_node("n1", 25))
    assert k8s.named(ledger.findings()) == [("limit_above_platform", "n1", k8s.DRIVER)]


def test_a_slot_is_held_until_its_attachment_goes(ledger):
    """kubernetes#126502."""
    storage = [each for name in ("v1", "v2") for each in (k8s.volume(name), k8s.claim(name, name))]
    rest = (
        k8s.node("n1"),
        k8s.csi_node("n1", 2),
        *storage,
        k8s.pod("p2", "n1", claims=["v2"]),
        k8s.attachment("v2", "n1"),
    )
    k8s.load(ledger, *rest, k8s.attachment("v1", "n1"), k8s.pod("p1", "n1", claims=["v1"]), complete=True)
    k8s.load(ledger, *rest, k8s.attachment("v1", "n1"), complete=True)
    assert ledger.agent("n1")["attachments"][k8s.DRIVER]["in_use"] == 2
    assert attach(ledger, "v3") == "attach_limit_reached"
    k8s.load(ledger, *rest, complete=True)
    assert attach(ledger, "v3") is None


def test_disks_attached_outside_kubernetes_count_once_recorded(ledger):
    """kubernetes#81533."""
    k8s.load(ledger, k8s.node("n1"))
    ledger.do("set_attach_limit", driver=k8s.GCE, limit=40, source="platform")
    for disk in ("root", "extra-1", "extra-2", "extra-3"):
        ledger.do("attach_volume", agent="n1", driver=k8s.GCE, volume=disk)
    k8s.load(ledger, *pods_with_disks(37))
    [finding] = ledger.findings()
    assert (finding["evidence"]["in_use"], finding["evidence"]["excess"]) == (41, 1)


def test_a_missed_node_deletion_is_a_ghost(ledger):
    """kubernetes#94437."""
    k8s.load(ledger, k8s.node("a"))
    assert k8s.named(yunikorn.compare(ledger, yunikorn.node("a"), yunikorn.node("b"))) == [
        ("ghost_in_scheduler", "b", "b")
    ]
    assert [k8s.amounts(agent["total"])["cpu"] for agent in ledger.state()["agents"]] == [4000]


def test_a_recovery_that_drops_nodes_costs_the_ledger_none(ledger):
    """YUNIKORN-584."""
    names = [f"n{number}" for number in range(1, 11)]
    k8s.load(ledger, *map(k8s.node, names), *(k8s.pod(f"on_{name}", name) for name in names))
    findings = yunikorn.compare(ledger, yunikorn.node("n1", on_n1=1000))
    assert k8s.named(findings) == sorted(("missing_in_scheduler", name, name) for name in names[1:])
    assert k8s.amounts(findings[0]["evidence"]["missing_capacity"])["cpu"] == 36_000
    assert "9 of the 10 nodes, with 36 cpu and 144 GiB of memory" in findings[0]["message"]
    assert [k8s.cpu_allocated(agent) for agent in ledger.state()["agents"]] == [1000] * 10


def test_a_pod_is_counted_once_through_its_phases(ledger):
    """YUNIKORN-741."""
    counted = []
    for pods in ([k8s.pod("p", "n1", "500m", phase="Pending")], [k8s.pod("p", "n1", "500m")], []):
        k8s.load(ledger, k8s.node("n1"), k8s.pod("unbound", None), *pods, complete=True)
        counted.append(k8s.cpu_allocated(ledger.agent("n1")))
    assert counted == [500, 500, 0]


def test_an_allocation_for_a_finished_pod_is_a_leak(ledger):
    """YUNIKORN-677."""
    k8s.load(ledger, k8s.node("n1"), k8s.pod("u1", "n1", phase="Succeeded"))
    [finding] = yunikorn.compare(ledger, yunikorn.node("n1", u1=1000))
    assert (finding["code"], finding["subject"]) == ("leaked_allocation", "u1")
    assert k8s.amounts(finding["evidence"]["resources"]) == {"cpu": 1000}
    assert k8s.cpu_allocated(ledger.agent("n1")) == 0


def test_a_release_does_not_wait_for_something_else_to_be_mended(ledger):
    """kueue#12545."""
    staying = k8s.pod("other", "b")
    k8s.load(ledger, k8s.node("a"), k8s.node("b"), staying, k8s.pod("w", "a", "2"), complete=True)
    k8s.load(ledger, k8s.node("a"), complete=True)
    k8s.load(ledger, staying, complete=True)
    assert (ledger.agent("b")["status"], k8s.cpu_allocated(ledger.agent("a"))) == ("missing", 0)
    k8s.load(ledger, k8s.node("b"))
    assert k8s.cpu_allocated(ledger.agent("a")) == 0


def test_what_is_left_on_an_evacuated_host_is_reported_until_it_goes(ledger):
    """Nova bug 1829479."""
    k8s.load(ledger, k8s.node("h1"), k8s.node("h2"), k8s.pod("vm-old", "h1", "2"))
    k8s.load(ledger, k8s.node("h2"), k8s.pod("vm-old", "h1", "2"), k8s.pod("vm", "h2", "2"), complete=True)
    [finding] = ledger.findings()
    assert (finding["code"], finding["evidence"]["allocations"]) == ("missing_agent", ["vm-old"])
    k8s.load(ledger, k8s.pod("vm", "h2", "2"), complete=True)
    assert {agent["id"]: k8s.cpu_allocated(agent) for agent in ledger.state()["agents"]} == {"h2": 2000}
    assert not ledger.findings()


@pytest.mark.parametrize("forced", [False, True])
def test_a_limit_holds_across_namespaces(ledger, forced):
    """nomad#7025."""
    storage = [each for name in ("web", "batch") for each in (k8s.volume(name), k8s.claim("data", name, name))]
    pods = [k8s.pod(name, "n1", namespace=name, claims=["data"]) for name in ("web", "batch")[: 1 + forced]]
    k8s.load(ledger, k8s.node("n1"), k8s.csi_node("n1", 1), *storage, *pods)
    if forced:
        assert k8s.named(ledger.findings()) == [("attach_limit_exceeded", "n1", k8s.DRIVER)]
    else:
        assert attach(ledger, "batch") == "attach_limit_reached"
