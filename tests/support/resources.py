"""Short ways to write Mesos's JSON in tests."""

import json
from decimal import Decimal

from tests.support.processes import DATA


def nine_disks():
    """The layout of MESOS-8410: a root disk and eight MOUNT disks."""
    return json.loads((DATA / "nine-disks.json").read_text())


def scalar(name, value, **more):
    return {"name": name, "type": "SCALAR", "scalar": {"value": value}, **more}


def mount(root, size):
    return scalar("disk", size, disk={"source": {"type": "MOUNT", "mount": {"root": root}}})


def reserved(resource, role, **level):
    """With one more dynamic reservation on top."""
    stack = [*resource.get("reservations", []), {"type": "DYNAMIC", "role": role, **level}]
    return {**resource, "reservations": stack}


def volume(disk, name, path="data", *, principal=None, shared=False):
    persistence = {"id": name, **({"principal": principal} if principal else {})}
    details = {**disk.get("disk", {}), "persistence": persistence, "volume": {"container_path": path, "mode": "RW"}}
    return {**disk, "disk": details, **({"shared": {}} if shared else {})}


def amount(resources, name):
    """The sum of a scalar in a reply's list."""
    return sum(Decimal(each["scalar"]["value"]) for each in resources if each["name"] == name)


def multiset(resources):
    """For comparing lists in which order means nothing."""
    return sorted(json.dumps(each, sort_keys=True, default=lambda number: float(number)) for each in resources)
