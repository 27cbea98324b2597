"""What holds for every request: transactions, dry runs, retries, conditions, times and recorded refusals."""

import pytest

from ledger.api.limits import MAX_TRANSACTION_REQUESTS
from ledger.rules.commands import parse
from ledger.writer.memory import MAX_REPEATS_RECORDED, RequestIds
from projections.model import exact_json
from tests.support.ledgers import InProcess


def allocate(name, cpus=1, **more):
    return {"type": "allocate", "allocation": name, "agent": "a1", "resources": f"cpus:{cpus}", **more}


def test_a_transaction_is_one_entry_whose_requests_see_each_other(ledger):
    reply = ledger.do(requests=[allocate("t1", 8), {"type": "release", "allocation": "t1"}, allocate("t2", 8)])
    assert reply == {"ok": True, "position": 2}
    assert [event["type"] for event in ledger.entries()[-1]["events"]] == ["allocated", "released", "allocated"]


def test_a_refused_transaction_changes_nothing_and_says_where_it_failed(ledger):
    before = ledger.state()
    quota = {"type": "set_quota", "role": "*", "limits": {"cpus": 5}}
    reply = ledger.refused("quota_exceeded", requests=[quota, allocate("t1", 5), allocate("t2")])
    assert reply["failed_index"] == 2
    assert ledger.state()["agents"] == before["agents"]
    ledger.do(allocate("t1", 8))


def test_a_transaction_is_bounded(ledger):
    requests = [allocate(f"t{n}", "0.001") for n in range(MAX_TRANSACTION_REQUESTS + 1)]
    ledger.refused("malformed", requests=requests)
    ledger.do(requests=requests[1:])


@pytest.mark.parametrize(
    ("request_", "names"),
    [
        (allocate("t1", rol="db"), "`rol`"),
        ({"type": "allocate", "agent": "a1", "resources": ""}, "`allocation`"),
        ({"type": "alocate"}, "$.type"),
        (allocate("t1", "1GB"), "resources: 'cpus:1GB'"),
        (allocate("t1", role="a b"), "role 'a b'"),
        (allocate("t" * 1025), "$.allocation"),
        (allocate("t1", time="yesterday"), "$.time"),
        ({"type": "set_quota", "role": "db", "limits": {"cpus": -1}}, "limits: 'cpus'"),
        ({"requests": []}, "$.requests"),
        ({"requests": [allocate("t1", 99), allocate("t2", "x")]}, "requests[1]"),
        ({"requests": [allocate("t1", dry_run=True)]}, "belong on the transaction"),
        ({"requests": [allocate("t1", principal="ana")], "principal": "bo"}, "one `principal`"),
        ({"requests": [{"requests": [allocate("t1")]}]}, "$.requests[0]"),
    ],
)
def test_a_malformed_request_names_its_field_and_is_not_recorded(ledger, request_, names):
    assert names in ledger.refused("malformed", request_)["message"]
    assert ledger.state()["position"] == 1


def test_a_dry_run_answers_as_the_real_one_would_and_records_nothing(ledger):
    assert ledger.do(allocate("t1", dry_run=True, request_id="r")) == {"ok": True, "position": 1, "dry_run": True}
    ledger.refused("insufficient_resources", allocate("t1", 9, dry_run=True))
    assert ledger.do(allocate("t1", 2, request_id="r"))["position"] == 2


def test_a_retry_gets_the_first_answer_whatever_has_happened_since(ledger):
    request = {"type": "recover_agent", "agent": "a2", "resources": "cpus:1", "rebooted": True, "new_agent": "a3"}
    ledger.do("register_agent", agent="a2", resources="cpus:2")
    ledger.do(allocate("t1", agent="a2"))
    first = ledger.do({**request, "request_id": "r"})
    ledger.restart()

    assert ledger.do(dict(reversed({**request, "request_id": "r"}.items()))) == first
    assert first["warnings"]
    assert ledger.state()["position"] == first["position"]


def test_a_retry_in_the_same_commit_adds_nothing(ledger):
    command = parse(exact_json.encode(allocate("t1", request_id="r")))
    first, second = ledger.writer.submit([command, command])
    assert (first, ledger.state()["position"]) == (second, 2)


def test_an_id_belongs_to_one_request_of_one_principal_and_a_refusal_does_not_use_it(ledger):
    ledger.refused("insufficient_resources", allocate("t1", 9, request_id="r"))
    ledger.do(allocate("t1", request_id="r"))
    ledger.refused("request_id_reused", allocate("t2", request_id="r"))
    ledger.do(allocate("t2", request_id="r", principal="ana"))
    ledger.restart()
    assert ledger.do(allocate("t1", request_id="r"))["position"] == 3


def test_an_id_is_remembered_for_exactly_its_window(ledger):
    live = RequestIds(ledger.log, 1, window=3)
    ledger.writer.journal.listeners.append(live.note)
    for n in range(8):
        head = ledger.do(allocate(f"t{n}", request_id=f"r{n}"))["position"]
        for ids in (live, RequestIds(ledger.log, head, window=3)):
            assert [m for m in range(8) if ids.find(None, f"r{m}", head)] == list(range(max(0, n - 2), n + 1))


def test_if_position_fails_only_after_a_change_to_that_agent(ledger):
    ledger.do("register_agent", agent="a2", resources="")
    ledger.refused("insufficient_resources", allocate("t1", 9))
    ledger.do(requests=[allocate("t1", if_position=1), allocate("t2", if_position=1)])
    ledger.refused("agent_changed", allocate("t3", if_position=3))
    ledger.refused("agent_changed", "release", allocation="t1", if_position=3)
    ledger.do("release", allocation="t1", if_position=ledger.agent("a1")["changed_at"])


def test_repeats_of_a_refusal_are_bounded_and_counted(ledger):
    for n in range(50):
        ledger.refused("insufficient_resources", allocate("t1", 9, request_id=f"r{n}"))
    assert len(ledger.entries(refused=True)) == MAX_REPEATS_RECORDED

    ledger.clock.advance(minutes=1)
    ledger.send(allocate("t1", 9))
    assert ledger.entries(refused=True)[-1]["events"][0]["repeats"] == 50 - MAX_REPEATS_RECORDED


def test_the_bound_on_repeats_outlives_a_process(ledger):
    for _ in range(MAX_REPEATS_RECORDED + 2):
        ledger.send(allocate("t1", 9))
        ledger.restart()
    assert len(ledger.entries(refused=True)) == MAX_REPEATS_RECORDED


def test_past_history_loads_in_order_and_a_refusal_does_not_end_it(tmp_path):
    ledger = InProcess(tmp_path / "past.db")
    ledger.do("register_agent", agent="a1", resources="cpus:1", time="2020-01-01T02:00:00+02:00")
    ledger.refused("insufficient_resources", allocate("t1", 9, time="2020-01-02T00:00:00Z"))
    for time in ("2020-01-01T23:59:59Z", "2999-01-01T00:00:00Z"):
        ledger.refused("time_out_of_range", allocate("t1", time=time))
    ledger.do(allocate("t1", time="2020-01-03T00:00:00.000001"))

    times = ["2019-12-31", "2020-01-01", "2020-01-03", "2020-01-03T00:00:00.000001"]
    assert [ledger.state(at=time)["position"] for time in times] == [0, 1, 2, 3]
    assert ledger.entries()[0]["recorded_at"] > "2024"
    ledger.close()


def test_time_holds_still_while_the_clock_is_behind(ledger):
    ledger.clock.advance(hours=-1)
    ledger.do(allocate("t1"))
    first, second = ledger.entries()
    assert second["recorded_at"] < second["time"] == first["time"]
    assert ledger.state(at=first["time"])["position"] == 2


def test_a_retry_is_the_same_request_however_its_numbers_are_spelt(ledger):
    quota = {"type": "set_quota", "role": "db", "request_id": "r"}
    assert ledger.do({**quota, "limits": {"cpus": 10}}) == ledger.do({**quota, "limits": {"cpus": 10.0}})
