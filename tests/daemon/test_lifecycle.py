"""The daemon starts, shares commits, snapshots, and stops without losing what it accepted."""

import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count

import pytest
import urllib3

from tests.support.processes import eventually

REGISTER = {"type": "register_agent", "agent": "a1", "resources": "cpus:100000"}


def allocate(name, **more):
    return {"type": "allocate", "allocation": name, "agent": "a1", "resources": "cpus:1", **more}


def metric(daemon, name):
    return float(re.search(rf"^{name} (.*)", daemon.request("GET", "/metrics").data.decode(), re.M)[1])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_with_exactly_what_it_acknowledged(daemon, cli, store, number):
    daemon.post(REGISTER)
    acknowledged = []

    def write(client):
        for n in count():
            try:
                daemon.post(allocate(f"t{client}-{n}"))
            except urllib3.exceptions.HTTPError:
                return
            acknowledged.append(f"t{client}-{n}")

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, client) for client in range(4)]
        eventually(lambda: len(acknowledged) > 50)
        daemon.process.send_signal(number)
        assert daemon.process.wait(60) == 0
    for writer in writers:
        writer.result()

    assert not store.with_name(f"{store.name}-wal").exists(), "the store is one file again"
    held = cli("allocations", "--json").json["allocations"]
    assert [each["id"] for each in held] == sorted(acknowledged)
    assert daemon.logged("head")[-1]["hash"] == cli("log", "--json").json["entries"][-1]["hash"]


def test_requests_that_arrive_together_share_a_commit(daemon):
    daemon.post(REGISTER)
    connections = [HTTPConnection(daemon.url.removeprefix("http://")) for _ in range(40)]
    for connection in connections:
        connection.request("GET", "/healthz")
        connection.getresponse().read()

    daemon.process.send_signal(signal.SIGSTOP)
    for n, connection in enumerate(connections):
        connection.request("POST", "/v1/requests", json.dumps(allocate(f"t{n}")), {"content-type": "application/json"})
    daemon.process.send_signal(signal.SIGCONT)

    for connection in connections:
        assert connection.getresponse().status == 200
        connection.close()
    assert metric(daemon, "resledger_position") == 41
    assert metric(daemon, "resledger_commit_seconds_count") < 10


def test_it_takes_a_snapshot_as_the_log_grows_and_starts_from_it(start_daemon):
    daemon = start_daemon()
    daemon.post(REGISTER)
    for batch in range(3):
        daemon.post({"requests": [allocate(f"t{batch}-{n}", labels={"note": "x" * 4000}) for n in range(100)]})
    [saved] = eventually(lambda: daemon.logged("snapshot_saved"))
    daemon.post({"type": "release", "allocation": "t0-0"})
    before = daemon.get("/v1/state")
    daemon.stop(signal.SIGKILL)

    daemon = start_daemon()

    assert metric(daemon, "resledger_snapshot_position") == saved["position"] == 4
    assert daemon.get("/v1/agents/a1") == before


def test_it_warns_while_the_logs_time_is_ahead_of_the_clock(ledger, start_daemon):
    ledger.clock.advance(days=365 * 500)
    ledger.do(REGISTER)
    daemon = start_daemon()
    assert eventually(lambda: daemon.logged("time_held_ahead_of_clock"))[0]["ahead_s"] > 0


def test_a_port_that_is_taken_or_misspelt_gets_a_clear_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in cli("serve", "--listen", f"127.0.0.1:{taken.getsockname()[1]}", status=3).err
    assert "HOST:PORT" in cli("serve", "--listen", "7050", status=2).err
