"""A router comes up, fails and recovers, and the OperatorStatus tells each part."""

from datetime import timedelta
from typing import TypeVar

from kubekin._demos.stage import Stage
from kubekin.models.apps_v1 import Deployment
from kubekin.models.core_v1 import Service
from kubekin.models.discovery_v1 import Endpoint, EndpointConditions, EndpointSlice
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.operators.cluster_ingress import (
    ClusterIngress,
    ClusterIngressSpec,
    OperatorStatus,
    Settings,
    operator,
)

Reported = TypeVar("Reported", ClusterIngress, OperatorStatus)

_NAMES = {ClusterIngress: "public", OperatorStatus: "cluster-ingress"}
_ROUTER = "router-public"
_GRACE = 3


def play(stage: Stage) -> None:
    stage.install(ClusterIngress, OperatorStatus)
    stage.namespaces("edge")
    stage.start(operator, settings=Settings(degraded_after=timedelta(seconds=_GRACE)))

    _ingress_arrives(stage)
    _router_comes_up(stage)
    _router_fails(stage)
    _cloud_is_left(stage)
    stage.step("A restart writes nothing")
    stage.see_quiet_restart()
    stage.suggest(
        "get clusteringresses,operatorstatuses -A",
        "-n edge edit clusteringress public",
        f"-n edge delete endpointslice {_ROUTER}",
        "get operatorstatus cluster-ingress -o yaml",
    )


def _ingress_arrives(stage: Stage) -> None:
    cluster = stage.cluster
    stage.step("A ClusterIngress gets a router")
    stage.user("creates the ClusterIngress edge/public for apps.example.com")
    spec = ClusterIngressSpec(domain="apps.example.com")
    cluster.create(ClusterIngress(metadata=ObjectMeta(name="public"), spec=spec))
    deployment, service = stage.see(
        "a Deployment and a Service",
        lambda: (cluster.list(Deployment)[0], cluster.list(Service)[0]),
    )
    stage.show("Deployment", f"{deployment.metadata.name}, {deployment.spec.replicas} replicas")
    stage.show("Service", f"{service.metadata.name}, {service.spec.type}")
    _see(stage, "what it waits for", ClusterIngress, Available="LoadBalancerPending")


def _router_comes_up(stage: Stage) -> None:
    cluster = stage.cluster
    stage.step("Its status follows the Service, the endpoints and the Deployment")
    stage.user("gives the Service the IP 192.0.2.1, as a cloud would")
    cluster.patch_status(Service, _ROUTER, {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}})
    ingress = _see(
        stage, "an address, but no Pod behind it", ClusterIngress, Available="NoEndpoints"
    )
    stage.show("addresses", _addresses(ingress))

    stage.user("reports two ready Pods, as Kubernetes' own controllers would")
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 2)
    cluster.patch_status(Deployment, _ROUTER, {"observedGeneration": 1, **counts})
    _set_endpoints(stage, ready=True)
    _see(stage, "an available ClusterIngress", ClusterIngress, Available="Available")
    summary = _see(stage, "a healthy OperatorStatus", OperatorStatus, Progressing="AsExpected")
    stage.show("versions", [f"{v.name} {v.version}" for v in summary.status.versions or ()])


def _router_fails(stage: Stage) -> None:
    stage.step(f"An outage shows at once, and degrades the operator after {_GRACE} s")
    stage.user("makes the endpoints unready")
    _set_endpoints(stage, ready=False)
    _see(stage, "which one is down", OperatorStatus, Available="IngressUnavailable")
    _see(stage, "Degraded, with no further event", OperatorStatus, Degraded="IngressDegraded")
    stage.user("makes them ready again")
    _set_endpoints(stage, ready=True)
    _see(stage, "recovery", OperatorStatus, Degraded="IngressNotDegraded")


def _cloud_is_left(stage: Stage) -> None:
    def converted() -> Service | None:
        service = cluster.list(Service)[0]
        return service if (service.metadata.uid, service.spec.type) == (uid, "ClusterIP") else None

    cluster = stage.cluster
    stage.step("Leaving the cloud changes the Service in place")
    uid = cluster.list(Service)[0].metadata.uid
    stage.user("sets spec.highAvailability.type to UserDefined")
    cluster.patch(ClusterIngress, "public", {"spec": {"highAvailability": {"type": "UserDefined"}}})
    stage.show("type", stage.see("the same Service, with its UID", converted).spec.type)
    stage.see("the address withdrawn", lambda: not _addresses(cluster.list(ClusterIngress)[0]))
    _see(stage, "a ClusterIngress that is still available", ClusterIngress, Available="Available")


def _see(stage: Stage, result: str, kind: type[Reported], **reasons: str) -> Reported:
    """Wait for conditions with these reasons, and show all that the object has."""

    def check() -> Reported | None:
        found = stage.cluster.get(kind, _NAMES[kind])
        said = {c.type: c.reason for c in (found and found.status.conditions) or ()}
        return found if reasons.items() <= said.items() else None

    found = stage.see(result, check)
    for each in found.status.conditions or ():
        detail = f" ({each.message})" if each.message and each.type in reasons else ""
        stage.show(each.type, f"{each.status}, {each.reason}{detail}")
    return found


def _addresses(ingress: ClusterIngress) -> list[str | None]:
    balancer = ingress.status.load_balancer
    return [each.ip for each in (balancer and balancer.ingress) or ()]


def _set_endpoints(stage: Stage, *, ready: bool) -> None:
    meta = ObjectMeta(name=_ROUTER, labels={"kubernetes.io/service-name": _ROUTER})
    endpoints = [
        Endpoint(addresses=[address], conditions=EndpointConditions(ready=ready))
        for address in ("10.1.0.1", "10.1.0.2")
    ]
    stage.cluster.apply(EndpointSlice(metadata=meta, address_type="IPv4", endpoints=endpoints))
