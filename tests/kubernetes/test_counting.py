"""Requests and attach slots, against what the real scheduler said of the same objects."""

import json

import pytest

from ledger.sources.kubernetes.quantities import read_quantity
from projections.model.errors import Malformed
from tests.support import kubernetes as k8s
from tests.support.processes import DATA

FOLDER = DATA / "kubernetes"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def imported(ledger, name, complete):
    assert ledger.observe(k8s.dump_of((FOLDER / name).read_bytes(), complete=complete))["ok"]
    return {agent["id"]: agent for agent in ledger.state()["agents"]}


@pytest.mark.parametrize("complete", [False, True])
def test_every_nodes_requests_and_allocatable_are_the_schedulers(ledger, complete):
    agents, expected = imported(ledger, "resources.json", complete), EXPECTED["resources"]
    wanted = {name: (node["requested"], node["allocatable"]) for name, node in expected["nodes"].items()}
    wanted |= {name: (requested, {}) for name, requested in expected["requested_on_missing_node"].items()}
    assert {
        name: (k8s.amounts(each["allocated"]), k8s.amounts(each["total"])) for name, each in agents.items()
    } == wanted
    assert agents["node-gone"]["status"] == "missing"


@pytest.mark.parametrize("complete", [False, True])
def test_every_nodes_slots_and_limits_are_the_schedulers(ledger, complete):
    agents = imported(ledger, "volumes.json", complete)
    assert len(agents) == len(EXPECTED["volumes"]["cases"]) == 24
    for case in EXPECTED["volumes"]["cases"]:
        limited = {
            name: each for name, each in agents[case["node"]]["attachments"].items() if each["limit"] is not None
        }
        assert {name: each["in_use"] for name, each in limited.items()} == case["in_use"], case["about"]
        counts = {name: count for name, count in case["limits"].items() if count is not None}
        assert {name: each["limit"] for name, each in limited.items()} == counts
    assert k8s.named(ledger.findings()) == [("attach_limit_exceeded", "vol-over-limit", k8s.DRIVER)]


@pytest.mark.parametrize(
    ("text", "thousandths"),
    [
        ("250m", 250),
        ("+1", 1000),
        ("5.", 5000),
        (".5", 500),
        ("1e3", 10**6),
        ("1E6", 10**9),
        ("1e-3", 1),
        ("1E", 10**21),
        ("1Ei", 2**60 * 1000),
        ("0.1Gi", 107374182400),
        ("0.0001", 1),
        ("1500u", 2),
        ("1n", 1),
        ("2k", 2 * 10**6),
        ("-0", 0),
    ],
)
def test_a_quantity_is_read_exactly(text, thousandths):
    assert read_quantity(text) == thousandths


@pytest.mark.parametrize(
    "text", ["1K", "1ki", "1 Gi", "-1", "", "1e", "1e3Gi", "0x10", "1e999", "1e99999999", "9" * 99]
)
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(Malformed):
        read_quantity(text)


def test_a_manifests_missing_request_is_its_limit(ledger):
    limited = {"name": "app", "resources": {"requests": {"cpu": 0.1}, "limits": {"cpu": 2, "nvidia.com/gpu": 1}}}
    k8s.load(ledger, k8s.pod("p", "n1", containers=[limited], resources={"limits": {"cpu": "3", "memory": "1Ki"}}))
    assert k8s.amounts(ledger.agent("n1")["allocated"]) == {"cpu": 100, "memory": 1024, "nvidia.com/gpu": 1, "pods": 1}


@pytest.mark.parametrize(
    ("zone", "place"), [("us-east1-b", "zones/us-east1-b"), ("us-east1-b__us-east1-c", "regions/us-east1")]
)
def test_an_in_tree_gce_volume_takes_its_place_from_its_zone_label(ledger, zone, place):
    volume = k8s.volume("pv") | {"spec": {"gcePersistentDisk": {"pdName": "d"}}}
    volume["metadata"]["labels"] = {"topology.kubernetes.io/zone": zone}
    k8s.load(ledger, volume, k8s.claim("c", "pv"), k8s.pod("p", "n1", claims=["c"]))
    assert list(ledger.writer.state.agents["n1"].attachments[k8s.GCE]) == [f"projects/UNSPECIFIED/{place}/disks/d"]


def test_an_unbound_claim_of_an_in_tree_class_counts_under_its_csi_driver(ledger):
    classes = (
        k8s.storage_class("old", "kubernetes.io/gce-pd"),
        k8s.storage_class("local", "kubernetes.io/no-provisioner"),
    )
    claims = k8s.claim("a", storage_class="old"), k8s.claim("b", storage_class="local")
    k8s.load(ledger, *classes, *claims, k8s.pod("p", "n1", claims=["a", "b"]))
    assert {name: each["in_use"] for name, each in ledger.agent("n1")["attachments"].items()} == {k8s.GCE: 1}
