"""The life of one Ingress."""

from kubekin._demos.stage import Stage
from kubekin._model.kinds import Json
from kubekin.models.core_v1 import Service
from kubekin.models.networking_v1 import Ingress
from kubekin.operators.ingress_istio import Settings, operator
from kubekin.operators.ingress_istio._istio import Gateway, VirtualService

_SETTINGS = Settings()
_GATEWAYS = _SETTINGS.gateway_namespace

_CLASS: Json = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "IngressClass",
    "metadata": {"name": "istio"},
    "spec": {"controller": "kubekin.dev/istio"},
}
_BACKEND = {"service": {"name": "web", "port": {"name": "http"}}}
_PATH = {"pathType": "Prefix", "path": "/api", "backend": _BACKEND}
_INGRESS: Json = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "Ingress",
    "metadata": {"name": "store", "namespace": "shop"},
    "spec": {
        "ingressClassName": "istio",
        "rules": [{"host": "shop.example.com", "http": {"paths": [_PATH]}}],
    },
}


def play(stage: Stage) -> None:
    stage.install(Gateway, VirtualService)
    stage.namespaces("shop", _GATEWAYS)
    stage.cluster.apply(_CLASS)
    stage.cluster.apply(_service("shop", "web", 8080))
    stage.cluster.apply(_service(_GATEWAYS, _SETTINGS.gateway_service, 80, "LoadBalancer"))
    stage.start(operator, settings=_SETTINGS)

    name = _ingress_arrives(stage)
    _port_moves(stage)
    _child_returns(stage, name)
    _address_arrives(stage)
    stage.step("A restart writes nothing")
    stage.see_quiet_restart()
    _ingress_goes(stage)

    if stage.keep:
        stage.step("The Ingress comes back, for you to play with")
        stage.user("creates the Ingress again")
        stage.cluster.create(_INGRESS)
        stage.see("its Gateway and VirtualService", lambda: _counts(stage) == (1, 1))
        stage.suggest(
            "get ingresses,gateways,virtualservices -A",
            "-n shop edit ingress store",
            "-n shop get virtualservices -o yaml",
        )


def _ingress_arrives(stage: Stage) -> str:
    cluster = stage.cluster
    stage.step("An Ingress becomes a Gateway and a VirtualService")
    stage.user("creates the Ingress shop/store: shop.example.com/api to web:http")
    cluster.create(_INGRESS)

    gateway = stage.see(
        "a Gateway, in another namespace", lambda: cluster.list(Gateway, namespace=_GATEWAYS)[0]
    )
    server = gateway.spec.servers[0]
    stage.show("name", f"{gateway.metadata.namespace}/{gateway.metadata.name}")
    stage.show("port", f"{server.port.number} {server.port.protocol}")
    stage.show("hosts", server.hosts)

    routes = stage.see("a VirtualService, beside the Ingress", lambda: _routing_to(stage, 8080))
    uris = [match.uri for match in routes.spec.http[0].match or () if match.uri]
    stage.show("name", f"{routes.metadata.namespace}/{routes.metadata.name}")
    stage.show("gateways", routes.spec.gateways)
    stage.show("match", [f"exact {u.exact}" if u.exact else f"prefix {u.prefix}" for u in uris])
    stage.show("destination", _destinations(routes))
    return gateway.metadata.name


def _port_moves(stage: Stage) -> None:
    stage.step("A Service's port moves, and the route follows")
    stage.user("moves the port 'http' of the Service web from 8080 to 9090")
    stage.cluster.apply(_service("shop", "web", 9090))
    routes = stage.see(
        "the new port, with no edit of the Ingress", lambda: _routing_to(stage, 9090)
    )
    stage.show("destination", _destinations(routes))


def _child_returns(stage: Stage, name: str) -> None:
    def gateway() -> Gateway | None:
        return stage.cluster.get(Gateway, name, namespace=_GATEWAYS)

    def replacement() -> Gateway | None:
        new = gateway()
        return (
            new if new and new.metadata.uid != old.metadata.uid and new.spec == old.spec else None
        )

    stage.step("A deleted child returns")
    old = stage.cluster.wait(gateway)
    stage.user("deletes the Gateway")
    stage.cluster.delete(Gateway, name, namespace=_GATEWAYS)
    new = stage.see("a new Gateway with the same spec", replacement)
    stage.show("old UID", old.metadata.uid)
    stage.show("new UID", new.metadata.uid)


def _address_arrives(stage: Stage) -> None:
    def addresses() -> list[str | None] | None:
        ingress = stage.cluster.get(Ingress, "store")
        balancer = ingress.status.load_balancer if ingress else None
        found = [each.ip for each in balancer.ingress or ()] if balancer else []
        return found if found == ["192.0.2.1"] else None

    stage.step("The gateway's address reaches the Ingress")
    stage.user("gives the gateway's Service the IP 192.0.2.1, as a cloud would")
    status = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
    stage.cluster.patch_status(Service, _SETTINGS.gateway_service, status, namespace=_GATEWAYS)
    stage.show("status.loadBalancer.ingress", stage.see("the address on the Ingress", addresses))


def _ingress_goes(stage: Stage) -> None:
    stage.step("The Ingress goes, and so do its objects")
    before = _counts(stage)
    stage.user("deletes the Ingress")
    stage.cluster.delete(Ingress, "store")
    stage.see("nothing left behind, in any namespace", lambda: _counts(stage) == (0, 0))
    for kind, was, now in zip(("Gateways", "VirtualServices"), before, _counts(stage), strict=True):
        stage.show(kind, f"{now} (was {was})")


def _service(namespace: str, name: str, port: int, type: str = "ClusterIP") -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"type": type, "ports": [{"name": "http", "port": port}]},
    }


def _routing_to(stage: Stage, port: int) -> VirtualService | None:
    routes = stage.cluster.list(VirtualService)[0]
    return routes if _destinations(routes) == [f"web.shop.svc.cluster.local:{port}"] else None


def _destinations(routes: VirtualService) -> list[str]:
    targets = [each.destination for route in routes.spec.http for each in route.route or ()]
    return [f"{each.host}:{each.port.number}" for each in targets if each.port]


def _counts(stage: Stage) -> tuple[int, int]:
    cluster = stage.cluster
    return len(cluster.list(Gateway, namespace="*")), len(
        cluster.list(VirtualService, namespace="*")
    )
