import signal

import pytest

from tests.support.processes import Daemon


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A daemon without tokens for a whole module, with the agent a1. Its tests must not depend on each other."""
    folder = tmp_path_factory.mktemp("daemon")
    daemon = Daemon(folder / "ledger.db", folder / "daemon.log", "--advertise", "http://ledger.test:7050/")
    try:
        daemon.post({"type": "register_agent", "agent": "a1", "resources": "cpus:4;mem:1024"})
        yield daemon
    finally:
        daemon.stop(signal.SIGKILL)
    assert '"level": "error"' not in daemon.output.read_text()
