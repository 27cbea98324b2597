"""What fuzzing has found, and that each target still reaches the code that it is for."""

from contextlib import closing

import msgpack
import pytest

from ledger.api.queries import GetRoles
from ledger.api.replies import LedgerError
from ledger.store import log
from tests.faults.fuzzing.targets import TARGETS
from tests.support.ledgers import InProcess
from tests.support.resources import reserved, scalar, volume


@pytest.mark.parametrize("name", TARGETS)
def test_a_fuzz_target_accepts_some_of_its_seeds_and_refuses_noise(name):
    target = TARGETS[name]
    assert any([target.check(seed) for seed in target.seeds()])  # noqa: C419
    assert not target.check(b"\xff{\0(\n")


def test_a_volume_allocated_by_its_id_alone_can_be_replayed(ledger):
    disk = reserved(scalar("disk", 10), "db")
    ledger.do("register_agent", agent="a1", resources="disk:10")
    ledger.do("reserve", agent="a1", resources=[disk])
    ledger.do("create_volumes", agent="a1", volumes=[volume(disk, "v1")])
    ledger.do(
        "allocate", allocation="t1", agent="a1", role="db", resources=[disk | {"disk": {"persistence": {"id": "v1"}}}]
    )
    ledger.restart()
    assert ledger.agent("a1")["volumes"][0]["used_by"] == ["t1"]


def stored_registration(resources, attributes):
    info = {"hostname": "h", "resources": msgpack.packb(resources), "attributes": msgpack.packb(attributes)}
    time = msgpack.Timestamp(0)
    entry = [1, time, time, [{"type": "agent_registered", "agent": "a1", "info": info}]]
    return bytes(log.HASH_BYTES) + msgpack.packb(entry)


@pytest.mark.parametrize(
    ("resources", "attributes"),
    [
        ([["ports", [["x", 1]], {"type": "RANGES"}]], []),
        ([["nics", [1, "x"], {"type": "SET"}]], []),
        ([["cpus", 1, msgpack.Timestamp(0)]], []),
        ([], [["rack", msgpack.Timestamp(0)]]),
    ],
)
def test_a_stored_value_of_the_wrong_type_stops_replay_with_a_message(resources, attributes):
    assert log.decode(1, stored_registration([["cpus", 1]], [["rack", "r1"]])).events[0].agent == "a1"
    with pytest.raises(LedgerError, match="Entry 1"):
        log.decode(1, stored_registration(resources, attributes))


def test_a_quota_past_64_bits_of_thousandths_survives_a_snapshot(store):
    with closing(InProcess(store, snapshot_min_bytes=1)) as ledger:
        ledger.do("set_quota", role="db", limits={"mem": 2**63 - 1})
        ledger.restart()
        assert ledger.writer.journal.snapshot_position == 1
        assert ledger.ask(GetRoles())["quotas"][0]["limits"] == {"mem": 2**63 - 1}
