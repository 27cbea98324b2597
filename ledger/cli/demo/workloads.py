"""A toy scheduler, whose tasks come and go with the hour of the day."""

import math
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from random import Random
from typing import NamedTuple


class Size(NamedTuple):
    cores: int
    memory_gib: int
    gpus: int = 0


class Workload(NamedTuple):
    """It runs between `fewest` and `most` tasks, the most at `peak_hour`. `turnover` is the share replaced a turn."""

    name: str
    role: str
    size: Size
    fewest: int
    most: int
    peak_hour: int
    turnover: float = 0.0
    framework: str | None = None

    def wanted(self, time: datetime) -> float:
        daylight = (1 + math.cos((time.hour + time.minute / 60 - self.peak_hour) * math.tau / 24)) / 2
        return self.fewest + (self.most - self.fewest) * math.pow(daylight, 1.5)


class Task(NamedTuple):
    name: str
    workload: Workload
    machine: str


class Move(NamedTuple):
    task: Task
    starts: bool


class Scheduler:
    def __init__(self, workloads: Sequence[Workload], random: Random) -> None:
        self.machines: dict[str, Size] = {}
        self.tasks: list[Task] = []
        self._workloads = workloads
        self._random = random

    def turn(self, time: datetime, machines: Collection[str] | None = None) -> Iterator[Move]:
        """Brings each workload to its wanted size. New tasks go only to `machines`, where those are given."""
        for workload in self._workloads:
            running = [task for task in self.tasks if task.workload is workload]
            wanted = round(workload.wanted(time) + self._random.gauss(0, 0.35))
            ending = max(len(running) - wanted, sum(self._random.random() < workload.turnover for _ in running))
            yield from (self.stop(task) for task in running[:ending])
            for _ in range(wanted - len(running) + ending):
                yield from self.start(workload, machines)

    def start(self, workload: Workload, machines: Collection[str] | None = None) -> list[Move]:
        """No move where there is no room."""
        roomy = [name for name in self.machines if name in (machines or self.machines) and self._fits(workload, name)]
        if not roomy:
            return []
        task = Task(f"{workload.name}-{self._random.getrandbits(28):07x}", workload, self._random.choice(roomy))
        self.tasks.append(task)
        return [Move(task, True)]

    def stop(self, task: Task) -> Move:
        self.tasks.remove(task)
        return Move(task, False)

    def _fits(self, workload: Workload, machine: str) -> bool:
        capacity = self.machines[machine]
        sizes = [workload.size, *(task.workload.size for task in self.tasks if task.machine == machine)]
        # Machines with GPUs are kept for the work that needs them.
        return bool(capacity.gpus) == bool(workload.size.gpus) and all(
            sum(parts) <= limit for limit, *parts in zip(capacity, *sizes, strict=True)
        )
