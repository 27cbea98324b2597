"""The names of the CLI's commands."""

import click

from ledger.cli.main import cli as resledger


def every_command(group=resledger, path=()):
    for name in group.list_commands(click.Context(group)):
        command = group.get_command(click.Context(group), name)
        if isinstance(command, click.Group):
            yield from every_command(command, (*path, name))
        else:
            yield " ".join((*path, name))
