import json
import shlex

import pytest
from click.testing import CliRunner

from ledger.cli.main import cli as resledger
from tests.support.processes import Result


@pytest.fixture
def run(store):
    """`run("state a1")` in this process, which is quicker where a test needs many commands."""

    def invoke(line, status=0):
        environment = {"RESLEDGER_STORE": str(store), "RESLEDGER_URL": None}
        done = CliRunner().invoke(resledger, shlex.split(line), env=environment, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return Result(done.exit_code, done.stdout, done.stderr)

    return invoke


@pytest.fixture
def agent(run):
    return lambda name="a1": json.loads(run(f"state {name} --json").out)["agents"][0]
