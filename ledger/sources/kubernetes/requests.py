"""What a pod takes of its node, by the rules of kube-scheduler 1.34."""

from ledger.sources.kubernetes.quantities import Amounts, read_amounts, to_resources
from ledger.sources.kubernetes.shapes import Container, PodSpec, PodStatus, Requirements
from projections.model.numbers import SCALE
from projections.model.resources import Resources

_NO_REQUIREMENTS = Requirements()


def effective_request(spec: PodSpec, status: PodStatus, complaints: list[str]) -> Resources:
    """The most that the pod needs at any stage of its life, with its overhead and one of the node's `pods`."""
    steady: Amounts = {}
    for container in spec.containers or ():
        steady = _plus(steady, _running_request(container, status, complaints))
    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in spec.init_containers or ():
        if container.restart_policy == "Always":
            sidecars = _plus(sidecars, _running_request(container, status, complaints))
        else:
            starting = _largest(starting, _plus(sidecars, _declared(container.resources, complaints)))
    total = _largest(_plus(steady, sidecars), starting)

    if spec.resources is not None:
        # A pod-level limit stands in for a request only where no container asks for that resource.
        total = _pod_level(read_amounts(spec.resources.limits, complaints)) | total
        total |= _pod_level(read_amounts(spec.resources.requests, complaints))
    return to_resources(_plus(total, read_amounts(spec.overhead, complaints)) | {"pods": SCALE})


def _declared(resources: Requirements | None, complaints: list[str]) -> Amounts:
    """The API server fills in a missing request from its limit, which a manifest has yet to go through."""
    resources = resources or _NO_REQUIREMENTS
    return read_amounts((resources.limits or {}) | (resources.requests or {}), complaints)


def _running_request(container: Container, pod: PodStatus, complaints: list[str]) -> Amounts:
    """During a resize, the largest of what is wanted, granted and in effect."""
    declared = _declared(container.resources, complaints)
    for status in (*(pod.container_statuses or ()), *(pod.init_container_statuses or ())):
        if status.name == container.name and status.resources is not None:
            held = _largest(
                read_amounts(status.resources.requests, complaints),
                read_amounts(status.allocated_resources, complaints),
            )
            return held if _resize_is_infeasible(pod) else _largest(held, declared)
    return declared


def _resize_is_infeasible(pod: PodStatus) -> bool:
    reasons = (each.reason for each in pod.conditions or () if each.type == "PodResizePending")
    return next(reasons, pod.resize) == "Infeasible"


def _pod_level(amounts: Amounts) -> Amounts:
    return {name: each for name, each in amounts.items() if name in ("cpu", "memory") or name.startswith("hugepages-")}


def _plus(one: Amounts, other: Amounts) -> Amounts:
    return one | {name: amount + one.get(name, 0) for name, amount in other.items()}


def _largest(one: Amounts, other: Amounts) -> Amounts:
    return one | {name: max(amount, one.get(name, 0)) for name, amount in other.items()}
