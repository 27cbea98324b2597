import pytest

from tests.support.ledgers import InProcess


@pytest.fixture(scope="session")
def _shared_ledger(tmp_path_factory):
    opened = InProcess(tmp_path_factory.mktemp("vectors") / "ledger.db", snapshot_min_bytes=4096)
    yield opened
    opened.close()


@pytest.fixture
def cluster(_shared_ledger):
    """A ledger with no agent a1. Making a store for each of two thousand cases would take most of their time."""
    if "a1" in _shared_ledger.writer.state.agents:
        _shared_ledger.do("remove_agent", agent="a1", force=True)
    return _shared_ledger
