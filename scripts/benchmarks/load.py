"""Load from another process, by wrk. Only successes count."""

import json
import subprocess
from itertools import count
from pathlib import Path
from typing import NamedTuple

_runs = count(1)


class Load(NamedTuple):
    per_s: float
    p99_ms: float
    failed: int


def wrk(url: str, workload: str, connections: int, seconds: int, agents: int) -> Load:
    script = Path(__file__).with_name("load.lua")
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", f"--script={script}"]
    command = ["wrk", *options, url, "--", workload, str(next(_runs)), str(agents)]
    done = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    return Load(round(done["successes"] / done["seconds"], 1), done["p99_ms"], done["replies"] - done["successes"])


def rates(loads: list[Load]) -> list[float]:
    return [load.per_s for load in loads]
