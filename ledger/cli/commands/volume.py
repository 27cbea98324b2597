"""`volume create`, `destroy`, `grow`, `shrink`, `attach` and `detach`."""

import click
from msgspec.structs import replace

from ledger.api.requests import AttachVolume, CreateVolumes, DestroyVolumes, DetachVolume, GrowVolume, ShrinkVolume
from ledger.cli.options import agent_argument, agent_request_options, framework_option, label_option, options
from ledger.cli.requesting import agent_now, caller, send
from ledger.cli.short_forms import Pairs, find_volume, only, reserved_kinds, spell_out
from ledger.cli.units import human_amount, read_size_mib
from projections.model.amounts import VolumeDetails
from projections.model.numbers import to_scalar
from projections.model.resource_json import write_resource
from projections.model.resources import Resource

_volume_options = options(
    agent_argument(),
    click.argument("volume"),
    click.option("--role", metavar="ROLE", help="Whose, where more than one role could be meant."),
    framework_option,
)
_slot_options = options(
    agent_argument(),
    click.argument("volume"),
    click.option("--driver", metavar="NAME", required=True, help="The storage driver whose slot it takes."),
    click.option("--allocation", metavar="ID", help="The allocation that holds the slot."),
    agent_request_options,
)


@click.group("volume")
def command() -> None:
    """Create, destroy or resize persistent volumes; attach or detach others."""


@command.command()
@_volume_options
@click.option("--size", metavar="SIZE", help="MiB, or as in 10GiB. A MOUNT disk is taken whole without it.")
@click.option("--path", default="data", show_default=True, help="Its container_path.")
@click.option("--disk", "root", metavar="ROOT", help="The PATH or MOUNT disk, where more than one is reserved.")
@click.option("--shared", is_flag=True, help="Several allocations may use it at once.")
@label_option("Only from the reservation with this label.")
@agent_request_options
def create(
    agent: str,
    volume: str,
    role: str | None,
    framework: str | None,
    size: str | None,
    path: str,
    root: str | None,
    shared: bool,
    labels: Pairs,
) -> None:
    """Make a persistent volume out of reserved disk.

    \b
    Examples:
      resledger volume create a1 v1 --role db --size 10GiB --path pgdata
      resledger volume create a1 v2 --role db --disk /srv/mesos/volumes/a
    """
    amount = None if size is None else to_scalar(read_size_mib(size))
    disks = [entry for entry in reserved_kinds(agent_now(agent), role, labels) if entry.kind.name == "disk"]
    if root is not None:
        disks = [disk for disk in disks if disk.kind.root in (root, root.rstrip("/"))]
    elif amount is not None:
        disks = [disk for disk in disks if disk.kind.source is None] or disks
    missing = f"Agent {agent} has no such disk reserved and free of volumes. Use `resledger reserve` first."
    disk = only(disks, missing, "Choose with --role, --disk or --label.")
    if amount is None and not disk.kind.indivisible:
        raise click.UsageError(f"Missing option '--size'. {human_amount(disk)} is reserved.")
    details = VolumeDetails(caller(), path, "RW")
    made = Resource(
        replace(disk.kind, volume_id=volume, shared=shared), disk.size if amount is None else amount, details
    )
    done = f"Created volume {volume} of {human_amount(made)} on {agent} for {disk.kind.role}"
    send(CreateVolumes(agent=agent, volumes=spell_out([made]), framework=framework), done)


@command.command()
@_volume_options
@click.option("--path", help="Refuse unless this is its container_path.")
@agent_request_options
def destroy(agent: str, volume: str, role: str | None, framework: str | None, path: str | None) -> None:
    """Turn a volume back into reserved disk.

    \b
    Example:
      resledger volume destroy a1 v1 --path pgdata
    """
    found = find_volume(agent_now(agent), volume, role)
    if path is not None:
        found = replace(found, details=replace(found.details or VolumeDetails(), container_path=path))
    done = f"Destroyed volume {volume} of {human_amount(found)} on {agent}"
    send(DestroyVolumes(agent=agent, volumes=spell_out([found]), framework=framework), done)


@command.command()
@_volume_options
@click.option("--by", "size", metavar="SIZE", required=True, help="MiB, or as in 10GiB.")
@agent_request_options
def grow(agent: str, volume: str, role: str | None, framework: str | None, size: str) -> None:
    """Add reserved disk to a volume.

    \b
    Example:
      resledger volume grow a1 v1 --by 5GiB
    """
    found = find_volume(agent_now(agent), volume, role)
    addition = Resource(found.kind.bare(), to_scalar(read_size_mib(size)))
    send(
        GrowVolume(agent=agent, volume=write_resource(found), addition=write_resource(addition), framework=framework),
        f"Grew volume {volume} on {agent} by {human_amount(addition)}",
    )


@command.command()
@_volume_options
@click.option("--by", "size", metavar="SIZE", required=True, help="MiB, or as in 10GiB.")
@agent_request_options
def shrink(agent: str, volume: str, role: str | None, framework: str | None, size: str) -> None:
    """Give part of a volume back as reserved disk.

    \b
    Example:
      resledger volume shrink a1 v1 --by 512
    """
    found = write_resource(find_volume(agent_now(agent), volume, role))
    request = ShrinkVolume(agent=agent, volume=found, subtract=read_size_mib(size), framework=framework)
    send(request, f"Shrank volume {volume} on {agent}")


@command.command()
@_slot_options
def attach(agent: str, volume: str, driver: str, allocation: str | None) -> None:
    """Hold one of an agent's attach slots for a volume.

    \b
    Example:
      resledger volume attach a1 disk-17 --driver pd.csi.storage.gke.io --allocation t1
    """
    request = AttachVolume(agent=agent, driver=driver, volume=volume, allocation=allocation)
    send(request, f"Attached {volume} to {agent}")


@command.command()
@_slot_options
def detach(agent: str, volume: str, driver: str, allocation: str | None) -> None:
    """End one hold on a volume's slot, which is freed with its last holder.

    \b
    Example:
      resledger volume detach a1 disk-17 --driver pd.csi.storage.gke.io --allocation t1
    """
    request = DetachVolume(agent=agent, driver=driver, volume=volume, allocation=allocation)
    send(request, f"Detached {volume} from {agent}")
