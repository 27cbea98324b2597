"""Reservations that nobody can use, those that nothing uses, and the calls that free them."""

import json
import shlex

import pytest

from tests.support.mesos import agent, framework, get_agents, get_state, labels, load, task
from tests.support.resources import mount, reserved, scalar, volume

CPU = reserved(scalar("cpus", 1), "db/hot")


def codes(ledger):
    return sorted(each["code"] for each in ledger.findings())


def idle(ledger):
    [finding] = [each for each in ledger.findings() if each["code"] == "idle_reservation"]
    return finding["evidence"]


@pytest.mark.parametrize(("role", "found"), [("db/hot", False), ("db/hot/x", False), ("db", True), ("db/hotter", True)])
def test_a_reservation_needs_a_subscriber_to_its_role_or_one_below(ledger, role, found):
    load(ledger, get_state(agent("S1", CPU), frameworks=[framework("F1", role)]))
    assert ("role_not_subscribed" in codes(ledger)) == found


def test_a_framework_that_reserved_for_anothers_role_is_named(ledger):
    """MESOS-6142"""
    held = reserved(scalar("cpus", 1), "db", labels=labels(marathon_framework_id="F2"))
    load(ledger, get_state(agent("S1", held), frameworks=[framework("F1", "db"), framework("F2", "web")]))
    assert "its framework F2 holds only web" in ledger.findings()[1]["message"]


def test_a_source_without_frameworks_proves_no_orphan(ledger, run):
    load(ledger, get_agents(agent("S1", CPU)))
    assert (codes(ledger), idle(ledger)["orphaned"]) == (["idle_reservation"], False)
    assert run("cleanup", "--json").json["proposals"] == []


def test_cleanup_gives_no_all_clear_for_a_mistyped_agent(ledger, run):
    load(ledger, get_agents(agent("S1", scalar("cpus", 1))))
    assert "No leaked reservations" in run("cleanup", "S1").out
    assert run("cleanup", "S2", "--json", status=1).json["code"] == "unknown_agent"


def test_static_reservations_are_configuration_and_no_leak(ledger):
    load(ledger, get_state(agent("S1", scalar("cpus", 1, role="public"))))
    assert codes(ledger) == []


def test_age_comes_from_the_last_task_that_the_master_remembers_and_then_holds(ledger):
    ended = [task(f"t{at}", "S1", CPU, state="TASK_FINISHED", at=at) for at in (86_400, 60)]
    position = load(ledger, get_state(agent("S1", CPU), completed=ended))["position"]
    assert (idle(ledger)["idle_since"], idle(ledger)["last_user"]["allocation"]) == (
        "1970-01-02T00:00:00Z",
        "F1/t86400",
    )
    ledger.restart()
    assert load(ledger, get_state(agent("S1", CPU)))["position"] == position
    load(ledger, get_state(agent("S2", CPU, hostname="host-S1")))
    assert idle(ledger)["idle_since"] == "1970-01-02T00:00:00Z"


def test_requests_on_an_imported_agent_keep_the_findings_right(ledger):
    load(ledger, get_state(agent("S1", CPU)))
    assert codes(ledger) == ["idle_reservation", "role_not_subscribed"]
    ledger.do("register_framework", framework="F1", roles=["db/hot"])
    assert codes(ledger) == ["idle_reservation"]
    ledger.do("allocate", allocation="t1", agent="S1", framework="F1", resources=[CPU])
    assert codes(ledger) == []
    ledger.do("release", allocation="t1")
    assert idle(ledger)["last_user"] == {"allocation": "t1", "framework": "F1"}
    ledger.do("remove_framework", framework="F1")
    assert (codes(ledger), idle(ledger)["orphaned"]) == (["idle_reservation", "role_not_subscribed"], True)
    ledger.do("remove_agent", agent="S1")
    assert codes(ledger) == []


def test_a_proposal_keeps_the_disk_source_and_leaves_out_what_is_in_use(ledger):
    level = {"principal": "p", "labels": labels(id="1")}
    disk, busy = reserved(mount("/mnt/a", 500), "db", **level), reserved(scalar("cpus", 1), "db", **level)
    load(ledger, get_state(agent("S1", volume(disk, "v1"), busy), tasks=[task("t1", "S1", busy)]))
    destroy, unreserve = idle(ledger)["cleanup"]
    assert destroy["destroy_volumes"]["volumes"] == [volume(disk, "v1")]
    assert unreserve["unreserve_resources"]["resources"] == [disk]


def test_a_volume_on_static_disk_is_only_destroyed(ledger):
    load(ledger, get_state(agent("S1", volume(scalar("disk", 5, role="db"), "v1"))))
    assert [call["type"] for call in idle(ledger)["cleanup"]] == ["DESTROY_VOLUMES"]


def test_a_label_stays_text_in_the_printed_command(ledger, run):
    held = reserved(scalar("cpus", 1), "db", labels=labels(note="it's $(x)\n\x1b[2J\u202e é"))
    load(ledger, get_state(agent("S1", held)))
    printed = run("cleanup", "--master=m1").out
    [command] = [line for line in printed.split("\n") if line and not line.startswith("#")]
    *_, body, url = shlex.split(command)
    assert (json.loads(body)["unreserve_resources"]["resources"], url) == ([held], "http://m1:5050/api/v1")
    assert printed.replace("\n", "").isprintable()
