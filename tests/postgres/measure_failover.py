"""Times failovers: `python -m tests.postgres.measure_failover [ROUNDS]`.

Each round is one race of 64 clients, whose outcome is checked as in the tests. The figure is the longest time for
which no client was granted anything.
"""

import signal
import statistics
import sys
import tempfile
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from tests.postgres.racing import Race, with_standby
from tests.support.postgres import Postgres
from tests.support.processes import Daemon

FAULTS = ("leader stopped", "leader killed", "leader frozen", "PostgreSQL crashed", "standby promoted")


def longest_pause_s(fault):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(Postgres.create())
        store = server.new_database()
        if fault == "standby promoted":
            standby = stack.enter_context(server.synchronous_standby())
            store = with_standby(store, server, standby)
        daemons = []
        for name in ("leader", "other"):
            daemons.append(Daemon(store, folder / name))
            stack.callback(daemons[-1].stop, signal.SIGKILL)
        signal_leader = daemons[0].process.send_signal
        race = Race(daemons)
        race.run(
            {
                "leader stopped": lambda: signal_leader(signal.SIGTERM),
                "leader killed": lambda: signal_leader(signal.SIGKILL),
                "leader frozen": lambda: signal_leader(signal.SIGSTOP),
                "PostgreSQL crashed": lambda: (server.stop(crash=True), server.start()),
                "standby promoted": lambda: (server.stop(crash=True), standby.promote()),
            }[fault]
        )
        race.check(store)
        return max(later - earlier for earlier, later in pairwise(race.granted_at))


if __name__ == "__main__":
    for fault in FAULTS:
        pauses = [longest_pause_s(fault) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3)]
        print(f"{fault}: median {statistics.median(pauses):.1f} s, longest {max(pauses):.1f} s", flush=True)
