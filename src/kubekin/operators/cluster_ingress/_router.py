"""One ClusterIngress: its Deployment and Service, and whether they are in place and serving."""

from typing import Any, NamedTuple, TypeVar

from kubekin import Child, Context, Operator, Resource, Watch
from kubekin.models.apps_v1 import Deployment, DeploymentSpec
from kubekin.models.core_v1 import (
    Container,
    ContainerPort,
    EnvVar,
    PodSpec,
    PodTemplateSpec,
    Service,
    ServicePort,
    ServiceSpec,
)
from kubekin.models.discovery_v1 import EndpointSlice
from kubekin.models.meta_v1 import LabelSelector, ObjectMeta
from kubekin.operators.cluster_ingress._models import (
    Address,
    ClusterIngress,
    ClusterIngressStatus,
    LoadBalancer,
    Settings,
)

R = TypeVar("R", bound=Resource)

INGRESS_LABEL = "examples.kubekin.dev/cluster-ingress"
SERVICE_LABEL = "kubernetes.io/service-name"
CONTAINER = "router"
PORTS = {"http": 80, "https": 443}

operator = Operator("cluster-ingress", settings=Settings)


class Verdict(NamedTuple):
    status: bool | None
    reason: str
    message: str = ""


@operator.controller(
    ClusterIngress,
    name="router",
    reads=[Watch(EndpointSlice, labels=SERVICE_LABEL)],
    owns=[Deployment, Service],
    status=[ClusterIngress],
)
def run_router(ingress: ClusterIngress, ctx: Context) -> None:
    name = router_name(ingress)
    deployment, service = None, None
    if len(name) > 63 or "." in name:
        why = f"{name} cannot name a Service: use at most 56 characters, and no dots"
        synced = Verdict(False, "InvalidName", why)
    else:
        workload = ctx.own(deployment_for(ingress, ctx.settings(Settings).router_image))
        front = ctx.own(service_for(ingress))
        synced = sync_of({"Deployment": workload, "Service": front})
        deployment = None if is_hidden(Deployment, ctx) else present(workload.live)
        service = None if is_hidden(Service, ctx) else present(front.live)

    addresses = addresses_of(service) if service and is_cloud(ingress) else []
    status = ClusterIngressStatus(
        observed_generation=ingress.metadata.generation,
        available_replicas=(deployment and deployment.status.available_replicas) or 0,
        load_balancer=LoadBalancer(ingress=addresses),
    )
    ctx.status(ingress, status)
    report(ctx, ingress, "Synced", synced)
    if available := availability_of(ingress, service, ctx):
        report(ctx, ingress, "Available", available)


def availability_of(
    ingress: ClusterIngress, service: Service | None, ctx: Context
) -> Verdict | None:
    """None if the answer is in objects that the operator may not read."""
    name = router_name(ingress)
    if is_hidden(Service, ctx):
        return None
    if service is None:
        return Verdict(False, "ServiceNotFound", f"the router has no Service {name}")
    if is_cloud(ingress) and not addresses_of(service):
        return Verdict(False, "LoadBalancerPending", "the load balancer has no address yet")
    if is_hidden(EndpointSlice, ctx):
        return None
    if not has_ready_endpoint(service, ctx):
        return Verdict(False, "NoEndpoints", f"Service {name} has no ready endpoint")
    return Verdict(True, "Available", "the router is serving")


def deployment_for(ingress: ClusterIngress, image: str) -> Deployment:
    labels = labels_for(ingress)
    container = Container(
        name=CONTAINER,
        image=image,
        env=[
            EnvVar(name="ROUTER_SERVICE_NAME", value=ingress.metadata.name),
            EnvVar(name="ROUTER_DOMAIN", value=ingress.spec.domain),
        ],
        ports=[ContainerPort(name=name, container_port=port) for name, port in PORTS.items()],
    )
    return Deployment(
        metadata=ObjectMeta(name=router_name(ingress), labels=labels),
        spec=DeploymentSpec(
            replicas=ingress.spec.replicas,
            selector=LabelSelector(match_labels=labels),
            template=PodTemplateSpec(
                metadata=ObjectMeta(labels=labels), spec=PodSpec(containers=[container])
            ),
        ),
    )


def service_for(ingress: ClusterIngress) -> Service:
    labels = labels_for(ingress)
    return Service(
        metadata=ObjectMeta(name=router_name(ingress), labels=labels),
        spec=ServiceSpec(
            type="LoadBalancer" if is_cloud(ingress) else "ClusterIP",
            external_traffic_policy="Local" if is_cloud(ingress) else None,
            selector=labels,
            ports=[
                ServicePort(name=name, protocol="TCP", port=port, target_port=name)
                for name, port in PORTS.items()
            ],
        ),
    )


def sync_of(children: dict[str, Child[Any]]) -> Verdict:
    errors = [child.error for child in children.values() if child.error]
    if denied := [error.message for error in errors if error.reason == "Forbidden"]:
        return Verdict(False, "Forbidden", "; ".join(denied))
    if taken := [error.message for error in errors if error.reason == "NameTaken"]:
        return Verdict(False, "NameConflict", "; ".join(taken))
    if unsynced := [
        child.error.message if child.error else f"the {kind} is not in place"
        for kind, child in children.items()
        if not child.synced
    ]:
        return Verdict(False, "SyncFailed", "; ".join(unsynced))
    return Verdict(True, "Synced", "the Deployment and the Service match the spec")


def addresses_of(service: Service) -> list[Address]:
    balancer = service.status.load_balancer
    return [
        Address(ip=entry.ip or None, hostname=entry.hostname or None)
        for entry in (balancer and balancer.ingress) or ()
        if entry.ip or entry.hostname
    ]


def has_ready_endpoint(service: Service, ctx: Context) -> bool:
    meta = service.metadata
    slices = ctx.list(EndpointSlice, namespace=meta.namespace, labels={SERVICE_LABEL: meta.name})
    return any(
        endpoint.addresses and not (endpoint.conditions and endpoint.conditions.ready is False)
        for each in slices
        if present(each) and not is_another_services(each, service)
        for endpoint in each.endpoints
    )


def is_another_services(endpoints: EndpointSlice, service: Service) -> bool:
    """The slices of a deleted Service linger for a while beside its successor."""
    owners = endpoints.metadata.owner_references or ()
    return any(owner.kind == "Service" and owner.uid != service.metadata.uid for owner in owners)


def router_name(ingress: ClusterIngress) -> str:
    return f"router-{ingress.metadata.name}"


def labels_for(ingress: ClusterIngress) -> dict[str, str]:
    return {INGRESS_LABEL: ingress.metadata.name}


def is_cloud(ingress: ClusterIngress) -> bool:
    return ingress.spec.high_availability.type == "Cloud"


def is_hidden(kind: type[Resource], ctx: Context) -> bool:
    """A read waits until its watch works. That suits a passing failure, but a denial lasts."""
    return any(problem.reason == "Forbidden" for problem in ctx.problems(kind))


def present(obj: R | None) -> R | None:
    """An object that is being deleted counts as gone."""
    return obj if obj and obj.metadata.deletion_timestamp is None else None


def report(ctx: Context, obj: Resource, type: str, verdict: Verdict) -> None:
    status, reason, message = verdict
    ctx.condition(obj, type, status, reason=reason, message=message, force=True)
