import json
import shutil

import pytest
from click.testing import CliRunner

from ledger.cli.main import cli as command
from tests.support.mesos import Master
from tests.support.processes import DATA, Result


@pytest.fixture
def run(store):
    """The real commands in this process, which is quicker than `cli`. `ledger=False` names no store."""

    def invoke(*arguments, status=0, env=None, ledger=True):
        named = {"RESLEDGER_STORE": str(store) if ledger else None, "RESLEDGER_URL": None}
        done = CliRunner().invoke(command, list(map(str, arguments)), env=named | (env or {}), catch_exceptions=False)
        result = Result(done.exit_code, done.stdout, done.stderr)
        assert status in (None, result.status), result
        return result

    return invoke


@pytest.fixture
def check(run):
    """The JSON of `check`, whose exit status must match its verdict."""

    def invoke(*arguments, **options):
        result = run("check", "--json", *arguments, status=None, **options)
        assert result.status == (0 if result.json.get("verdict") == "same_id" else 1), result
        return result.json

    return invoke


@pytest.fixture
def write(tmp_path):
    """Saves text, bytes or JSON exactly, and returns the path."""

    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def work_dir(tmp_path):
    """A copy of one of the checkpoint fixtures."""
    return lambda name: shutil.copytree(DATA / "mesos" / "checkpoints" / name, tmp_path / name, symlinks=True)


@pytest.fixture
def start_master():
    started = []

    def start(*arguments, **options):
        started.append(Master(*arguments, **options))
        return started[-1]

    yield start
    for master in started:
        master.close()
