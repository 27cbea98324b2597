"""Many clients that race for one agent's last cpus, and what must hold however the race is disturbed."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from ledger.client import Allocate, Client, RegisterAgent
from ledger.store.log import Log
from ledger.store.replay import state_at
from ledger.store.verify import verify
from ledger.writer.memory import refusal_in
from tests.support.processes import PATIENCE_S, eventually

CLIENTS = 64
CAPACITY = 640


def leader_among(daemons):
    def leading():
        return [each for each in daemons if b"\nresledger_leader 1.0" in each.request("GET", "/metrics").data]

    [leader] = eventually(leading)
    return leader


def with_standby(store, primary, standby):
    return store.replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")


class Race:
    """Each client takes one cpu at a time until it is refused. Half of them try the daemons in the other order."""

    def __init__(self, daemons):
        self._urls = [each.url for each in daemons]
        self.granted = {}
        self.granted_at = []
        self._lock = threading.Lock()
        self._disturbed = threading.Event()
        with Client(self._urls) as client:
            assert client.submit(RegisterAgent(agent="a1", resources=f"cpus:{CAPACITY}")).ok

    def run(self, disturb):
        """`disturb` is called in the middle, with requests in flight."""
        with ThreadPoolExecutor(CLIENTS) as pool:
            runs = [pool.submit(self._take_all, number) for number in range(CLIENTS)]
            try:
                eventually(lambda: len(self.granted) >= CAPACITY // 10 or any(each.done() for each in runs))
                disturb()
            finally:
                self._disturbed.set()
            assert {each.result() for each in runs} == {"insufficient_resources"}

    def _take_all(self, number):
        with Client(self._urls[:: 1 if number % 2 else -1], retry_s=PATIENCE_S) as client:
            for turn in count():
                # On a fast machine the race could be over before it is disturbed.
                if len(self.granted) >= CAPACITY * 3 // 4:
                    self._disturbed.wait()
                name = f"task-{number}-{turn}"
                reply = client.submit(Allocate(allocation=name, agent="a1", resources="cpus:1"))
                if not reply.ok:
                    return reply.code
                with self._lock:
                    self.granted[name] = reply.position
                    self.granted_at.append(time.monotonic())
        return None

    def check(self, store):
        """Exactly the capacity was granted, and the log holds each grant once, where its reply said."""
        assert len(self.granted) == CAPACITY
        with closing(Log.open(store)) as log:
            assert verify(log.database, None, lambda *_: None).ok
            state = state_at(log, log.head())
            accepted = {
                position: [event.allocation for event in entry.events]
                for position, entry in log.entries(1, log.head())
                if refusal_in(entry) is None
            }
        assert accepted == {position: [name] for name, position in self.granted.items()}
        assert set(state.allocations) == set(self.granted)
