"""Replies of YuniKorn's nodes endpoint for tests, in the current shape."""

import io
import json

from ledger.sources.yunikorn.importing import read_reply


def node(name, *, occupied=None, **pods):
    """With 4 cpu and 16 GiB. Each keyword is a pod's UID, with its millicores or its resources."""
    held = {uid: each if isinstance(each, dict) else {"vcore": each} for uid, each in pods.items()}
    names = {name for resources in held.values() for name in resources}
    return {
        "nodeID": name,
        "capacity": {"vcore": 4000, "memory": 16 * 2**30, "pods": 110},
        "allocated": {name: sum(resources.get(name, 0) for resources in held.values()) for name in names},
        "occupied": occupied,
        "allocations": [{"allocationKey": uid, "resource": resources} for uid, resources in held.items()],
    }


def reply_of(body):
    return read_reply(io.BytesIO(body if isinstance(body, bytes) else json.dumps(body).encode()))


def compare(ledger, *nodes):
    """The findings after an import of these nodes."""
    assert ledger.observe(reply_of(nodes))["ok"]
    return ledger.findings()
