import pytest


@pytest.fixture
def ledger(ledger):
    """With one agent."""
    ledger.do("register_agent", agent="a1", resources="cpus:8;mem:1024;mem(db):512;disk:1000;ports:[1-100]")
    return ledger
