"""Real HTTP hooks on loopback, and the objects that the tests share."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import msgspec

from kubekin import Kind, Resource, resource
from kubekin._metacontroller.merge import LAST_APPLIED
from kubekin._metacontroller.models import API_VERSION
from kubekin._metacontroller.settings import Settings
from kubekin._metacontroller.supervisor import Supervisor
from kubekin._model.selectors import selector_of
from kubekin.testing import Running

GROUP = "metacontroller.example.com"
THING, FLEET = Kind(f"{GROUP}/v1", "Thing"), Kind(f"{GROUP}/v1", "Fleet")
COMPOSITE = Kind(API_VERSION, "CompositeController")
DECORATOR = Kind(API_VERSION, "DecoratorController")
REVISION = Kind(API_VERSION, "ControllerRevision")
CONFIG_MAP, SECRET, POD = Kind("v1", "ConfigMap"), Kind("v1", "Secret"), Kind("v1", "Pod")
SERVICE, NAMESPACE = Kind("v1", "Service"), Kind("v1", "Namespace")
DEPLOYMENT, INGRESS = Kind("apps/v1", "Deployment"), Kind("networking.k8s.io/v1", "Ingress")


class _Open(Resource):
    spec: dict[str, Any] = {}
    status: dict[str, Any] | None = None


@resource(f"{GROUP}/v1", define=True)
class Thing(_Open):
    pass


@resource(f"{GROUP}/v1", define=True, scope="Cluster")
class Fleet(_Open):
    pass


@resource(f"{GROUP}/v1", define=True, status_subresource=False)
class Plain(_Open):
    pass


class Reply(NamedTuple):
    status: int = 200
    body: Any = b""  # bytes, or an iterable of them
    headers: dict = {}


class Call(NamedTuple):
    request: dict
    headers: Any
    at: float
    peer: Any


class Hook:
    """`answer(request)` returns JSON or a `Reply`, and may be swapped at any time."""

    def __init__(self, url, answer):
        self.url = url
        self.answer = answer
        self.calls = []

    @property
    def last(self):
        return self.calls[-1].request

    def spec(self, version="v1", **webhook):
        return {"version": version, "webhook": {"url": self.url, **webhook}}


class HookServer(ThreadingHTTPServer):
    """It speaks HTTP/1.0 and ends each answer by closing, as the simplest hooks do."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.hooks = {}
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def hook(self, answer):
        path = f"/{len(self.hooks)}"
        self.hooks[path] = Hook(self.origin + path, answer)
        return self.hooks[path]

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server.hooks[self.path]
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        peer = getattr(self.connection, "getpeercert", lambda: None)()
        answer = hook.answer
        hook.calls.append(Call(request, self.headers, time.monotonic(), peer))
        reply = answer(request) if callable(answer) else answer
        if not isinstance(reply, Reply):
            reply = Reply(body=json.dumps(reply).encode())
        with contextlib.suppress(OSError):  # the caller may have given up
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            for part in [reply.body] if isinstance(reply.body, bytes) else reply.body:
                self.wfile.write(part)


class World:
    """One test's controllers. They are cluster-scoped, so a label keeps them to this test."""

    def __init__(self, cluster, server):
        self.cluster = cluster
        self.hook = server.hook
        self.name = cluster.namespace
        self.labels = {"test": self.name}

    def run(self, kubeconfig=None, **settings):
        settings = {"qps": -1, "targets": selector_of(self.labels), **settings}
        self.supervisor = Supervisor(Settings(**settings))
        return Running(self.supervisor.operator, kubeconfig or self.cluster.kubeconfig)

    def composite(self, sync, *children, parent=THING, **more):
        parent = parent if isinstance(parent, dict) else rule(parent)
        spec = {"parentResource": parent, "childResources": list(children)}
        return self._controller(COMPOSITE, sync, **{"generateSelector": True, **spec, **more})

    def decorator(self, sync, targets, *attachments, **more):
        spec = {"resources": targets, "attachments": list(attachments)}
        return self._controller(DECORATOR, sync, **spec, **more)

    def _controller(self, kind, sync, *, name=None, annotations=None, **spec):
        given = {"sync": sync, **{k: spec.pop(k, None) for k in ("finalize", "customize")}}
        hooks = {k: v.spec() if isinstance(v, Hook) else v for k, v in given.items() if v}
        metadata = {"labels": self.labels, "annotations": annotations or {}}
        spec = {"hooks": hooks, **spec} if hooks else spec
        return self.cluster.apply(make(kind, name or self.name, metadata, spec=spec))

    def parent(self, name="a", kind=THING, metadata=None, **spec):
        return self.cluster.apply(make(kind, name, self.labels_in(metadata), spec=spec))

    def labels_in(self, metadata):
        metadata = metadata or {}
        return metadata | {"labels": self.labels | metadata.get("labels", {})}

    def touch(self, name="a", kind=THING):
        """Cause a sync, and change nothing that matters."""
        patch = {"metadata": {"annotations": {"touched": str(time.monotonic())}}}
        self.cluster.patch(kind, name, patch)

    def writes(self):
        return [each for each in self.cluster.writes() if each.resource != "events"]

    def samples(self):
        return [each for family in self.supervisor.collect() for each in family.samples]

    def said(self, reason, text="", name="a", namespace=None):
        """Wait for an Event, and return it."""
        return self.cluster.wait(lambda: self.events(reason, text, name, namespace)[0])

    def events(self, reason, text="", name="a", namespace=None):
        events = self.cluster.events(name, namespace=namespace)
        return [each for each in events if each.reason == reason and text in each.message]

    def controller_said(self, reason, text="", name=None):
        return self.said(reason, text, name or self.name, "default")

    def names(self, kind, **where):
        return [each["metadata"]["name"] for each in self.cluster.list(kind, **where)]

    def versions(self, *kinds):
        found = [each["metadata"] for kind in kinds for each in self.cluster.list(kind)]
        return {each["uid"]: each["resourceVersion"] for each in found}


def rule(kind, method=None, **more):
    plural = kind.kind.lower() + ("es" if kind.kind.endswith("s") else "s")
    strategy = {"updateStrategy": {"method": method}} if method else {}
    return {"apiVersion": kind.api_version, "resource": plural, **strategy, **more}


def make(kind, name, metadata=None, **fields):
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **fields}


def config_map(name, metadata=None, **data):
    return make(CONFIG_MAP, name, metadata, **({"data": data} if data else {}))


def ingress(name, service="web", metadata=None):
    backend = {"service": {"name": service, "port": {"number": 80}}}
    return make(INGRESS, name, metadata, spec={"defaultBackend": backend})


def pod(name, image, labels=None):
    spec = {"containers": [{"name": "main", "image": image}]}
    return make(POD, name, {"labels": labels} if labels else None, spec=spec)


def owner(parent):
    return {
        "apiVersion": parent["apiVersion"],
        "kind": parent["kind"],
        "name": parent["metadata"]["name"],
        "uid": parent["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def uid(obj):
    return obj["metadata"]["uid"]


def last_applied(obj):
    return msgspec.json.decode(obj["metadata"]["annotations"][LAST_APPLIED])
