"""An agent's flags on our command line, spelt as the Mesos agent spells them."""

from pathlib import Path
from typing import Any

import click
import msgspec

from ledger.cli.inputs import read_text
from ledger.cli.options import options
from ledger.rules.flags import read_flags
from projections.model.errors import Malformed
from projections.model.resource_text import JSON_ERRORS
from projections.model.shapes import DomainJson

_FILE = "file://"
_BYTE_ORDER_MARK = "\ufeff"

agent_flag_options = options(
    click.option("--resources", metavar="VALUE", help="'cpus:4;mem(db):1024', a JSON list, or file://PATH."),
    click.option("--attributes", metavar="VALUE", help="'rack:a1;ssd:true', or file://PATH."),
    click.option("--hostname", metavar="NAME"),
    click.option("--port", type=click.IntRange(0, 65_535), metavar="PORT"),
    click.option("--domain", metavar="JSON", help="The fault domain, or file://PATH."),
    click.option("--default_role", "--default-role", metavar="ROLE", help="For resources that name no role."),
)
restart_options = options(
    click.option(
        "--reconfiguration_policy",
        "--reconfiguration-policy",
        "policy",
        type=click.Choice(["equal", "additive"]),
        default="equal",
        show_default=True,
    ),
    click.option("--rebooted", is_flag=True, help="The host has rebooted since the agent last ran."),
    click.option("--latest-removed", is_flag=True, help="meta/slaves/latest has been removed."),
)


def read_value(given: str) -> str:
    """A flag's value. A file gives the same value however it was saved."""
    return _tidied(read_text(Path(given.removeprefix(_FILE)))) if given.startswith(_FILE) else given


def _tidied(text: str) -> str:
    lines = (line.strip() for line in text.removeprefix(_BYTE_ORDER_MARK).replace("\r", "\n").split("\n"))
    return "\n".join(filter(None, lines))


def flag_fields(flags: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The request's fields, and a warning for each file that a real agent would read differently."""
    fields = {name: value for name, value in flags.items() if value is not None}
    fields.setdefault("resources", "")
    warnings = []
    for name in ("resources", "attributes", "domain"):
        if fields.get(name, "").startswith(_FILE):
            path = Path(fields[name].removeprefix(_FILE))
            saved = read_text(path)
            fields[name] = _tidied(saved)
            if problem := _as_saved(name, saved):
                warnings.append(
                    f"This is for {path} without its {problem}. Mesos reads a flag file untrimmed, and would "
                    "refuse or misread this one: remove that before the agent starts (quirk stray-whitespace)."
                )
    if "domain" in fields:
        try:
            fields["domain"] = msgspec.json.decode(fields["domain"], type=DomainJson)
        except JSON_ERRORS as error:
            raise Malformed(f"--domain: {error}") from None
    return fields, warnings


def _as_saved(name: str, saved: str) -> str | None:
    if saved.startswith(_BYTE_ORDER_MARK):
        return "byte-order mark"
    if name == "domain":
        return None
    try:
        raw, tidy = (
            read_flags(*((text, "") if name == "resources" else ("", text)), None) for text in (saved, _tidied(saved))
        )
    except Malformed:
        return None
    return None if raw == tidy else "line endings and stray whitespace"
