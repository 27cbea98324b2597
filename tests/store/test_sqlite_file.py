"""What holds of a store that is a file."""

import stat

import pytest

from ledger.api.replies import LedgerError
from ledger.store.log import Log


@pytest.fixture
def store(tmp_path):
    return tmp_path / "ledger.db"


@pytest.mark.parametrize("arguments", [["state"], ["agent", "register", "a1", "--resources", "cpus:1"], ["serve"]])
def test_a_file_that_is_not_a_ledger_is_refused_and_left_alone(cli, store, arguments):
    store.write_text(text := "name,cpus\n" * 100)
    listen = ["--listen", "127.0.0.1:0"] * (arguments == ["serve"])
    assert "is not a ledger" in cli(*arguments, *listen, status=3).err
    assert store.read_text() == text


def test_a_second_daemon_on_one_file_is_refused_and_told_of_the_first(cli, daemon):
    refused = cli("serve", "--listen", "127.0.0.1:0", status=3)
    assert f"process {daemon.process.pid}, {daemon.url}" in refused.err
    assert daemon.post({"type": "register_agent", "agent": "a1", "resources": "cpus:1"})["position"] == 1


def test_the_store_and_its_side_files_are_private(daemon, store):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in store.parent.glob("ledger.db*")}
    assert modes == dict.fromkeys(["ledger.db", "ledger.db-wal", "ledger.db-shm", "ledger.db.lock"], 0o600)


def test_a_corrupt_page_is_damage_and_not_an_outage(ledger, store):
    ledger.do("register_agent", agent="a1", resources="cpus:1")
    ledger.close()
    data = store.read_bytes()
    store.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))
    with pytest.raises(LedgerError) as caught:
        Log.open(str(store))
    assert caught.value.code == "damaged"
