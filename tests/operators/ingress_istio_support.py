"""A cluster with the Ingress operator on it, and short ways to write and read its objects."""

import base64
import contextlib
import hashlib
import time
from datetime import datetime

from kubekin import Kind
from kubekin.operators import ingress_istio
from kubekin.operators.ingress_istio import _istio
from kubekin.testing import Running
from upstream import crds_for

INGRESS = Kind("networking.k8s.io/v1", "Ingress")
CLASS = Kind("networking.k8s.io/v1", "IngressClass")
GATEWAY = Kind("networking.istio.io/v1", "Gateway")
VIRTUAL_SERVICE = Kind("networking.istio.io/v1", "VirtualService")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")

HOST = "shop.example.com"
NAME = "shop-example-com-951623a26f"
OURS = "kubekin.dev/istio"
IS_DEFAULT = "ingressclass.kubernetes.io/is-default-class"
CLASS_ANNOTATION = "kubernetes.io/ingress.class"
ADDRESS = [{"ip": "192.0.2.1"}]


def backend(service="web", port=8080):
    return {
        "service": {"name": service, "port": {"name" if isinstance(port, str) else "number": port}}
    }


def path(text, service="web", port=8080, type="Prefix"):
    return {"path": text, "pathType": type, "backend": backend(service, port)}


def rule(*paths, host=HOST):
    return ({"host": host} if host else {}) | ({"http": {"paths": list(paths)}} if paths else {})


def encoded(data):
    return {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}


def uid(obj):
    return obj["metadata"]["uid"]


def next_second(obj):
    """Creation times are whole seconds, so only then is a new object younger than `obj`."""
    created = datetime.fromisoformat(obj["metadata"]["creationTimestamp"]).timestamp()
    while (left := created + 1.01 - time.time()) > 0:
        time.sleep(left)


class World:
    """Each reading first waits until the operator, if it runs, is at rest.

    `shop` sorts before `blog`, so of two Ingresses made in one second the shop's is the older.
    """

    def __init__(self, cluster):
        self.cluster = cluster
        self.shop = cluster.namespace
        self.blog = cluster.new_namespace(prefix="weblog")
        self.edge = cluster.new_namespace(prefix="edge")
        self.ours = f"istio-{self.shop}"
        self.running = None
        self._settings = {"gateway_namespace": self.edge}
        self._classes = set()
        self._operator = contextlib.ExitStack()

    def start(self, kubeconfig=None, **settings):
        self.stop()
        self._settings |= settings
        running = Running(
            ingress_istio.operator,
            kubeconfig or self.cluster.kubeconfig,
            settings=ingress_istio.Settings(**self._settings),
        )
        self.running = self._operator.enter_context(running)
        self.settle()

    def stop(self):
        self.running = None
        self._operator.close()

    def settle(self):
        if self.running:
            self.running.settle()

    def writes(self):
        self.settle()
        return self.cluster.writes()

    def put(self, kind, name, namespace=None, metadata=None, **body):
        metadata = {"name": name, **(metadata or {})}
        if kind != CLASS:
            metadata["namespace"] = namespace or self.shop
        head = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
        return self.cluster.apply(head | body)

    def ingress_class(self, name, controller=OURS, *, default=None):
        self._classes.add(name)
        annotations = {} if default is None else {IS_DEFAULT: default}
        spec = {"controller": controller}
        return self.put(CLASS, name, metadata={"annotations": annotations}, spec=spec)

    def ingress(self, name, *rules, namespace=None, metadata=None, **spec):
        self.settle()  # Or a slower watch would make it warn of what is already there.
        spec = {"ingressClassName": self.ours, "rules": list(rules)} | spec
        spec = {key: value for key, value in spec.items() if value}
        return self.put(INGRESS, name, namespace, metadata, spec=spec)

    def service(self, name, namespace=None, **ports):
        ports = [{"name": key, "port": port, "targetPort": 3000} for key, port in ports.items()]
        return self.put(SERVICE, name, namespace, spec={"ports": ports})

    def balancer(self, *addresses, name="istio-ingressgateway", **spec):
        spec = {"type": "LoadBalancer", "ports": [{"port": 80}]} | spec
        self.put(SERVICE, name, self.edge, spec=spec)
        status = {"loadBalancer": {"ingress": list(addresses)}}
        self.cluster.patch_status(SERVICE, name, status, namespace=self.edge)

    def certificate(self, name="cert", namespace=None, version="1"):
        data = encoded({"tls.crt": f"certificate-{version}", "tls.key": f"private-key-{version}"})
        return self.put(SECRET, name, namespace, type="kubernetes.io/tls", data=data)

    def copy_name(self, name="cert", namespace=None):
        source = f"{namespace or self.shop}/{name}"
        return f"kubekin-tls-{hashlib.sha256(source.encode()).hexdigest()[:10]}"

    def get(self, kind, name, namespace=None):
        self.settle()
        return self.cluster.get(kind, name, namespace=namespace)

    def gateway(self, name=NAME):
        return self.get(GATEWAY, name, self.edge)

    def virtual_service(self, name=NAME, namespace=None):
        return self.get(VIRTUAL_SERVICE, name, namespace)

    def routes(self, name=NAME, namespace=None):
        """Each route in short, such as "=/api /api/* -> web:8080"."""
        return [_short(route) for route in self.virtual_service(name, namespace)["spec"]["http"]]

    def credential(self, name=NAME):
        servers = self.gateway(name)["spec"]["servers"]
        return servers[1]["tls"]["credentialName"] if servers[1:] else None

    def children(self):
        """The kind, namespace and name of all that bears the operator's label."""
        self.settle()
        labels = {"app.kubernetes.io/managed-by": "kubekin-ingress"}
        return {
            (kind.kind, each["metadata"]["namespace"], each["metadata"]["name"])
            for kind in (GATEWAY, VIRTUAL_SERVICE, SECRET)
            for each in self.cluster.list(kind, namespace="*", labels=labels)
        }

    def pair(self, name=NAME, namespace=None):
        return {("Gateway", self.edge, name), ("VirtualService", namespace or self.shop, name)}

    def addresses(self, name, namespace=None):
        return (
            self.get(INGRESS, name, namespace)["status"].get("loadBalancer", {}).get("ingress", [])
        )

    def warnings(self, name=None, namespace=None):
        self.settle()
        events = self.cluster.events(name, namespace=namespace)
        return {each.reason for each in events if each.warning}

    def close(self):
        self.stop()
        for name in self._classes:
            self.cluster.delete(CLASS, name)


@contextlib.contextmanager
def running_world(cluster):
    """However a test leaves the cluster, a restart on it must write nothing."""
    cluster.install_crds(*crds_for(_istio.Gateway, _istio.VirtualService))
    with contextlib.closing(World(cluster)) as world:
        world.ingress_class(world.ours)
        world.start()
        yield world
        before = world.writes()
        world.start()
        assert world.writes()[len(before) :] == []


def _short(route):
    uris = [match["uri"] for match in route["match"]]
    matches = " ".join(f"={u['exact']}" if "exact" in u else f"{u['prefix']}*" for u in uris)
    if "directResponse" in route:
        assert "route" not in route
        return f"{matches} -> {route['directResponse']['status']}"
    [target] = [each["destination"] for each in route["route"]]
    return f"{matches} -> {target['host'].partition('.')[0]}:{target['port']['number']}"
