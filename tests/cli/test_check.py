"""`check`: flags as the Mesos agent spells them."""

import json

import pytest

from tests.support.resources import nine_disks

TEXT = "cpus:4;mem:1024;ports:[31000-32000]"


def verdict(run, flags, status):
    return run(f"check a1 {flags} --json", status).json["verdict"]


def test_only_same_id_exits_with_zero_and_nothing_is_recorded(run):
    run(f"agent register a1 --resources '{TEXT}'")
    more = TEXT.replace("cpus:4", "cpus:8")
    assert verdict(run, f"--resources='{TEXT}'", 0) == "same_id"
    assert verdict(run, f"--resources='{more}'", 1) == "refused"
    assert verdict(run, f"--resources='{more}' --rebooted", 1) == "new_id"
    assert verdict(run, f"--resources='{more}' --reconfiguration_policy=additive", 0) == "same_id"
    assert "'mem:1GB'" in run("check a1 --resources=mem:1GB", 2).err
    assert run("state --json").json["position"] == 1


@pytest.mark.parametrize(
    ("flags", "status", "expected"),
    [
        ("--resources='cpus:4;mem:1024'", 0, "same_id"),
        ("--resources='cpus:4;mem:1024;ports:[]'", 1, "refused"),
        ("--resources=cpus:4", 1, "unknown"),
        ("--resources=cpus:2", 1, "refused"),
        ("--resources=cpus:2 --rebooted", 1, "unknown"),
        ("--resources='cpus:4;mem:0'", 1, "refused"),
    ],
)
def test_omitted_ports_take_the_default_and_omitted_memory_depends_on_the_host(run, flags, status, expected):
    run(f"agent register a1 --resources '{TEXT}'")
    assert verdict(run, flags, status) == expected


@pytest.mark.parametrize("resources", [TEXT.replace(";", ";\n") + ";disk:5", json.dumps(nine_disks(), indent=2)])
def test_flag_files_read_the_same_however_they_were_saved(run, agent, tmp_path, resources):
    def flags(encoding, save):
        for name, text in (("resources", resources), ("attributes", "rack:a\nslot:5")):
            (tmp_path / name).write_bytes(save(text).encode(encoding))
        return f"--resources=file://{tmp_path}/resources --attributes=file://{tmp_path}/attributes"

    def as_on_windows(text):
        return "\r\n" + text.replace("\n", " \r\n\r\n") + "\r\n"

    run(f"agent register a1 {flags('utf-8', str)}")
    run(f"agent register a2 {flags('utf-8-sig', as_on_windows)}")
    assert (agent("a2")["total"], agent("a2")["attributes"]) == (agent()["total"], agent()["attributes"])

    assert run(f"check a1 {flags('utf-8', str)} --json").json["warnings"] == []
    reply = run(f"check a1 {flags('utf-8-sig', as_on_windows)} --json").json
    assert reply["verdict"] == "same_id"
    assert "byte-order mark" in reply["warnings"][0]
    assert "not UTF-8" in run(f"check a1 {flags('utf-16', str)}", 2).err
