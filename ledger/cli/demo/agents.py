"""The demo's Mesos side, as requests: workers with their daily load, and two database hosts with nine disks each."""

from collections.abc import Iterator
from datetime import datetime
from random import Random
from typing import Any

from ledger.cli.demo.workloads import Move, Scheduler, Size, Workload

Json = dict[str, Any]

MOUNT_MIB = 1_830_000
_MOUNTS = "abcdefgh"
_WORKER, _GPU_WORKER = Size(32, 128), Size(32, 256, 8)
_WORKLOADS = (
    Workload("storefront", "web", Size(2, 4), 18, 74, 15, 0.004, "marathon"),
    Workload("search", "web/search", Size(4, 24), 8, 15, 14, 0.002, "marathon"),
    Workload("build", "ci", Size(4, 8), 0, 8, 12, 0.15, "jenkins"),
    Workload("etl", "analytics", Size(6, 32), 5, 8, 2, 0.04, "spark"),
    Workload("train", "ml", Size(8, 56, 2), 4, 8, 21, 0.02, "spark"),
)
_FRAMEWORKS = {"marathon": ["web", "web/search"], "jenkins": ["ci"], "spark": ["analytics", "ml"], "postgres": ["db"]}


def _scalar(name: str, value: int) -> Json:
    return {"name": name, "type": "SCALAR", "scalar": {"value": value}}


def _mount(letter: str, size_mib: int = MOUNT_MIB) -> Json:
    source = {"type": "MOUNT", "mount": {"root": f"/srv/mesos/volumes/{letter}"}}
    return {**_scalar("disk", size_mib), "disk": {"source": source}}


def _for_db(resource: Json, principal: str = "postgres") -> Json:
    return {**resource, "reservations": [{"type": "DYNAMIC", "role": "db", "principal": principal}]}


def _volume(letter: str, name: str, path: str) -> Json:
    disk = _for_db(_mount(letter))
    details = {"persistence": {"id": name, "principal": "postgres"}, "volume": {"container_path": path, "mode": "RW"}}
    return {**disk, "disk": disk["disk"] | details}


def nine_disks(order: str = _MOUNTS, **sizes_mib: int) -> list[Json]:
    """A database host's `--resources`: a root disk and eight mounts, the layout of MESOS-8410."""
    mounts = [_mount(letter, sizes_mib.get(letter, MOUNT_MIB)) for letter in order]
    return [_scalar("cpus", 48), _scalar("mem", 262_144), _scalar("disk", 868_000), *mounts]


REORDERED_DISKS = nine_disks(_MOUNTS[::-1])
# The sum is as it was, so only a comparison disk by disk sees the loss.
SHRUNKEN_DISKS = nine_disks(f=MOUNT_MIB - 915_000, g=MOUNT_MIB + 915_000)
DATABASE_ATTRIBUTES = "class:database"


def _by(principal: str, kind: str, **fields: Any) -> Json:
    return {"type": kind, "principal": principal, **fields}


class Agents:
    def __init__(self, random: Random) -> None:
        self._scheduler = Scheduler(_WORKLOADS, random)

    def open(self) -> Iterator[Json]:
        for framework, roles in _FRAMEWORKS.items():
            yield _by(framework, "register_framework", framework=framework, roles=roles)
        yield _by("ops", "set_quota", role="analytics", limits={"cpus": 96, "mem": 524_288})
        yield from (self.add_worker(f"worker-{number:02}", number) for number in range(1, 10))
        yield from (self.add_worker(f"gpu-{number:02}", number, _GPU_WORKER) for number in (1, 2))
        for name in ("db-01", "db-02"):
            yield _by("ops", "register_agent", agent=name, resources=nine_disks(), attributes=DATABASE_ATTRIBUTES)
        yield from start_database("db-01", "orders")

    def add_worker(self, name: str, number: int, size: Size = _WORKER) -> Json:
        self._scheduler.machines[name] = size
        resources = f"cpus:{size.cores};mem:{size.memory_gib * 1024};disk:921600;gpus:{size.gpus}"
        attributes = f"class:{name.partition('-')[0]};rack:r{1 + number % 3}"
        return _by("ops", "register_agent", agent=name, resources=resources, attributes=attributes)

    def retire(self, name: str, reason: str) -> Iterator[Json]:
        scheduler = self._scheduler
        yield from [_request(scheduler.stop(task)) for task in list(scheduler.tasks) if task.machine == name]
        del scheduler.machines[name]
        yield _by("ops", "remove_agent", agent=name, reason=reason)

    def turn(self, time: datetime) -> Iterator[Json]:
        return map(_request, self._scheduler.turn(time))


def _request(move: Move) -> Json:
    (name, workload, agent), framework = move.task, move.task.workload.framework or ""
    if not move.starts:
        return _by(framework, "release", allocation=name)
    size = workload.size
    resources = f"cpus:{size.cores};mem:{size.memory_gib * 1024};disk:{size.cores * 10_240};gpus:{size.gpus}"
    fields = {"allocation": name, "agent": agent, "resources": resources, "role": workload.role}
    return _by(framework, "allocate", framework=framework, **fields)


def start_database(agent: str, name: str) -> Iterator[Json]:
    """Reserves more than it uses, and leaves a backup volume that nothing holds."""
    on = {"agent": agent, "framework": "postgres"}
    reserved = [_for_db(each) for each in (_scalar("cpus", 32), _scalar("mem", 196_608), *map(_mount, "abcd"))]
    parts = {"a": "data", "b": "wal", "c": "backup"}
    volumes = [_volume(letter, f"{name}-{part}", f"pg/{part}") for letter, part in parts.items()]
    yield _by("postgres", "reserve", resources=reserved, reason=f"the {name} database", **on)
    yield _by("postgres", "create_volumes", volumes=volumes, **on)
    used = [_for_db(_scalar("cpus", 24)), _for_db(_scalar("mem", 163_840)), *volumes[:2]]
    yield _by("postgres", "allocate", allocation=f"{name}-primary", resources=used, **on)


def restart_database_host(resources: list[Json], reason: str) -> Json:
    flags = {"resources": resources, "attributes": DATABASE_ATTRIBUTES, "policy": "additive"}
    return _by("ops", "recover_agent", agent="db-01", reason=reason, **flags)


def reserve_for_another_role() -> Json:
    resources = [_for_db(_scalar("cpus", 8), "spark")]
    reason = "executors next to the billing data"
    return _by("spark", "reserve", agent="db-02", framework="spark", resources=resources, reason=reason)


def destroy_under_wrong_path() -> Json:
    volumes = [_volume("c", "orders-backup", "tmp/scratch")]
    reason = "nightly clean-up of scratch volumes"
    return _by("postgres", "destroy_volumes", agent="db-01", framework="postgres", volumes=volumes, reason=reason)
