"""What a Mesos agent adds to its `--resources` flag by looking at its host."""

import msgspec
from msgspec.structs import replace

from ledger.api.codes import Code
from ledger.api.replies import Reply
from ledger.rules.draft import listed, violation
from projections.model.kinds import Kind
from projections.model.resource_json import static_stack, write_resource
from projections.model.resource_text import ResourceList, is_json, read_entries
from projections.model.resources import Resources
from projections.model.shapes import ResourceJson

DEFAULT_PORTS = "ports:[31000-32000]"
_PROBED = ("cpus", "disk", "mem")


def complete(flag: str, default_role: str, recorded: Resources) -> tuple[ResourceList, list[Kind]]:
    """The flag with what would be detected for each name that it omits and the record has.

    Also returns the kinds that only the host could tell, for which the record's own amount stands in.
    """
    omitted = recorded.totals().keys() - {entry.kind.name for entry in read_entries(flag, default_role)}
    unknown = [Kind(name, reservations=static_stack(default_role)) for name in _PROBED if name in omitted]
    added = [f"{kind.name}:{entry.amount_text}" for kind in unknown for entry in recorded.of_kind(kind)]
    if "ports" in omitted:
        added.append(DEFAULT_PORTS)
    if not added:
        return flag, unknown
    if not is_json(flag):
        return ";".join([flag, *added]), unknown
    given = msgspec.json.decode(flag, type=list[ResourceJson])
    return [*given, *map(write_resource, read_entries(";".join(added), default_role))], unknown


def without_guesses(reply: Reply, unknown: list[Kind], *, new_id_allowed: bool) -> Reply:
    """Keeps only what does not rest on a stand-in. Unless that is a refusal, the verdict is `unknown`."""
    if not unknown or reply.verdict is None:
        return reply
    guessed = set(map(str, unknown))
    certain = [each for each in reply.violations if each.resource not in guessed and each.code != Code.NEW_ID_REQUIRED]
    if any(each.code != Code.INCOMPATIBLE_CONFIGURATION or not new_id_allowed for each in certain):
        message = " ".join(each.message for each in certain[:3])
        return replace(reply, code=certain[0].code, message=message, violations=certain)
    names = listed([kind.name for kind in unknown])
    needed = violation(
        Code.HOST_FACTS_NEEDED,
        names,
        wanted="an amount",
        found="none",
        message=f"The flags omit {names}, which the agent would detect on its host.",
        fix=f"Name {names} in --resources.",
    )
    return Reply(
        ok=False,
        dry_run=True,
        code=needed.code,
        message=needed.message,
        violations=[needed, *certain],
        verdict="unknown",
        warnings=[],
    )
