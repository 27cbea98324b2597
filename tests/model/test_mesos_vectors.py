"""Every binding case: we answer as Mesos's own code did."""

import pytest

from projections.checkpoint import flaws, misfits, recovered_total
from tests.model.mesos_cases import calculate, operate, reconfigure, register
from tests.support.ledgers import plain
from tests.support.vectors import cases, collection, entries, same


@pytest.mark.parametrize("case", cases("parse", quirks=False))
def test_the_resources_flag_reads_as_in_mesos(cluster, case):
    reply = register(cluster, resources=case["input"]["text"], default_role=case["input"].get("default_role"))
    assert reply["ok"] == case["expect"]["ok"], reply
    if reply["ok"]:
        assert same(cluster.agent("a1")["total"], case["expect"]["resources"])


@pytest.mark.parametrize("case", cases("attributes", quirks=False))
def test_the_attributes_flag_reads_as_in_mesos(cluster, case):
    reply = register(cluster, attributes=case["input"]["text"])
    assert reply["ok"] == case["expect"]["ok"], reply
    if reply["ok"]:
        assert cluster.agent("a1")["attributes"] == case["expect"]["attributes"]


@pytest.mark.parametrize("case", cases("arithmetic", quirks=False))
def test_resources_add_subtract_and_compare_as_in_mesos(case):
    result = calculate(case["input"])
    if "value" in case["expect"]:
        assert result == case["expect"]["value"]
    else:
        assert same(plain(result), case["expect"]["resources"])


@pytest.mark.parametrize("case", cases("operations", quirks=False))
def test_operations_succeed_and_fail_as_in_mesos(cluster, case):
    replies = operate(cluster, case["input"])
    assert replies[-1]["ok"] == case["expect"]["ok"], replies[-1]
    if case["expect"]["ok"]:
        assert same(cluster.agent("a1")["total"], case["expect"]["resources"])
    else:
        assert len(replies) - 1 == case["expect"]["failed_step"]


@pytest.mark.parametrize("case", cases("reconfiguration", quirks=False))
def test_the_policy_decides_as_in_mesos(cluster, case):
    reply = reconfigure(cluster, case["input"])
    assert reply["ok"] == case["expect"]["ok"], reply
    assert reply["verdict"] == ("same_id" if reply["ok"] else "refused")


@pytest.mark.parametrize("case", cases("recovery", quirks=False))
def test_a_checkpoint_fits_the_flags_as_in_mesos(case):
    configured, checkpointed = collection(case["input"]["resources"]), entries(case["input"]["checkpointed"])
    fits = not flaws(checkpointed) and not misfits(configured, checkpointed)
    assert fits == case["expect"]["ok"]
    if fits:
        total = recovered_total(configured, collection(case["input"]["checkpointed"]))
        assert same(plain(total), case["expect"]["resources"])
