"""The sources whose files can be imported. Each has an `importing` module, loaded only when it is needed."""

import importlib
from typing import Any

SOURCES = ("kubernetes", "mesos", "yunikorn")


def importable(source: str) -> Any:
    """The type of the observations that `import` makes of this source's files."""
    return importlib.import_module(f"ledger.sources.{source}.importing").Importable
