"""`serve`."""

from typing import Any

import click

from ledger.api.routes import DEFAULT_LISTEN
from ledger.cli.importing import source_modules
from ledger.cli.options import options, store_name, store_options


@click.command("serve")
@click.option("--listen", default=DEFAULT_LISTEN, show_default=True, metavar="HOST:PORT", help="Port 0 picks one.")
@options(*(module.serve_options for module in source_modules()))
@store_options
def command(listen: str, **sources: Any) -> None:
    """Run the daemon. Other commands on the same store go through it.

    \b
    Example:
      resledger serve --store cluster.db --listen 127.0.0.1:7050
    """
    # No other command pays for importing the server.
    from ledger.daemon.listening import Listening
    from ledger.daemon.serve import serve

    followers = [follower for module in source_modules() if (follower := module.make_follower(sources))]
    serve(store_name(), Listening(listen), followers)
