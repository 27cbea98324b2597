"""MESOS-3961: volumes were compared by id alone, so one named with the wrong path was destroyed all the same."""

import pytest

from tests.support.resources import reserved, scalar, volume

DISK = reserved(scalar("disk", 1024), "db")


@pytest.fixture(autouse=True)
def a_volume_at_pgdata(ledger):
    ledger.do("register_agent", agent="a1", resources="disk:4096")
    ledger.do("reserve", agent="a1", resources=[DISK])
    ledger.do("create_volumes", agent="a1", volumes=[volume(DISK, "v1", "pgdata")])


def test_destroying_it_under_the_wrong_path_is_refused_showing_both(ledger):
    reply = ledger.refused("volume_mismatch", "destroy_volumes", agent="a1", volumes=[volume(DISK, "v1", "scratch")])

    assert reply["message"] == "Volume v1 has the container_path 'pgdata', not 'scratch'."
    assert [each["id"] for each in ledger.agent("a1")["volumes"]] == ["v1"]


def test_destroying_it_under_its_own_path_leaves_the_reserved_disk(ledger):
    ledger.do("destroy_volumes", agent="a1", volumes=[volume(DISK, "v1", "pgdata")])
    assert ledger.agent("a1")["checkpointed"] == [DISK]


def test_a_task_may_use_it_under_any_path(ledger):
    ledger.do("allocate", allocation="backup", agent="a1", role="db", resources=[volume(DISK, "v1", "mnt/source")])

    [stored] = ledger.agent("a1")["volumes"]
    assert (stored["container_path"], stored["used_by"]) == ("pgdata", ["backup"])
    ledger.refused("volume_in_use", "destroy_volumes", agent="a1", volumes=[volume(DISK, "v1", "pgdata")])
