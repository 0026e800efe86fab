"""Manifests in few words, and an engine that is fed without a cluster."""

import runpy
import types
from pathlib import Path

from kubekin import Kind, Operator
from kubekin.topology import Locator

benchmark = types.SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "topology.py"))
)
Feed = benchmark.Feed

GROUP = "gateway.networking.k8s.io"
CLASS, GATEWAY, HTTP, GRPC, GRANT = (
    Kind(f"{GROUP}/v1", kind)
    for kind in ("GatewayClass", "Gateway", "HTTPRoute", "GRPCRoute", "ReferenceGrant")
)
SERVICE, NAMESPACE = Kind("v1", "Service"), Kind("v1", "Namespace")
UNTYPED = [CLASS, GATEWAY, HTTP, GRPC, SERVICE]
POLICY = Kind("topology.test/v1", "ColourPolicy")


def manifest(kind, name, namespace="shop", *, meta=None, status=None, **spec):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **(meta or {})}
    head = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata}
    return head | {"spec": spec} | ({"status": status} if status else {})


def gateway_class(name="edge"):
    return manifest(CLASS, name, None, controllerName="example.com/edge")


def listener(name, port=80, protocol="HTTP", **more):
    return {"name": name, "port": port, "protocol": protocol, **more}


def gateway(*listeners, name="gw", namespace="shop"):
    listeners = list(listeners or [listener("a")])
    return manifest(GATEWAY, name, namespace, gatewayClassName="edge", listeners=listeners)


def route(*parents, name="r", namespace="shop", kind=HTTP, backends=(), **spec):
    spec.setdefault("rules", [{"backendRefs": list(backends)}])
    return manifest(kind, name, namespace, parentRefs=list(parents or [{"name": "gw"}]), **spec)


def service(*ports, name="web", namespace="shop"):
    return manifest(SERVICE, name, namespace, ports=list(ports or [{"name": "http", "port": 80}]))


def namespace(name, **labels):
    return manifest(NAMESPACE, name, None, meta={"labels": labels})


def grant(*, name="g", namespace="db", source="shop", kind="HTTPRoute", to=None, **more):
    spec = {
        "from": [{"group": GROUP, "kind": kind, "namespace": source}],
        "to": [{"group": "", "kind": "Service", **(to or {})}],
    }
    return manifest(GRANT, name, namespace, **spec) | more


def target(kind, name, section=None):
    named = {"group": kind.group, "kind": kind.kind, "name": name}
    return named | ({"sectionName": section} if section else {})


def policy(name, *targets, day=1, meta=None, **spec):
    meta = {"creationTimestamp": f"2024-01-{day:02}T00:00:00Z", **(meta or {})}
    return manifest(POLICY, name, meta=meta, targetRefs=list(targets), **spec)


def at(kind, name, section=None, namespace="shop"):
    return Locator.named(kind, name, namespace=namespace, section=section)


def short(nodes):
    """`name#section` of each node."""
    return [node.name + (f"#{node.section}" if node.section else "") for node in nodes]


def edges(graph):
    return [(node, child) for node in graph.nodes() for child in graph.children(node)]


def reasons(graph, node=None):
    return [each.reason for each in graph.unresolved(node)]


def watching(topology, question, objects=()):
    """A feed, and the answer that each run of a controller got."""
    operator, answers = Operator("watcher"), []

    @operator.controller(reads=topology.reads)
    def ask(ctx):
        answers.append(question(topology.read(ctx)))

    return Feed(operator, objects), answers
