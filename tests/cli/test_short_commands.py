"""The short commands spell out exact requests, and guess at nothing."""

import json

import pytest

from tests.support.resources import amount, mount, reserved, scalar, volume


@pytest.fixture(autouse=True)
def an_agent(run):
    resources = json.dumps([scalar("cpus", 8), scalar("mem", 16384), scalar("disk", 102400), mount("/m/a", 2048)])
    run(f"agent register a1 --resources '{resources}' --attributes 'os:22.10'")


def test_a_volume_lives_its_whole_life_by_its_id(run, agent):
    empty = agent()["total"]
    run("reserve a1 --role db 'disk:20480' --principal ana --label app=pg")
    run("volume create a1 v1 --size 10GiB --path pgdata --principal ana")
    disk = reserved(scalar("disk", 10240), "db", principal="ana", labels={"labels": [{"key": "app", "value": "pg"}]})
    assert agent()["volumes"][0]["resource"] == volume(disk, "v1", "pgdata", principal="ana")

    run("volume grow a1 v1 --by 1G")
    run("volume shrink a1 v1 --by 24")
    assert agent()["volumes"][0]["size"] == 11240
    assert "'pgdata', not 'other'" in run("volume destroy a1 v1 --path other", 1).out
    run("volume destroy a1 v1")
    run("unreserve a1 --role db --all")
    assert agent()["total"] == empty


def test_a_mount_is_named_by_its_root_and_taken_whole(run, agent):
    assert "Did you mean /m/a?" in run("reserve a1 --role db --disk /m/b", 1).err
    run("reserve a1 --role db --disk /m/a")
    run("volume create a1 v1")
    assert agent()["checkpointed"] == [volume(reserved(mount("/m/a", 2048), "db"), "v1")]


def test_a_reservation_is_refined_used_and_given_back(run, agent):
    run("reserve a1 --role db 'cpus:4;disk:100'")
    run("reserve a1 --role db/eu --from db cpus:1")
    run("volume create a1 v1 --size 100")
    run("allocate t1 a1 cpus:1 --role db/eu --reserved --volume v1 --label team=eu")
    [held] = agent()["allocations"]
    assert held["resources"][0] == reserved(reserved(scalar("cpus", 1), "db"), "db/eu")
    assert (held["labels"], agent()["volumes"][0]["used_by"]) == ({"team": "eu"}, ["t1"])
    run("unreserve a1 --role db/eu cpus:1", 1)
    run("release t1")
    run("unreserve a1 --role db/eu cpus:1")
    assert reserved(scalar("cpus", 4), "db") in agent()["total"]


def test_two_reservations_that_could_be_meant_are_listed(run, agent):
    run("reserve a1 --role db cpus:1 --label app=x")
    run("reserve a1 --role db cpus:2 --label app=y")
    error = run("unreserve a1 --role db cpus:1", 2).err
    assert "app=x" in error and "app=y" in error
    run("unreserve a1 --role db cpus:1 --label app=x")
    assert amount(agent()["checkpointed"], "cpus") == 2


def test_a_retried_short_command_gets_its_first_answer_though_the_volume_is_gone(run):
    run("reserve a1 --role db disk:100")
    run("volume create a1 v1 --size 100")
    first = run("volume destroy a1 v1 --request-id r1 --json").json
    assert run("volume destroy a1 v1 --request-id r1 --json").json == first == {"ok": True, "position": 4}
    assert run("volume destroy a1 v1 --json", 1).json["code"] == "unknown_volume"


def test_frameworks_quotas_and_limits_are_set_shown_and_lifted(run):
    run("framework register f1 --role db")
    run("quota set db 'mem:2048;cpus:0'")
    run("attach-limit set ebs 1 --source platform")
    run("allocate t1 a1 mem:1024 --framework f1")
    run("volume attach a1 x --driver ebs")
    assert "attach_limit_reached" in run("volume attach a1 y --driver ebs", 1).out
    rows = [line.split() for line in run("roles").out.splitlines()]
    assert ["db", "mem", "1", "GiB", "2", "GiB"] in rows and ["ebs", "platform", "1"] in rows
    for line in ("volume detach a1 x --driver ebs", "quota lift db", "framework remove f1"):
        run(line)
    run("attach-limit lift ebs --source platform")
    assert "No frameworks, quotas" in run("roles").out


def test_the_shared_options_reach_the_request(run):
    assert "Nothing was recorded" in run("allocate t1 a1 cpus:1 --dry-run").out
    run("allocate t1 a1 cpus:1 --reason 'load test' --principal ana --if-position 1")
    assert "agent_changed" in run("agent remove a1 --force --if-position 1", 1).out
    entry = run("log --json").json["entries"][1]
    assert (entry["principal"], entry["reason"]) == ("ana", "load test")


def test_tables_use_human_units_and_keep_an_attributes_spelling(run):
    run("allocate t1 a1 'cpus:0.5;mem:1536'")
    assert "1.5 GiB / 16 GiB" in run("state").out
    assert "os:22.10" in run("state a1").out


@pytest.mark.parametrize("line", ["state A1", "allocate t1 al cpus:1", "check a11 --resources=", "volume destroy 1a v"])
def test_a_mistyped_agent_suggests_the_nearest(run, line):
    result = run(line, 1)
    assert "Did you mean 'a1'?" in result.out + result.err


def test_text_from_a_ledger_never_reaches_the_terminal_as_an_escape_or_as_markup(run):
    hostile = "[red]x[/red]\x1b[2J\x9b\u202e"
    run(f"agent register '{hostile}' --resources cpus:1 --hostname '{hostile}' --reason '{hostile}'")
    run(f"allocate '{hostile}' '{hostile}' cpus:1")
    for line, status in (("state", 0), (f"state '{hostile}'", 0), ("log", 0), (f"agent remove '{hostile}'", 1)):
        out = run(line, status).out
        assert r"[red]x[/red]\x1b[2J\x9b\u202e" in out
        assert all(character.isprintable() for character in out.replace("\n", ""))


def test_a_mistyped_agent_is_never_an_all_clear_and_a_removed_one_is_no_typo(run):
    assert "Did you mean 'a1'?" in run("findings --agent al", 1).err
    assert "Did you mean 'a1'?" in run("log --agent al").out
    run("agent remove a1")
    assert "removed at position 2" in run("state a1", 1).err
    assert "No open findings" in run("findings --agent a1").out


def test_the_log_finds_an_allocation_by_its_name_and_refuses_a_backwards_period(run):
    run("allocate 7a4afff3 a1 cpus:1 --label name=broker")
    run("release 7a4afff3")
    assert run("log --allocation broker").out.count("(broker)") == 2
    assert "ends before it begins" in run("log --from now --to 1", 2).err


def test_a_syntax_error_in_a_json_flag_shows_where_it_is(run):
    assert '"cpus" "' in run("""agent register a2 --resources '[{"name": "cpus" "type": "SCALAR"}]'""", 2).err
