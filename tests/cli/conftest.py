import json
import shlex

import pytest

from tests.support.commands import invoke


@pytest.fixture
def run(store):
    """`run("state a1")`, in this process."""
    return lambda line, status=0: invoke(store, shlex.split(line), status)


@pytest.fixture
def agent(run):
    return lambda name="a1": json.loads(run(f"state {name} --json").out)["agents"][0]
