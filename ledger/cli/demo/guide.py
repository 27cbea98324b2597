"""The week's five incidents, each with the commands and the console's page that uncover it."""

import json
import shlex
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from ledger.cli.demo import agents, nodes, week
from projections.model.times import spell


class Incident(Struct, frozen=True):
    name: str
    story: str
    commands: list[str]
    console: str


def incidents(program: str, url: str, folder: Path, end: datetime) -> list[Incident]:
    """Leaves in `folder` the file that one of the commands reads."""
    flags = folder / "reordered.json"
    flags.write_text(json.dumps(agents.REORDERED_DISKS, indent=2))
    drifting = spell((end - timedelta(hours=week.YUNIKORN_LOST_NODES - 1)).replace(second=0, microsecond=0))

    def incident(name: str, story: str, page: str, *commands: list[str]) -> Incident:
        return Incident(
            name, story, [shlex.join([program, *each, "--url", url]) for each in commands], f"{url}/#/{page}"
        )

    return [
        incident(
            "MESOS-8410",
            "Disks are matched by root, not name: db-01 restarts with nine reordered, but not with one shrunk.",
            "log?agent=db-01&principal=ops",
            ["log", "--agent", "db-01", "--principal", "ops"],
            ["check", "db-01", f"--resources=file://{flags}", f"--attributes={agents.DATABASE_ATTRIBUTES}"],
        ),
        incident(
            "MESOS-6142",
            "Spark tried to reserve for db, a role that it does not hold.",
            "log?refused=true&framework=spark",
            ["log", "--refused", "--framework", "spark"],
        ),
        incident(
            "MESOS-3961",
            "A clean-up named a backup volume by its id, under the wrong path. The volume is still there.",
            "log?volume=orders-backup",
            ["log", "--volume", "orders-backup"],
        ),
        incident(
            "The attach limit",
            f"KUBE_MAX_PD_VOLS was raised above what a machine can attach, and {nodes.CROWDED_NODE} got 19 disks.",
            f"agent?id={nodes.CROWDED_NODE}",
            ["findings"],
            ["log", "--type", "attach_limit_set"],
        ),
        incident(
            "YUNIKORN-584",
            "YuniKorn restarted, and for four hours knew only one of the ten nodes.",
            f"findings?at={drifting}",
            ["findings", "--at", drifting],
        ),
    ]
