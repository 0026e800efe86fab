"""A CompositeController whose webhook does what Metacontroller cannot."""

import threading
from http.server import ThreadingHTTPServer

from kubekin._demos import metacontroller_hook
from kubekin._demos.stage import Stage
from kubekin._metacontroller.definition import CHAINED_CUSTOMIZE, RELATED_STATUS
from kubekin._metacontroller.models import API_VERSION, MODELS
from kubekin._metacontroller.settings import Settings
from kubekin._metacontroller.supervisor import Supervisor
from kubekin._model.kinds import Json, Resource, resource
from kubekin._model.struct import Struct
from kubekin.models.networking_v1 import Ingress
from kubekin.operators.ingress_istio._istio import Gateway, VirtualService

_GATEWAYS = "istio-ingress"
_ADDRESS = "192.0.2.1"


class RouterSpec(Struct):
    namespace: str
    address: str


class RouterStatus(Struct):
    routes: int | None = None
    observed_generation: int | None = None


@resource("demo.kubekin.dev/v1", scope="Cluster")
class Router(Resource):
    spec: RouterSpec
    status: RouterStatus = RouterStatus()


def play(stage: Stage) -> None:
    cluster = stage.cluster
    stage.install(*MODELS, Router, Gateway, VirtualService)
    stage.namespaces("shop", _GATEWAYS)
    stage.start(Supervisor(Settings()).operator)
    # It serves until the process ends, since the cluster may be kept.
    server = ThreadingHTTPServer(("127.0.0.1", 0), metacontroller_hook.Hook)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    stage.step("A webhook becomes a controller")
    stage.user("creates a CompositeController, and a cluster-scoped Router as its parent")
    cluster.create(_controller(f"http://127.0.0.1:{server.server_port}"))
    cluster.create(_router())
    gateway = stage.see("a Gateway", lambda: cluster.list(Gateway, namespace=_GATEWAYS)[0])
    stage.show("name", f"{gateway.metadata.namespace}/{gateway.metadata.name}")
    stage.show("owner", [f"{o.kind} {o.name}" for o in gateway.metadata.owner_references or ()])
    stage.show("the webhook", metacontroller_hook.__file__)

    stage.step("The hook asks for Ingresses, and then for the Services that they name")
    stage.user("creates the Service shop/web on port 8080, and the Ingress shop/store to it")
    cluster.apply(_service(8080))
    cluster.create(_ingress())
    stage.show("destination", stage.see("a VirtualService", lambda: _route(stage, 8080)))
    stage.user("moves the Service's port to 9090")
    cluster.apply(_service(9090))
    stage.show("destination", stage.see("the new port", lambda: _route(stage, 9090)))

    stage.step("The hook writes the status of an object that is not its parent")
    stage.see("the Router's address on the Ingress", lambda: _addresses(stage) == [_ADDRESS])
    stage.show("status.loadBalancer.ingress", _addresses(stage))

    stage.step("A restart writes only the controller's Events")
    stage.settle()
    before = len(cluster.writes())
    stage.user("stops kubekin, and starts it again with empty caches")
    stage.restart()
    written = {each.resource for each in cluster.writes()[before:]}
    stage.see("no other write in the audit log", lambda: written <= {"events"}, timeout=0)

    stage.step("The parent goes while kubekin is stopped")
    stage.stop()
    stage.user("stops kubekin, deletes the Router, and starts kubekin")
    cluster.delete(Router, "edge")
    stage.restart()
    stage.see("the address withdrawn from the Ingress", lambda: not _addresses(stage))
    stage.see(
        "the Istio objects gone",
        lambda: not cluster.list(Gateway, namespace="*") and not cluster.list(VirtualService),
    )

    if stage.keep:
        stage.step("The Router comes back, for you to play with")
        cluster.create(_router())
        stage.see("its address on the Ingress", lambda: _addresses(stage))
        stage.suggest("get routers,ingresses,gateways,virtualservices -A", "edit router edge")


def _controller(url: str) -> Json:
    istio = {"apiVersion": metacontroller_hook.ISTIO, "updateStrategy": {"method": "InPlace"}}
    annotations = {CHAINED_CUSTOMIZE: "true", RELATED_STATUS: "ingresses.networking.k8s.io"}
    return {
        "apiVersion": API_VERSION,
        "kind": "CompositeController",
        "metadata": {"name": "routers", "annotations": annotations},
        "spec": {
            "generateSelector": True,
            "parentResource": {"apiVersion": "demo.kubekin.dev/v1", "resource": "routers"},
            "childResources": [istio | {"resource": r} for r in ("gateways", "virtualservices")],
            "hooks": {
                name: {"webhook": {"url": f"{url}/{name}"}} for name in ("sync", "customize")
            },
        },
    }


def _router() -> Json:
    return {
        "apiVersion": "demo.kubekin.dev/v1",
        "kind": "Router",
        "metadata": {"name": "edge"},
        "spec": {"namespace": _GATEWAYS, "address": _ADDRESS},
    }


def _ingress() -> Json:
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "Ingress",
        "metadata": {"name": "store"},
        "spec": {"defaultBackend": {"service": {"name": "web", "port": {"name": "http"}}}},
    }


def _service(port: int) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "web"},
        "spec": {"ports": [{"name": "http", "port": port}]},
    }


def _route(stage: Stage, port: int) -> str | None:
    routes = stage.cluster.list(VirtualService)[0].spec.http[0].route or []
    to = routes[0].destination
    return f"{to.host}:{port}" if to.port and to.port.number == port else None


def _addresses(stage: Stage) -> list[str | None]:
    balancer = stage.cluster.list(Ingress)[0].status.load_balancer
    return [each.ip for each in balancer.ingress or ()] if balancer else []
