#!/usr/bin/env python3
"""Replays Alibaba's 2023 GPU cluster trace into a new store, and holds the ledger's answers against the CSV files.

    .venv/bin/python scripts/replay_alibaba.py TRACE_FOLDER STORE

The trace does not say where a pod ran, so each goes to the first node with room. It runs from its `scheduled_time`
to its `deletion_time`, counted from `START`. A node's GPUs are one pool. Exits with 1 if any figure differs.
"""

import argparse
import csv
import json
import subprocess
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

START = datetime(2023, 1, 1, tzinfo=UTC)
NAMES = ("cpus", "mem", "gpus")
RESLEDGER = Path(sys.executable).with_name("resledger")

# Thousandths of each of NAMES.
Amounts = tuple[int, ...]


class Pod(NamedTuple):
    name: str
    role: str
    amounts: Amounts
    start_s: int
    end_s: int


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def read_trace(folder: Path) -> tuple[dict[str, Amounts], list[Pod]]:
    """Leaves out the pods that never ran."""
    nodes = {
        row["sn"]: (int(row["cpu_milli"]), 1000 * int(row["memory_mib"]), 1000 * int(row["gpu"]))
        for row in read_rows(folder / "openb_node_list_all_node.csv")
    }
    pods = [
        Pod(
            row["name"],
            row["qos"],
            (int(row["cpu_milli"]), 1000 * int(row["memory_mib"]), int(row["num_gpu"]) * int(row["gpu_milli"])),
            int(row["scheduled_time"]),
            int(row["deletion_time"]),
        )
        for row in read_rows(folder / "openb_pod_list_default.csv")
        if row["scheduled_time"]
    ]
    return nodes, pods


def spell(amounts: Amounts) -> str:
    return ";".join(f"{name}:{Decimal(size) / 1000}" for name, size in zip(NAMES, amounts, strict=True) if size)


def at(seconds: int) -> str:
    return (START + timedelta(seconds=seconds)).isoformat()


def requests(nodes: dict[str, Amounts], pods: list[Pod]) -> Iterator[dict[str, Any]]:
    for name, amounts in nodes.items():
        yield {"type": "register_agent", "agent": name, "resources": spell(amounts), "time": at(0)}
    free, placed = dict(nodes), {}
    # Within a second, room is freed before it is taken, but no pod ends before it starts.
    starts = [(pod.start_s, 1, pod) for pod in pods]
    ends = [(pod.end_s, 2 * (pod.end_s == pod.start_s), pod) for pod in pods]
    for second, turn, pod in sorted(starts + ends):
        if turn == 1:
            fitting = (name for name, room in free.items() if all(map(int.__ge__, room, pod.amounts)))
            node = placed[pod.name] = next(fitting, None) or sys.exit(f"No node has room for {pod.name}.")
            free[node] = tuple(map(int.__sub__, free[node], pod.amounts))
            request = {"type": "allocate", "agent": node, "role": pod.role, "resources": spell(pod.amounts)}
        else:
            node = placed.pop(pod.name)
            free[node] = tuple(map(int.__add__, free[node], pod.amounts))
            request = {"type": "release"}
        yield {**request, "allocation": pod.name, "time": at(second)}


def run(store: Path, *arguments: str, stdin: str = "") -> str:
    command = [str(RESLEDGER), *arguments, "--store", str(store), "--json"]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"resledger {arguments[0]} failed: {done.stderr or done.stdout.splitlines()[-1]}")
    return done.stdout


def ask(store: Path, *arguments: str) -> Any:
    return json.loads(run(store, *arguments), parse_float=Fraction)


def figures(store: Path, pods: list[Pod], samples: int) -> Iterator[tuple[str, Fraction, Fraction]]:
    """Each figure's name, its value from the CSV files, and the ledger's."""
    starts = sorted(pod.start_s for pod in pods)
    # Most of the trace is nearly idle, so samples follow the pods. Every other one falls between two entries.
    for number in range(samples):
        second = starts[(2 * number + 1) * len(starts) // (2 * samples)] - number % 2
        running = [pod for pod in pods if pod.start_s <= second < pod.end_s]
        held = [each for agent in ask(store, "state", "--at", at(second))["agents"] for each in agent["allocated"]]
        for index, name in enumerate(NAMES):
            found = sum(each["scalar"]["value"] for each in held if each["name"] == name)
            yield f"{name} at {at(second)}", Fraction(sum(pod.amounts[index] for pod in running), 1000), found
    rows = ask(store, "usage", "--from", at(0), "--to", at(max(pod.end_s for pod in pods)), "--by", "role")["usage"]
    for index, name in enumerate(NAMES):
        # As `usage` does, this rounds each role's hours to 15 places.
        by_role = dict.fromkeys((pod.role for pod in pods), 0)
        for pod in pods:
            by_role[pod.role] += pod.amounts[index] * (pod.end_s - pod.start_s)
        expected = sum((round(Fraction(total, 1000 * 3600), 15) for total in by_role.values()), Fraction())
        yield f"{name}-hours", expected, sum(row["allocated_hours"] for row in rows if row["resource"] == name)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="cluster-trace-gpu-v2023/csv of github.com/alibaba/clusterdata")
    parser.add_argument("store", type=Path, help="a store that does not exist yet")
    parser.add_argument("--samples", type=int, default=20, help="how many moments to compare (default: 20)")
    options = parser.parse_args()
    if options.store.exists():
        parser.error(f"{options.store} exists: name a new store")
    try:
        nodes, pods = read_trace(options.folder)
    except (OSError, LookupError, TypeError, ValueError) as error:
        parser.error(f"cannot read the trace as it was published: {error!r}")
    run(options.store, "apply", "-", stdin="".join(json.dumps(each) + "\n" for each in requests(nodes, pods)))
    print(f"{len(nodes)} nodes and {len(pods)} pods in {ask(options.store, 'verify')['position']} verified entries")
    print(f"{'FIGURE':<36}{'CSV':>24}{'LEDGER':>24}")
    differing = 0
    for name, expected, found in figures(options.store, pods, options.samples):
        differing += expected != found
        print(f"{name:<36}{float(expected):>24,.3f}{float(found):>24,.3f}{'' if expected == found else '  DIFFERS'}")
    print(f"Figures that differ: {differing}")
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
