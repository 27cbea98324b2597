from random import Random

import pytest

from tests.audit.histories import take_snapshots, write_history

STEPS = 120
SNAPSHOT_EVERY = 25


@pytest.fixture(params=range(3), ids="seed-{}".format)
def history(request, ledger):
    """A ledger with a random history, and snapshots along it."""
    write_history(ledger, Random(request.param), STEPS)
    take_snapshots(ledger.log, SNAPSHOT_EVERY)
    return ledger
