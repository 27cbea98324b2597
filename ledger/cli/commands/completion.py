"""`completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from ledger.cli.options import ledger_options, wants_json
from ledger.cli.output import print_json

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@ledger_options
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a shell's script for completing commands, options and agent ids.

    \b
    Example:
      eval "$(resledger completion bash)"
    """
    script = _SHELLS[shell](context.find_root().command, {}, "resledger", "_RESLEDGER_COMPLETE").source()
    if wants_json():
        print_json({"script": script})
    else:
        click.echo(script)
