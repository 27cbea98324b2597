"""The real commands in this process, which is quicker than `Cli` where a test needs many of them."""

import click
from click.testing import CliRunner

from ledger.cli.main import cli as resledger
from tests.support.processes import Result


def invoke(store, arguments, status=0, env=None):
    named = {"RESLEDGER_STORE": store and str(store), "RESLEDGER_URL": None}
    done = CliRunner().invoke(resledger, list(map(str, arguments)), env=named | (env or {}), catch_exceptions=False)
    result = Result(done.exit_code, done.stdout, done.stderr)
    assert status in (None, result.status), result
    return result


def every_command(group=resledger, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from every_command(command, (*path, name))
        else:
            yield " ".join((*path, name))
