"""A ledger moves between the two stores, and is the same ledger afterwards."""

from contextlib import closing

import pytest

from tests.support.ledgers import InProcess

pytestmark = pytest.mark.xdist_group("postgres")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "ledger.db"


def test_export_and_restore_move_a_ledger_to_postgres_and_back(ledger, cli, database, tmp_path):
    ledger.do("register_agent", agent="a1", resources="cpus:4")
    request = {"type": "allocate", "allocation": "t1", "agent": "a1", "resources": "cpus:3", "request_id": "r"}
    first = ledger.do(request)
    head = cli("export", tmp_path / "out", "--json").json["head"]

    cli("restore", tmp_path / "out", "--store", database)
    cli("export", tmp_path / "again", "--store", database)
    assert (tmp_path / "again").read_bytes() == (tmp_path / "out").read_bytes()
    with closing(InProcess(database, ledger.clock)) as moved:
        assert moved.state() == ledger.state()
        assert moved.do(request) == first
        moved.do("release", allocation="t1")
        entries = moved.entries()
    assert cli("restore", tmp_path / "out", "--store", database, "--json", status=1).json["code"] == "store_not_empty"

    cli("export", tmp_path / "back", "--store", database)
    cli("restore", tmp_path / "back", "--store", tmp_path / "back.db")
    assert cli("verify", "--head", head, "--store", tmp_path / "back.db", "--json").json["position"] == 3
    with closing(InProcess(tmp_path / "back.db", ledger.clock)) as back:
        assert back.entries() == entries
