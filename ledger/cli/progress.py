"""A progress bar on standard error, where that is a terminal and the work turns out to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

_QUIET_S = 0.5


@contextmanager
def progress_bar(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to tell how much is done, out of how much. Until it is told, the bar only pulses."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(doing, total=None)
    timer = Timer(_QUIET_S, bar.start)
    timer.start()
    try:
        yield lambda done, total: bar.update(task, completed=done, total=total)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
