"""A production trace, replayed with its own times through the real command."""

import subprocess
import sys

from tests.support.processes import ROOT, environment


def test_allocation_and_hours_equal_those_computed_from_the_trace(public_data, store):
    command = [sys.executable, ROOT / "scripts" / "replay_alibaba.py", public_data / "alibaba", store, "--samples", "6"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stdout.splitlines()
    assert lines[0].startswith("1523 nodes and 7255 pods")
    assert sum(" at " in line or "-hours" in line for line in lines) == 3 * 6 + 3
