"""The daemon as a process, following a stand-in master."""

import json
import ssl
import time
from datetime import UTC, datetime

import pytest
import trustme

from ledger.cli.sources.mesos import read_credentials
from ledger.sources.mesos.master import MasterError, Masters, _redirected, api_url
from projections.model.errors import Malformed
from tests.support import mesos
from tests.support.mesos import agent, event, framework, state, task, task_updated
from tests.support.processes import eventually
from tests.support.resources import reserved, scalar, volume

DISK = reserved(scalar("disk", 100), "db")
V1 = volume(DISK, "v1")
QUICK, SLOW = "--mesos-poll-interval=0.1", "--mesos-poll-interval=60"


def watched(daemon):
    """The agents by id, once a listing is in."""
    reply = daemon.get("/v1/state")
    return {} if reply["gaps"] else {each["id"]: each for each in reply["agents"]}


def entries(daemon, kind):
    listed = daemon.get("/v1/events")["entries"]
    return [entry for entry in listed if kind in [each["type"] for each in entry["events"]]]


def polls_pass(master, count=3):
    before = master.calls.count("GET_STATE")
    eventually(lambda: master.calls.count("GET_STATE") >= before + count)


def first_polls_pass(master):
    """One at the start, and one that SUBSCRIBED prompts."""
    eventually(lambda: master.calls.count("GET_STATE") >= 2)


def test_a_change_between_polls_is_inferred_within_a_window_and_quiet_writes_nothing(start_master, start_daemon):
    master = start_master(state(agent("S1")))
    daemon = start_daemon("--mesos", master.url, QUICK)
    eventually(lambda: watched(daemon))
    position = daemon.get("/v1/state")["position"]
    polls_pass(master)
    assert daemon.get(f"/v1/events?after={position}")["entries"] == entries(daemon, "source_marked")[1:]
    assert daemon.post({"type": "remove_agent", "agent": "S1"}, 409)["code"] == "agent_followed"

    unchanged_at = datetime.now(UTC)
    master.state = state(agent("S1", V1), frameworks=[framework("F1", "db")])
    changed_by = datetime.now(UTC)
    [entry] = eventually(lambda: entries(daemon, "volumes_created"))
    assert [each["type"] for each in entry["events"]] == ["reserved", "volumes_created", "finding_opened"]
    assert entry["origin"]["inferred"]
    assert datetime.fromisoformat(entry["origin"]["after"]) <= changed_by
    assert unchanged_at <= datetime.fromisoformat(entry["time"])


def test_the_stream_gives_a_task_that_no_poll_sees_and_prompts_a_poll(start_master, start_daemon):
    master = start_master(state(agent("S1")))
    daemon = start_daemon("--mesos", master.url, SLOW)
    first_polls_pass(master)
    master.state = state(agent("S1", V1), agent("S2"))
    master.emit(event("TASK_ADDED", task=task("t1", "S1", V1)), task_updated("t1", "TASK_FINISHED"))
    eventually(lambda: "S2" in watched(daemon) and entries(daemon, "released"), timeout_s=50)
    assert [len(entries(daemon, kind)) for kind in ("volumes_created", "allocated", "released")] == [1, 1, 1]
    opened = [each.get("code") for entry in entries(daemon, "finding_opened") for each in entry["events"]]
    assert "overcommitted" not in opened


def test_a_failover_is_a_gap_and_loses_no_agent_task_or_volume(start_master, start_daemon, write):
    running = {"frameworks": [framework("F1", "db")], "tasks": [task("t1", "S1", V1)]}
    first, second = start_master(state(agent("S1", V1), **running)), start_master()
    first.credentials = second.credentials = "ops:hunter2"
    second.leader = first
    secret = write("secret", {"credentials": [{"principal": "ops", "secret": "hunter2"}]})
    daemon = start_daemon("--mesos", f"{second.url},{first.url}", "--mesos-credentials", secret, QUICK)
    before = eventually(lambda: watched(daemon))["S1"]
    eventually(lambda: first.subscribers)

    second.leader, second.status = None, 503
    first.close()
    assert "has no leader" in eventually(lambda: daemon.get("/v1/state")["gaps"])[0]["reason"]
    second.state, second.status = state(recovered=[mesos.agent_info("S1")]), None
    assert eventually(lambda: watched(daemon))["S1"]["status"] == "unreachable"
    second.state = state(agent("S1", V1), **running)
    eventually(lambda: watched(daemon)["S1"]["status"] == "active" and second.subscribers)

    assert {**watched(daemon)["S1"], "changed_at": 0} == {**before, "changed_at": 0}
    assert not any(entries(daemon, kind) for kind in ("released", "framework_removed", "finding_opened"))
    assert "hunter2" not in daemon.output.read_text() + json.dumps(daemon.get("/v1/events"), default=str)


def test_missed_heartbeats_end_a_stream_and_it_subscribes_again(start_master, start_daemon):
    master = start_master(state(agent("S1")), heartbeat_s=0.05)
    daemon = start_daemon("--mesos", master.url, SLOW)
    eventually(lambda: len(master.subscribers) >= 2)
    assert daemon.logged("mesos_heartbeats_missed")
    assert watched(daemon)
    assert daemon.stop() == 0


def test_a_reply_that_is_no_listing_is_a_gap_and_not_an_empty_cluster(start_master, start_daemon):
    master = start_master(state(agent("S1")))
    daemon = start_daemon("--mesos", master.url, QUICK)
    eventually(lambda: watched(daemon))
    master.state = {}
    assert "does not answer GET_STATE" in eventually(lambda: daemon.get("/v1/state")["gaps"])[0]["reason"]
    assert daemon.get("/v1/agents/S1")["agents"][0]["status"] == "active"


def test_another_cluster_is_refused(start_master, start_daemon, cli):
    master = start_master(state(agent("S1")))
    master.cluster = "east"
    daemon = start_daemon("--mesos", master.url)
    eventually(lambda: watched(daemon))
    daemon.stop()
    master.cluster, master.state = "west", state(agent("W1"))
    assert "'east', but this is 'west'" in cli("serve", "--listen=127.0.0.1:0", "--mesos", master.url, status=1).err
    assert [each["id"] for each in cli("state", "--json").json["agents"]] == ["S1"]


def test_an_import_goes_through_a_daemon_that_holds_the_store(daemon, cli, write):
    listing = mesos.get_state(
        agent("S1", V1), frameworks=[], completed=[task("t0", "S1", V1, state="TASK_FAILED", at=9)]
    )
    events = [
        event("SUBSCRIBED", get_state=listing["get_state"]),
        event("TASK_ADDED", task=task("t1", "S1", scalar("cpus", 1))),
    ]
    cli("import", "mesos", write("stream", b"".join(map(mesos.record, events))))
    assert [each["id"] for each in watched(daemon)["S1"]["allocations"]] == ["F1/t1"]
    assert (
        daemon.get("/v1/findings?code=idle_reservation")["findings"][0]["evidence"]["last_user"]["allocation"]
        == "F1/t0"
    )


def test_wrong_credentials_and_redirect_loops_are_named(start_master):
    one, other = start_master(), start_master()
    one.credentials = "ops:sécret"
    with pytest.raises(MasterError, match="wants credentials"):
        Masters([api_url(one.url)], "ops:wrong").fetch("GET_STATE")
    assert b"get_agents" in Masters([api_url(one.url)], "ops:sécret").fetch("GET_STATE")
    one.leader, other.leader = other, one
    with pytest.raises(MasterError, match="redirect to each other"):
        Masters([api_url(one.url)], "ops:sécret").fetch("GET_STATE")


def test_a_redirect_keeps_tls():
    assert _redirected("https://m1:5050/api/v1", "//m2:5050/api/v1") == "https://m2:5050/api/v1"
    with pytest.raises(MasterError, match="without TLS"):
        _redirected("https://m1:5050/api/v1", "http://m2:5050/api/v1")


@pytest.mark.parametrize("given", ["m1", " m1:5050/ ", "http://m1:5050/api/v1"])
def test_a_masters_address_has_several_spellings(given):
    assert api_url(given) == "http://m1:5050/api/v1"


@pytest.mark.parametrize(
    ("given", "cause"), [("zk://z/mesos", "ZooKeeper"), ("http://a:b@m1", "password"), ("", "like")]
)
def test_an_unusable_address_is_refused_with_the_cause(given, cause):
    with pytest.raises(Malformed, match=cause):
        api_url(given)


@pytest.mark.parametrize("saved", ['\ufeff{"principal": "ops", "secret": "a:b"}', "ops a:b\r\n\r\n", " ops:a:b\n"])
def test_credentials_have_several_spellings(write, saved):
    assert read_credentials(write("secret", saved)) == "ops:a:b"


@pytest.mark.parametrize("saved", ['{"secret": "hunter2"', "hunter2", "a hunter2\nb hunter2"])
def test_a_bad_credentials_file_is_not_quoted(write, saved):
    with pytest.raises(Malformed, match="must hold one credential") as caught:
        read_credentials(write("secret", saved))
    assert "hunter2" not in str(caught.value)


def test_plain_tasks_do_not_prompt_polls(start_master, start_daemon):
    master = start_master(state(agent("S1")))
    daemon = start_daemon("--mesos", master.url, SLOW)
    first_polls_pass(master)
    # The follower rests after a poll, and the tasks could all be over before it would heed a prompt.
    time.sleep(1)
    for count in range(1, 6):
        master.emit(event("TASK_ADDED", task=task("t", "S1", scalar("cpus", 1))), task_updated("t", "TASK_FAILED"))
        eventually(lambda count=count: len(entries(daemon, "released")) == count)
    assert master.calls.count("GET_STATE") == 2


def test_an_absent_agent_was_last_seen_at_the_poll_before(start_master, start_daemon):
    master = start_master(state(agent("S1", V1)))
    daemon = start_daemon("--mesos", master.url, QUICK)
    eventually(lambda: watched(daemon))
    earlier = datetime.now(UTC)
    polls_pass(master)
    master.state = state()
    left_at = datetime.now(UTC)
    [entry] = eventually(lambda: entries(daemon, "agent_status_changed"))
    assert earlier < datetime.fromisoformat(entry["origin"]["after"]) < left_at
    assert [each["id"] for each in watched(daemon)["S1"]["volumes"]] == ["v1"]


def test_an_https_master_is_trusted_only_with_its_certificate(start_master, start_daemon, tmp_path):
    authority, certificate, tls = trustme.CA(), tmp_path / "ca.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(certificate)
    master = start_master(state(agent("S1")), tls=tls)
    with pytest.raises(MasterError, match="failed the TLS handshake"):
        Masters([api_url(master.url)]).fetch("GET_STATE")
    daemon = start_daemon("--mesos", master.url, "--mesos-ca-file", certificate)
    eventually(lambda: master.subscribers)
    master.emit(event("TASK_ADDED", task=task("t1", "S1", scalar("cpus", 1))))
    assert eventually(lambda: entries(daemon, "allocated"))
    assert daemon.stop() == 0
