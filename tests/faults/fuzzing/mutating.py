"""Changes one value inside a JSON or msgpack document.

The decoders are compiled code, which gives the fuzzer no coverage to steer by: changed bytes alone would seldom get
past them to the code that we wrote.
"""

import json
from functools import cache, partial

import msgpack

ODD_VALUES = (
    *(None, True, [], {}, [[]], [None], [{}], {"": None}),
    *(0, -1, 1, 2**31, 2**63 - 1, -(2**63), 2**64 - 1, 2**64, 10**30, 0.0005, -0.0, 1e-320, 9.3e15, 1e308),
    *("", " ", "*", "/", ".", "a/b", "\0", "\n", "\x1b[2J", "\ud800", "é٣", "x" * 300, "-1", "NaN", "1e999999999"),
    *("9" * 5_000, "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
)
JSON = (json.loads, lambda tree: json.dumps(tree).encode())
MSGPACK = (partial(msgpack.unpackb, strict_map_key=False), msgpack.packb)


def mutate_document(data, form, random, mutate_bytes, donors):
    """None where `data` is no such document. `donors` are others to take values from."""
    load, dump = form
    try:
        root = [load(data)]
        places = list(_places(root))
        for _ in range(random.choice([1, 1, 1, 1, 2, 3])):
            holder, key = random.choice(places)
            giver, name = random.choice(_donor_places(load, random.choice(donors)))
            value, choice = holder[key], random.random()
            if choice < 0.3 and isinstance(value, str):
                holder[key] = mutate_bytes(value.encode()).decode(errors="ignore")
            elif choice < 0.3 and isinstance(value, bytes):
                holder[key] = mutate_document(value, form, random, mutate_bytes, donors) or mutate_bytes(value)
            elif choice < 0.45 and isinstance(holder, dict):
                holder[str(name)] = giver[name]
            elif choice < 0.45:
                holder.append(value)
            elif choice < 0.55:
                del holder[key]
                break
            else:
                holder[key] = random.choice([giver[name], random.choice(ODD_VALUES)])
        return dump(root[0])
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return None


@cache
def _donor_places(load, donor):
    try:
        return list(_places([load(donor)]))
    except ValueError:
        return [([""], 0)]


def _places(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from _places(value)
