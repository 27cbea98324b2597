"""A real database that fails when it is told to."""

from ledger.store.errors import unavailable

# How a call fails: having done nothing, having done its work, or with the process dying before or after it.
MANNERS = ("refused", "done", "crash_before", "crash_after")


class Crash(BaseException):
    """The process dies here. Whoever catches it must drop all that it had in memory."""


class Faults:
    """Numbers storage calls from 1, across restarts, and fails those that are planned."""

    def __init__(self):
        self.calls = []
        self.planned = {}
        self.fired = []

    def plan(self, number, manner, outage_calls=0):
        """Fails the call with this number, and refuses the next `outage_calls` too."""
        self.planned |= {number + later: "refused" for later in range(1, outage_calls + 1)} | {number: manner}

    def call(self, method, *arguments):
        self.calls.append(method.__name__)
        manner = self.planned.pop(len(self.calls), None)
        if manner is None:
            return method(*arguments)
        self.fired.append((method.__name__, manner))
        if manner in ("done", "crash_after"):
            method(*arguments)
        raise Crash if manner.startswith("crash") else unavailable("This call was made to fail.")


class FaultyDatabase:
    """Every method of the `Database` protocol goes through `faults`."""

    def __init__(self, database, faults):
        self._database, self._faults = database, faults

    def __getattr__(self, name):
        found = getattr(self._database, name)
        return (lambda *arguments: self._faults.call(found, *arguments)) if callable(found) else found
