"""Every case with a quirk: we give the stricter answer, and for the stated reason."""

import json
from decimal import ROUND_HALF_UP, Decimal

import pytest

from projections.checkpoint import flaws
from projections.model.errors import BrokenInvariant
from tests.model.mesos_cases import calculate, given_agent, operate, reconfigure, register
from tests.support.ledgers import plain
from tests.support.resources import amount
from tests.support.vectors import cases, collection, entries, same

# Words that the refusal must hold, for each quirk of a flag that we refuse.
FLAG_REFUSALS = {
    "abort-on-star-reservation": ["role other than '*'"],
    "comma-read-as-dash": ["is not a range", "not a whole number"],
    "conflicting-role-dropped": ["disagree"],
    "exclusive-disk-twice": ["declared twice"],
    "item-in-two-roles": ["under two roles"],
    "json-number-coerced": ["not a whole number", "got `float`"],
    "known-name-unchecked": ["throughout", "65535"],
    "loose-syntax": ["backwards", "expected", "more than one ':'"],
    "overlap-check-order": ["overlap"],
    "runtime-field-in-flag": ["cannot be declared", "`disk` is empty"],
    "scalar-overflow": ["adds up to more than"],
    "source-refused-later": ["only with PATH and MOUNT"],
    "spaces-deleted": ["plain number", "hold spaces", "drop the spaces"],
    "unknown-key-ignored": ["unknown field"],
    "zero-quantity-ignored": ["throughout"],
}

OPERATION_REFUSALS = {
    "container-path-unchecked": "invalid_operation",
    "destroy-ignores-path": "volume_mismatch",
    "exclusive-disk-twice": "insufficient_resources",
    "gpus-checked-as-sum": "invalid_operation",
    "grow-from-nothing": "invalid_operation",
    "item-in-two-roles": "invalid_operation",
    "reserve-moves-volume": "invalid_operation",
    "resize-rewrites-volume": "volume_mismatch",
    "shared-volume-twice": "volume_exists",
    "source-rewrites-static": "invalid_operation",
    "subrole-acts-on-parent": "role_not_held",
    "zero-quantity-ignored": "invalid_operation",
}


def assert_refused_for_its_quirk(reply, case):
    assert reply.get("code") == "malformed", reply
    assert any(words in reply["message"] for words in FLAG_REFUSALS[case["quirk"]]), reply


@pytest.mark.parametrize("case", cases("parse", quirks=True))
def test_a_resources_flag_that_mesos_guesses_at_is_refused_or_read_exactly(cluster, case):
    text = case["input"]["text"]
    reply = register(cluster, resources=text)
    if case["quirk"] in ("stray-whitespace", "binary-rounding"):
        number = Decimal(text.removeprefix("cpus:").strip("; \t"))
        assert amount(cluster.agent("a1")["total"], "cpus") == number.quantize(Decimal("0.001"), ROUND_HALF_UP)
    elif '"scalar":{"value":"' in text:
        assert same(cluster.agent("a1")["total"], case["expect"]["resources"]), "a quoted number is harmless"
    else:
        assert_refused_for_its_quirk(reply, case)


@pytest.mark.parametrize("case", cases("attributes", quirks=True))
def test_an_attributes_flag_keeps_its_text_or_is_refused(cluster, case):
    text = case["input"]["text"]
    reply = register(cluster, attributes=text)
    if case["quirk"] in ("loose-syntax", "comma-read-as-dash") or text == "bay:1 5":
        assert_refused_for_its_quirk(reply, case)
        return
    agent = cluster.agent("a1")
    read = [
        (each["name"], agent["attribute_spellings"].get(each["name"], str(each[each["type"].lower()]["value"])))
        for each in agent["attributes"]
    ]
    assert read == [tuple(part.strip() for part in entry.split(":")) for entry in text.split(";") if entry.strip()]


@pytest.mark.parametrize("case", cases("arithmetic", quirks=True))
def test_arithmetic_counts_every_occurrence_and_never_clamps(case):
    given, expected = case["input"], case["expect"]
    if case["quirk"] == "subtract-clamps":
        with pytest.raises(BrokenInvariant):
            calculate(given)
    elif "resources" in expected:
        assert same(plain(calculate(given)), expected["resources"])
    elif case["quirk"] == "volume-details-ignored":
        assert calculate(given), "a task may use a volume under any path"
    elif case["quirk"] == "exclusive-disk-twice":
        assert not calculate(given), "one disk is not two"
    else:
        a, b = (
            sorted(map(str, each[0]["reservations"][0].get("labels", {}).get("labels", [])))
            for each in (given["a"], given["b"])
        )
        assert calculate(given) == (a == b), "labels are a multiset, and an empty one is none"


@pytest.mark.parametrize("case", cases("operations", quirks=True))
def test_an_operation_that_mesos_lets_slip_is_refused(cluster, case):
    reply = operate(cluster, case["input"])[-1]
    total = cluster.agent("a1")["total"]
    if case["quirk"] == "no-owner-check":
        assert same(total, case["expect"]["resources"]), "only a token can limit a caller to its own"
    else:
        assert reply.get("code") == OPERATION_REFUSALS[case["quirk"]], reply
        assert same(total, plain(collection(case["input"]["total"])))


@pytest.mark.parametrize("case", cases("reconfiguration", quirks=True))
def test_a_restart_through_a_quirk_never_keeps_its_id(cluster, case):
    reply = reconfigure(cluster, case["input"])
    if case["quirk"] in FLAG_REFUSALS:
        assert_refused_for_its_quirk(reply, case)
    else:
        assert reply["verdict"] == "refused"
        assert case["quirk"] in [violation.get("quirk") for violation in reply["violations"]]


@pytest.mark.parametrize("case", cases("recovery", quirks=True))
def test_a_checkpoint_is_neither_trusted_nor_stretched(cluster, case):
    given = case["input"]
    if case["quirk"] == "checkpoint-trusted":
        assert flaws(entries(given["checkpointed"]))
        return
    given_agent(cluster, given["checkpointed"])
    reply = cluster.send("recover_agent", agent="a1", resources=given["resources"], policy="additive", rebooted=True)
    assert reply["verdict"] == "refused"
    assert [violation["quirk"] for violation in reply["violations"]] == ["grown-mount-blocks-recovery"]
    assert len(reply["volumes_at_risk"]) == json.dumps(given["checkpointed"]).count("persistence")
