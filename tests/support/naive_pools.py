"""Resources for the naive model: a pool is a Counter, so sums and containment are the standard library's.

A divisible scalar counts thousandths. A port or a set item counts once. A MOUNT disk or a volume counts copies, and
has its size in its key. This imports nothing from the product.
"""

from collections import Counter
from decimal import Decimal
from typing import NamedTuple


class Level(NamedTuple):
    type: str
    role: str
    principal: str | None = None
    labels: tuple = ()


class Piece(NamedTuple):
    name: str
    stack: tuple = ()
    source: tuple | None = None
    volume: str | None = None
    shared: bool = False
    revocable: bool = False
    size: int | None = None
    item: int | str | None = None

    @property
    def role(self):
        return self.stack[-1].role if self.stack else "*"

    @property
    def dynamic(self):
        return bool(self.stack) and self.stack[-1].type == "DYNAMIC"

    @property
    def on_mount(self):
        return self.source is not None and self.source[0] == "MOUNT"


def thousandths(number):
    return int(Decimal(str(number)) * 1000)


def at_or_below(role, ancestor):
    return role == ancestor or role.startswith(ancestor + "/")


def sized(piece, amount):
    """A pool with `amount` thousandths of this kind of scalar."""
    if piece.volume or piece.on_mount:
        return Counter({piece._replace(size=amount): 1} if amount else {})
    return +Counter({piece._replace(size=None): amount})


def bare(piece, count):
    """The same without its volume."""
    if not piece.volume:
        return Counter({piece: count})
    return total(sized(piece._replace(volume=None, shared=False), piece.size) for _ in range(count))


def total(pools):
    result = Counter()
    for each in pools:
        result.update(each)
    return result


def restacked(pool, change):
    return total({piece._replace(stack=change(piece.stack)): count} for piece, count in pool.items())


def origin(pool):
    """What the agent's flags must declare for `pool` to exist."""
    disks = total(bare(piece, count) for piece, count in pool.items())
    return restacked(disks, lambda stack: tuple(level for level in stack if level.type == "STATIC"))


def physical(pool):
    """The real things in a pool, whatever their reservation. A MOUNT is one thing, and a shared volume counts once."""
    things = Counter()
    for piece, count in pool.items():
        size = 1 if piece.on_mount else piece.size or 1
        things[piece.name, piece.source, piece.item] += size * (1 if piece.shared else count)
    return things


def quantity(pool, name):
    return sum(count * (piece.size or 1) for piece, count in pool.items() if piece.name == name)


def read(resources, default_role="*"):
    """Mesos's JSON, or the flag's text, as a pool."""
    if isinstance(resources, str):
        resources = [_from_text(entry) for entry in resources.split(";") if entry]
    return total(_read_one(each, default_role) for each in resources)


def _from_text(entry):
    head, value = entry.split(":")
    name, _, role = head.rstrip(")").partition("(")
    resource = {"name": name, **({"role": role} if role else {})}
    parts = value[1:-1].split(",")
    if value[0] == "[":
        bounds = (part.split("-") for part in parts)
        return resource | {"ranges": {"range": [{"begin": int(low), "end": int(high)} for low, high in bounds]}}
    return resource | ({"set": {"item": parts}} if value[0] == "{" else {"scalar": {"value": value}})


def _read_one(resource, default_role):
    levels = resource.get("reservations")
    if not levels:
        role = resource.get("role", default_role)
        kind = "DYNAMIC" if "reservation" in resource else "STATIC"
        levels = [] if role == "*" else [{"type": kind, "role": role, **resource.get("reservation", {})}]
    disk = resource.get("disk", {})
    source = disk.get("source")
    piece = Piece(
        resource["name"],
        tuple(Level(each["type"], each["role"], each.get("principal"), _labels(each)) for each in levels),
        source and (source["type"], source[source["type"].lower()]["root"]),
        disk.get("persistence", {}).get("id"),
        "shared" in resource,
        "revocable" in resource,
    )
    if "scalar" in resource:
        return sized(piece, thousandths(resource["scalar"]["value"]))
    if "set" in resource:
        return Counter(piece._replace(item=item) for item in resource["set"]["item"])
    spans = resource["ranges"]["range"]
    return Counter(piece._replace(item=item) for span in spans for item in range(span["begin"], span["end"] + 1))


def _labels(level):
    return tuple(sorted((each["key"], each["value"]) for each in level.get("labels", {}).get("labels", [])))


def details(resource):
    """What a volume has beyond its kind: its path and its creator."""
    return resource["disk"]["volume"]["container_path"], resource["disk"]["persistence"].get("principal")


def write(piece, count=1, path="data", creator=None):
    """One entry of a pool as Mesos's JSON."""
    resource = {"name": piece.name}
    if piece.item is None:
        resource |= {"type": "SCALAR", "scalar": {"value": (piece.size or count) / 1000}}
    elif isinstance(piece.item, int):
        resource |= {"type": "RANGES", "ranges": {"range": [{"begin": piece.item, "end": piece.item}]}}
    else:
        resource |= {"type": "SET", "set": {"item": [piece.item]}}
    disk = {}
    if piece.source:
        disk["source"] = {"type": piece.source[0], piece.source[0].lower(): {"root": piece.source[1]}}
    if piece.volume:
        disk["persistence"] = {"id": piece.volume, **({"principal": creator} if creator else {})}
        disk["volume"] = {"container_path": path, "mode": "RW"}
    extras = {"disk": disk, "reservations": [_write_level(level) for level in piece.stack]}
    flags = {"shared": piece.shared, "revocable": piece.revocable}
    return resource | {key: value for key, value in extras.items() if value} | {key: {} for key in flags if flags[key]}


def _write_level(level):
    written = {"type": level.type, "role": level.role}
    if level.principal:
        written["principal"] = level.principal
    if level.labels:
        written["labels"] = {"labels": [{"key": key, "value": value} for key, value in level.labels]}
    return written
