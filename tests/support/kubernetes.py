"""Kubernetes objects for tests, and the short way to import them and read an agent back."""

import io
import json
from decimal import Decimal

from ledger.sources.kubernetes.importing import read_dump

DRIVER = "a.csi.example.com"
GCE = "pd.csi.storage.gke.io"


def _object(kind, name, metadata=None, **fields):
    group = "storage.k8s.io/v1" if kind in ("CSINode", "StorageClass", "VolumeAttachment") else "v1"
    return {"apiVersion": group, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def node(name, cpu="4", memory="16Gi", uid=None, ready="True", **spec):
    allocatable = {"cpu": cpu, "memory": memory, "pods": "110"}
    status = {"allocatable": allocatable, "capacity": allocatable, "conditions": [{"type": "Ready", "status": ready}]}
    return _object("Node", name, {"uid": uid or f"uid-{name}"}, spec=spec, status=status)


def container(name="app", **requests):
    return {"name": name, "image": "example.invalid/app:1", "resources": {"requests": requests}}


def pod(name, on, cpu="1", *, memory=None, namespace="default", phase="Running", claims=(), disks=(), **spec):
    """Its UID is its name."""
    volumes = [{"persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    volumes += [{"gcePersistentDisk": {"pdName": disk}} for disk in disks]
    spec = {
        "nodeName": on,
        "containers": [container(cpu=cpu, **({"memory": memory} if memory else {}))],
        "volumes": [{"name": f"v{number}", **volume} for number, volume in enumerate(volumes)],
        **spec,
    }
    return _object("Pod", name, {"namespace": namespace, "uid": name}, spec=spec, status={"phase": phase})


def volume(name, handle=None):
    source = {"csi": {"driver": DRIVER, "volumeHandle": handle or name}}
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, **source}
    return _object("PersistentVolume", name, spec=spec)


def claim(name, bound_to=None, namespace="default", storage_class=""):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec |= {"volumeName": bound_to, "storageClassName": storage_class}
    return _object("PersistentVolumeClaim", name, {"namespace": namespace}, spec=spec)


def storage_class(name, provisioner=DRIVER):
    return _object("StorageClass", name, provisioner=provisioner)


def csi_node(name, count, driver=DRIVER):
    return _object(
        "CSINode", name, spec={"drivers": [{"name": driver, "nodeID": name, "allocatable": {"count": count}}]}
    )


def attachment(volume, on):
    spec = {"attacher": DRIVER, "nodeName": on, "source": {"persistentVolumeName": volume}}
    return _object("VolumeAttachment", f"{volume}-{on}", spec=spec)


def listing(*items):
    return {"apiVersion": "v1", "items": list(items), "kind": "List"}


def dump_of(data, *, complete=False):
    return read_dump(io.BufferedReader(io.BytesIO(data.encode() if isinstance(data, str) else data)), complete=complete)


def load(ledger, *items, complete=False):
    reply = ledger.observe(dump_of(json.dumps(listing(*items)), complete=complete))
    assert reply["ok"], reply
    return reply


def amounts(resources):
    """In the scheduler's units: millicores, and whole numbers."""
    return {
        each["name"]: Decimal(each["scalar"]["value"]) * (1000 if each["name"] == "cpu" else 1) for each in resources
    }


def cpu_allocated(agent):
    return amounts(agent["allocated"]).get("cpu", 0)


def named(findings):
    return sorted((each["code"], each["agent"] or "", each["subject"]) for each in findings)
