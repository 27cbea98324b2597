"""Replies, streams and flags that real clusters gave, against totals that were worked out without this code."""

import json
from decimal import Decimal

import pytest

from ledger.sources.mesos.importing import read_document
from tests.support.mesos import record

NAMES = ("cpus", "mem", "disk", "ports")
HELLO = "subscribe-1.5-reservations-volumes.jsonl"
# Far above any amount in a flag, so that what was detected shows.
HOST = ("--host-cpus=777", "--host-mem=778801", "--host-disk=782897")
AUTO_CPUS, AUTO = 777, 777_777


def totals(agents, field="total", role=None):
    sums = dict.fromkeys(NAMES, 0)
    for each in (each for agent in agents for each in agent[field]):
        if each["name"] in sums and role in (None, each.get("reservations", [{"role": "*"}])[-1]["role"]):
            ranges = each.get("ranges", {}).get("range", [])
            sums[each["name"]] += each.get("scalar", {}).get("value", 0) + sum(
                r["end"] - r["begin"] + 1 for r in ranges
            )
    return tuple(sums.values())


def imported(ledger, data):
    assert ledger.observe(read_document(data))["ok"]
    return ledger.state()["agents"]


@pytest.mark.parametrize(
    ("name", "count", "expected", "reservations"),
    [
        (HELLO, 2, (8, 13898, 105854, 61938), {"hello-world-role": (Decimal("0.8"), 1372, 893, 0)}),
        ("subscribe-1.5-task-churn.jsonl", 2, (8, 13898, 94340, 61938), {}),
        ("subscribe-1.9-master-failover.jsonl", 1, (4, 6949, 31119, 30969), {}),
        ("master-state-1.5-dcos.json", 2, (8, 30052, 277176, 62967), {"slave_public": (4, 15026, 138588, 31998)}),
        ("master-state-1.9-inactive.json", 5, (10, 33295, 379265, 156903), {"slave_public": (4, 13318, 151706, 63996)}),
        (
            "state-summary-0.27-cassandra.json",
            6,
            (24, 84114, 195246, 186843),
            {"cassandra_role": (3, 14592, 27648, 21), "slave_public": (4, 14019, 32541, 31998)},
        ),
        ("master-state-0.28.json", 1, (1, 1001, 192199, 1000), {}),
        ("master-state-0.19.json", 4, (32, 123892, 6617191, 4004), {}),
        ("agent-state-0.27.json", 1, (4, 14019, 32541, 30969), {}),
    ],
)
def test_each_capture_imports_with_its_totals(ledger, public_data, name, count, expected, reservations):
    agents = imported(ledger, (public_data / "mesos" / name).read_bytes())
    assert (len(agents), totals(agents)) == (count, expected)
    assert {role: totals(agents, role=role) for role in reservations} == reservations
    assert not [each for each in ledger.findings() if each["code"] in ("overcommitted", "missing_agent")]


def test_a_get_state_gives_reservations_volumes_tasks_and_executors(ledger, public_data):
    agents = imported(ledger, (public_data / "mesos" / HELLO).read_bytes().splitlines()[0])
    assert sum(len(agent["checkpointed"]) for agent in agents) == 20
    assert [[each["size"] for each in agent["volumes"]] for agent in agents] == [[25] * 3, [25] * 2]
    assert totals(agents, "allocated") == (Decimal("1.3"), 2396, 893, 1)
    kinds = sorted(held["labels"]["kind"] for agent in agents for held in agent["allocations"])
    assert (kinds, ledger.findings()) == (["executor"] * 3 + ["task"] * 4, [])


def test_get_agents_alone_gives_one_allocation_with_no_owner(ledger, public_data):
    first = json.loads((public_data / "mesos" / HELLO).read_bytes().splitlines()[0])
    listing = {"type": "GET_AGENTS", "get_agents": first["subscribed"]["get_state"]["get_agents"]}
    agents = imported(ledger, json.dumps(listing).encode())
    assert [[held["framework"] for held in agent["allocations"]] for agent in agents] == [[None], [None]]
    assert (totals(agents, "allocated"), ledger.findings()) == ((Decimal("1.3"), 2396, 893, 1), [])


def test_a_removed_framework_leaves_its_reservations_as_orphans(ledger, public_data):
    events = map(json.loads, (public_data / "mesos" / HELLO).read_bytes().splitlines())
    imported(ledger, b"".join(map(record, events)))
    findings = ledger.findings()
    assert sorted(each["code"] for each in findings) == ["idle_reservation"] * 20 + ["role_not_subscribed"] * 20
    assert all(
        each["evidence"]["orphaned"] and each["evidence"]["last_user"] for each in findings if "idle" in each["code"]
    )


def test_other_replies_are_refused_with_what_to_give(run, public_data, store):
    path = public_data / "mesos" / "master-metrics-snapshot.json"
    assert "it lists no agents: give a master's GET_STATE" in run("import", "mesos", path, status=2).err
    assert not store.exists()


@pytest.mark.parametrize(
    ("index", "expected", "reservations"),
    [
        (0, (4, 1024, 20000, 1001), {"aurora-role": (Decimal("0.5"), 1024, 0, 0)}),
        (1, (4, 2048, 20000, 1001), {"peloton": (Decimal("0.5"), 1024, 0, 1001)}),
        (2, (1, 1024, 1024, 1001), {}),
        (3, (2, 1536, AUTO, 1001), {"OPS": (1, 512, 0, 0)}),
        (4, (AUTO_CPUS, AUTO, AUTO, 1000), {}),
        (5, (AUTO_CPUS, AUTO, AUTO, 2002), {}),
        (6, (500, 67108864, AUTO, 1001), {}),
        (7, (AUTO_CPUS, AUTO, AUTO, 30969), {}),
        (8, (AUTO_CPUS, AUTO, AUTO, 31998), {"slave_public": (AUTO_CPUS, AUTO, AUTO, 31998)}),
    ],
)
def test_each_flag_value_reads_as_listed(run, public_data, index, expected, reservations):
    given = json.loads((public_data / "mesos" / "resources-flags.json").read_text())[index]
    flags = [f"--{name}={given[name]}" for name in ("resources", "default_role", "attributes") if name in given]
    run("agent", "register", "a1", *flags, *HOST, "--as-mesos")
    agents = run("state", "--json").json["agents"]
    assert totals(agents) == expected
    assert {role: totals(agents, role=role) for role in reservations} == reservations


def test_the_flag_with_an_empty_disk_type_is_refused_with_the_cause(run, public_data):
    flag = json.loads((public_data / "mesos" / "resources-flags.json").read_text())[9]["resources"]
    assert "'' - at `$[1].disk.source.type`" in run("agent", "register", "a1", f"--resources={flag}", status=2).err
    mended = flag.replace('"type": ""', '"type": "MOUNT"')
    run("agent", "register", "a1", f"--resources={mended}", *HOST)
    assert totals(run("state", "--json").json["agents"]) == (AUTO_CPUS, AUTO, 47614, 31998)


def test_the_dcos_environment_file_reads_as_listed(run, public_data):
    run(
        "agent", "register", "a1", "--env-file", public_data / "mesos" / "dcos-mesos-resources.env", *HOST, "--as-mesos"
    )
    assert totals(run("state", "--json").json["agents"]) == (AUTO_CPUS, AUTO, 12080, 30969)


def test_the_aurora_flags_directory_reads_as_listed(run, check, public_data, write, tmp_path):
    for name, text in json.loads((public_data / "mesos" / "etc-mesos-slave-aurora.json").read_text()).items():
        write(f"etc/{name}", text)
    flags = ("a1", "--flags-dir", tmp_path / "etc", "--as-mesos")
    run("agent", "register", *flags)
    agents = run("state", "--json").json["agents"]
    assert (totals(agents), agents[0]["hostname"]) == ((4, 1024, 20000, 1001), "192.168.33.7")
    assert check(*flags)["verdict"] == "same_id"
