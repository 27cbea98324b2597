"""Writes agents' work directories with mesos.interface, which shares no code or schema with the ledger.

Run it through scripts/write-mesos-checkpoints.
"""

import shutil
import struct
import sys
from pathlib import Path

from google.protobuf import text_format
from mesos.interface import mesos_pb2

AGENT = "7f3a-S1"
MOUNT = 'source { type: MOUNT mount { root: "/mnt/a" } }'
PATH = 'source { type: PATH path { root: "/srv/b" } }'
LABELS = 'labels { labels { key: "framework_id" value: "F1" } labels { key: "bare" } }'
DB = f'reservations {{ type: DYNAMIC role: "db" principal: "ops" {LABELS} }}'
OLD_DB = f'role: "db" reservation {{ principal: "ops" {LABELS} }}'


def scalar(name, value, more=""):
    return f'name: "{name}" type: SCALAR scalar {{ value: {value} }} {more}'


def volume(name, source=""):
    details = 'volume { container_path: "data" mode: RW }'
    return f'disk {{ persistence {{ id: "{name}" principal: "ops" }} {details} {source} }}'


CONFIGURED = [
    scalar("cpus", 8),
    scalar("mem", 7168),
    scalar("disk", 97280),
    scalar("disk", 500, f"disk {{ {MOUNT} }}"),
    scalar("disk", 300, f'role: "web" disk {{ {PATH} }}'),
    'name: "ports" type: RANGES ranges { range { begin: 31000 end: 32000 } }',
    'name: "slots" type: SET set { item: "a" item: "b" }',
]
DESCRIPTION = """
    attributes { name: "rack" type: TEXT text { value: "r1" } }
    attributes { name: "level" type: SCALAR scalar { value: 3.1 } }
    attributes { name: "vlans" type: RANGES ranges { range { begin: 10 end: 20 } } }
    domain { fault_domain { region { name: "eu" } zone { name: "eu-1" } } }
"""
PLAIN = [CONFIGURED[index] for index in (0, 1, 2, 5)]
OLD_SPELLING = [scalar("cpus", 6, OLD_DB), scalar("disk", 100, f"{OLD_DB} {volume('v1')}")]
NEW_SPELLING = [
    scalar("cpus", 0.1, DB),
    scalar("cpus", 2, f'{DB} reservations {{ type: DYNAMIC role: "db/hot" }}'),
    scalar("disk", 500, f"{DB} {volume('m1', MOUNT)}"),
    scalar("disk", 50, f'reservations {{ type: STATIC role: "web" }} shared {{}} {volume("p1", PATH)}'),
    f'name: "ports" type: RANGES ranges {{ range {{ begin: 31000 end: 31009 }} }} {DB}',
]


def framed(*messages):
    return b"".join(struct.pack("<I", len(message)) + message for message in messages)


def records(resources):
    return framed(*(text_format.Parse(each, mesos_pb2.Resource()).SerializeToString() for each in resources))


def state(resources):
    """mesos.interface lacks ResourceState. It is an Unreserve's repeated field, numbered 2 in place of 1."""
    fields = b""
    for each in resources:
        message = mesos_pb2.Offer.Operation.Unreserve(resources=[text_format.Parse(each, mesos_pb2.Resource())])
        fields += b"\x12" + message.SerializeToString()[1:]
    # A pending operation, in field 1, which a reader must pass over.
    pending = mesos_pb2.Operation(framework_id={"value": "F1"}).SerializePartialToString()
    return framed(b"\x0a" + bytes([len(pending)]) + pending + fields)


def write(work_dir, configured, description, files):
    meta = work_dir / "meta"
    (meta / "slaves" / AGENT).mkdir(parents=True)
    (meta / "resources").mkdir()
    (meta / "boot_id").write_text("00000000-0000-4000-8000-000000000001")
    (meta / "slaves" / "latest").symlink_to(AGENT)
    listed = " ".join(f"resources {{ {each} }}" for each in configured)
    text = f'hostname: "h1" port: 5051 checkpoint: true id {{ value: "{AGENT}" }} {listed} {description}'
    info = text_format.Parse(text, mesos_pb2.SlaveInfo())
    (meta / "slaves" / AGENT / "slave.info").write_bytes(framed(info.SerializeToString()))
    for name, data in files.items():
        (meta / "resources" / name).write_bytes(data)


def main(folder):
    stale = {"resources.info": records(OLD_SPELLING)}
    for name, *contents in (
        ("old", PLAIN, "", stale),
        ("old-unfinished", PLAIN, "", {**stale, "resources.target": records(OLD_SPELLING[1:])}),
        ("unsound", PLAIN, "", {"resources.info": records([scalar("cpus", 1), *OLD_SPELLING[1:] * 2])}),
        ("new", CONFIGURED, DESCRIPTION, {**stale, "resources_and_operations.state": state(NEW_SPELLING)}),
        (
            "new-unfinished",
            PLAIN,
            "",
            {"resources_and_operations.state": state([]), "resources_and_operations.target": state(NEW_SPELLING[:1])},
        ),
    ):
        shutil.rmtree(folder / name, ignore_errors=True)
        write(folder / name, *contents)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
