"""Two daemons on one database, with 64 clients racing, while the leader or the database fails."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.client import Client, LedgerError, RegisterAgent
from tests.postgres.racing import CAPACITY, Race, leader_among, with_standby
from tests.support.postgres import PASSWORD, end_the_leaders_session, sql
from tests.support.processes import PATIENCE_S, eventually

pytestmark = pytest.mark.xdist_group("postgres")


def register(name, **fields):
    return {"type": "register_agent", "agent": name, "resources": "cpus:1", **fields}


def agree(daemons):
    eventually(lambda: len({each.get("/v1/state")["digest"] for each in daemons}) == 1)
    return daemons[0].get("/v1/state")


def test_racing_clients_get_exactly_the_capacity(store, start_daemon):
    daemons = [start_daemon(), start_daemon()]
    race = Race(daemons)
    race.run()
    race.check(store)
    assert len(agree(daemons)["agents"][0]["allocations"]) == CAPACITY


def test_racing_clients_get_exactly_the_capacity_when_the_leader_is_killed(store, start_daemon):
    first, second = start_daemon(), start_daemon()
    race = Race([first, second])
    race.run(lambda: first.stop(signal.SIGKILL))
    race.check(store)
    assert second.logged("leading")[0]["position"] < CAPACITY


def test_racing_clients_get_exactly_the_capacity_when_the_leader_is_frozen(store, start_daemon):
    first, second = start_daemon(), start_daemon()
    race = Race([first, second])
    # It wakes once its successor has granted some, with a stale state and its sockets full of requests.
    race.run(lambda: first.process.send_signal(signal.SIGSTOP), lambda: first.process.send_signal(signal.SIGCONT))
    race.check(store)
    assert second.logged("leading")[0]["position"] < CAPACITY
    eventually(lambda: first.logged("following"))
    assert len(agree([first, second])["agents"][0]["allocations"]) == CAPACITY


@pytest.mark.parametrize("crash", [False, True], ids=["shutdown", "crash"])
def test_nothing_is_lost_or_doubled_when_postgres_restarts_under_load(own_server, start_daemon, crash):
    store = own_server.new_database()
    daemons = [start_daemon(store=store), start_daemon(store=store)]
    race = Race(daemons)

    def restart():
        own_server.stop(crash=crash)
        own_server.start()

    race.run(restart)
    race.check(store)
    assert daemons[0].logged("lead_lost")
    assert len(agree(daemons)["agents"][0]["allocations"]) == CAPACITY


def test_nothing_is_lost_or_doubled_when_the_synchronous_standby_is_promoted(own_server, start_daemon):
    store = own_server.new_database()
    with own_server.synchronous_standby() as standby:
        store = with_standby(store, own_server, standby)
        daemons = [start_daemon(store=store), start_daemon(store=store)]
        race = Race(daemons)

        def fail_over():
            own_server.stop(crash=True)
            standby.promote()

        race.run(fail_over)
        race.check(store)
        assert len(agree(daemons)["agents"][0]["allocations"]) == CAPACITY


@pytest.mark.parametrize("interrupt", ["pg_cancel_backend", "pg_terminate_backend"])
def test_a_commit_that_the_standby_lacks_is_never_acknowledged(own_server, start_daemon, interrupt):
    store = own_server.new_database()
    with own_server.synchronous_standby() as standby, ThreadPoolExecutor() as pool:
        daemon = start_daemon(store=store)
        standby.stop()
        request = register("a1", request_id="once")
        sent = pool.submit(daemon.post, request, status=503)
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND application_name = 'resledger'"
        eventually(lambda: own_server.admin(f"SELECT {interrupt}(pid) {waiting}"))
        assert sent.result()["code"] == "unavailable"

        # The primary now shows the entry, and the daemon reads it, but may not vouch for it.
        eventually(lambda: daemon.get("/healthz")["position"] == 1)
        daemon.post(request, status=503)
        standby.start()
        assert eventually(lambda: daemon.post(request, status=None).get("position")) == 1


def test_a_daemon_stops_when_the_database_has_lost_entries_that_it_read(store, start_daemon):
    daemon = start_daemon()
    daemon.post(register("a1"))
    sql(store, "DELETE FROM resledger.entries WHERE originator_version = 1")
    end_the_leaders_session(store)
    assert daemon.process.wait(PATIENCE_S) == 3
    assert "no longer holds entry 1" in daemon.output.read_text()


def test_reads_go_on_while_the_database_is_down(own_server, start_daemon):
    daemon = start_daemon(store=own_server.new_database())
    daemon.post(register("a1"))
    own_server.stop()
    eventually(lambda: daemon.request("GET", "/readyz").status == 503)
    assert daemon.get("/v1/agents/a1")["position"] == daemon.get("/healthz")["position"] == 1
    assert b"resledger_store_reachable 0.0" in daemon.request("GET", "/metrics").data
    refused = daemon.request("POST", "/v1/requests", json=register("a2"))
    assert (refused.status, refused.headers["retry-after"]) == (503, "1")
    assert PASSWORD not in refused.data.decode() + daemon.output.read_text()

    own_server.start()
    assert leader_among([daemon]).post(register("a2"))["position"] == 2
    daemon.get("/readyz")


def test_a_database_that_stops_answering_does_not_hang_the_daemon(store, start_daemon):
    daemon = start_daemon()
    [(backend,)] = sql(store, "SELECT backend FROM resledger.leader")
    os.kill(backend, signal.SIGSTOP)
    try:
        with Client(daemon.url, retry_s=0) as client, pytest.raises(LedgerError, match="has not answered"):
            client.submit(RegisterAgent(agent="a1", resources="cpus:1", request_id="once"))
        daemon.get("/v1/state")
    finally:
        os.kill(backend, signal.SIGCONT)
    with Client(daemon.url, retry_s=PATIENCE_S) as client:
        assert client.submit(RegisterAgent(agent="a1", resources="cpus:1", request_id="once")).position == 1
