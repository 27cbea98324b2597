"""The few fields that are read from each kind of object.

Decoding skips all else, so environment values, annotations and the like never get past this module.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

from projections.model.shapes import MAX_TEXT_LENGTH, Name

Handle = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT_LENGTH)]
MaybeName = Annotated[str, Meta(max_length=255)] | None
Quantities = dict[Name, Any] | None


class Shape(Struct, frozen=True, rename="camel", gc=False):
    pass


class Owner(Shape, frozen=True):
    kind: Name
    name: Name
    controller: bool | None = None


class Names(Shape, frozen=True):
    name: Name
    namespace: MaybeName = None
    uid: MaybeName = None


class Labels(Shape, frozen=True):
    zone: MaybeName = field(default=None, name="topology.kubernetes.io/zone")
    old_zone: MaybeName = field(default=None, name="failure-domain.beta.kubernetes.io/zone")
    region: MaybeName = field(default=None, name="topology.kubernetes.io/region")
    instance_type: MaybeName = field(default=None, name="node.kubernetes.io/instance-type")


class Annotations(Shape, frozen=True):
    """Old claims name their class here, and the scheduler prefers it to the field."""

    storage_class: MaybeName = field(default=None, name="volume.beta.kubernetes.io/storage-class")


class Metadata(Names, frozen=True):
    creation_timestamp: str | None = None
    labels: Labels | None = None
    annotations: Annotations | None = None
    owner_references: list[Owner] | None = None


class Named(Shape, frozen=True):
    """Enough to tell which object it is, when the rest cannot be read or does not matter."""

    metadata: Names


class Object(Shape, frozen=True):
    metadata: Metadata


class Condition(Shape, frozen=True):
    type: str | None = None
    status: str | bool | None = None
    reason: str | None = None
    last_transition_time: str | None = None


class NodeSpec(Shape, frozen=True):
    unschedulable: bool | None = None


class NodeStatus(Shape, frozen=True):
    allocatable: Quantities = None
    capacity: Quantities = None
    conditions: list[Condition] | None = None


class Node(Object, frozen=True):
    spec: NodeSpec | None = None
    status: NodeStatus | None = None


class Requirements(Shape, frozen=True):
    requests: Quantities = None
    limits: Quantities = None


class Container(Shape, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    restart_policy: str | None = None


class Terminated(Shape, frozen=True):
    finished_at: str | None = None


class ContainerState(Shape, frozen=True):
    terminated: Terminated | None = None


class ContainerStatus(Shape, frozen=True):
    name: str = ""
    resources: Requirements | None = None
    allocated_resources: Quantities = None
    state: ContainerState | None = None


class DiskById(Shape, frozen=True):
    id: Handle = field(name="volumeID")


class GceDisk(Shape, frozen=True):
    pd_name: Handle


class AzureDisk(Shape, frozen=True):
    uri: Handle = field(name="diskURI")


class InTree(Shape, frozen=True):
    """The disks that count under a CSI driver, whether a pod or a PersistentVolume names them."""

    aws_elastic_block_store: DiskById | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskById | None = None
    gce_persistent_disk: GceDisk | None = None
    portworx_volume: DiskById | None = None


class ClaimName(Shape, frozen=True):
    claim_name: Name


class PodVolume(InTree, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimName | None = None
    ephemeral: Shape | None = None


class PodSpec(Shape, frozen=True):
    node_name: MaybeName = None
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Requirements | None = None
    overhead: Quantities = None
    volumes: list[PodVolume] | None = None


class PodStatus(Shape, frozen=True):
    phase: str | None = None
    conditions: list[Condition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    # Up to 1.32, this said what the PodResizePending condition says now.
    resize: str | None = None


class Pod(Object, frozen=True):
    spec: PodSpec
    status: PodStatus | None = None


class CsiSource(Shape, frozen=True):
    driver: Name
    volume_handle: Handle


class VolumeSpec(InTree, frozen=True):
    csi: CsiSource | None = None


class PersistentVolume(Object, frozen=True):
    spec: VolumeSpec


class ClaimSpec(Shape, frozen=True):
    volume_name: MaybeName = None
    storage_class_name: MaybeName = None


class PersistentVolumeClaim(Object, frozen=True):
    spec: ClaimSpec


class StorageClass(Object, frozen=True):
    provisioner: Name


class DriverAllocatable(Shape, frozen=True):
    count: Annotated[int, Meta(ge=0, lt=2**31)] | None = None


class Driver(Shape, frozen=True):
    name: Name
    allocatable: DriverAllocatable | None = None


class CsiNodeSpec(Shape, frozen=True):
    drivers: list[Driver] | None = None


class CsiNode(Object, frozen=True):
    spec: CsiNodeSpec


class AttachmentSource(Shape, frozen=True):
    persistent_volume_name: MaybeName = None


class AttachmentSpec(Shape, frozen=True):
    attacher: Name
    node_name: Name
    source: AttachmentSource


class VolumeAttachment(Object, frozen=True):
    spec: AttachmentSpec
