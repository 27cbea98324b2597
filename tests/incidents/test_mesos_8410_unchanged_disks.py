"""MESOS-8410: an agent with several disks would not restart over unchanged flags.

Mesos paired old and new resources by name, so it held each disk against the first one called `disk`.
"""

import random

import pytest

from tests.support.resources import mount, nine_disks


@pytest.fixture(autouse=True)
def agent_with_nine_disks(ledger):
    ledger.do("register_agent", agent="a1", resources=nine_disks())


def restart(ledger, resources, policy):
    return ledger.send("recover_agent", agent="a1", resources=resources, policy=policy)


@pytest.mark.parametrize("policy", ["equal", "additive"])
def test_unchanged_disks_restart_in_any_order(ledger, policy):
    before = ledger.state()["digest"]
    for seed in range(20):
        shuffled = random.Random(seed).sample(nine_disks(), 9)
        assert restart(ledger, shuffled, policy)["verdict"] == "same_id", f"seed {seed}"
    assert ledger.state()["digest"] == before


def test_a_tenth_disk_passes_only_additive(ledger):
    ten_disks = [*nine_disks(), mount("/srv/mesos/volumes/i", 1830000)]

    [violation] = restart(ledger, ten_disks, "equal")["violations"]
    assert violation["resource"] == "disk[MOUNT /srv/mesos/volumes/i]"
    assert "--reconfiguration_policy=additive" in violation["fix"]

    assert restart(ledger, ten_disks, "additive")["verdict"] == "same_id"
    assert len(ledger.agent("a1")["total"]) == 10


@pytest.mark.parametrize("policy", ["equal", "additive"])
def test_a_shrunken_mount_is_refused_by_its_root(ledger, policy):
    disks = nine_disks()
    disks[4] = mount("/srv/mesos/volumes/d", 1829999)

    reply = restart(ledger, disks, policy)

    assert reply["verdict"] == "refused"
    assert [(each["resource"], each["wanted"], each["found"]) for each in reply["violations"]] == [
        ("disk[MOUNT /srv/mesos/volumes/d]", "1830000", "1829999")
    ]


def test_a_gain_on_one_disk_never_pays_for_a_loss_on_another(ledger):
    disks = nine_disks()
    disks[1:3] = [mount("/srv/mesos/volumes/a", 1000000), mount("/srv/mesos/volumes/b", 9000000)]

    [violation] = restart(ledger, disks, "additive")["violations"]

    assert violation["resource"] == "disk[MOUNT /srv/mesos/volumes/a]"
