"""A kind whose objects say, in their spec, what the operator should declare for them."""

from typing import Any

from kubekin import Kind, Operator, Resource, Struct, resource
from kubekin.models.meta_v1 import Condition, ObjectMeta
from kubekin.testing import Running

GROUP = "engine.test"
CONFIG_MAP = Kind("v1", "ConfigMap")
SECRET = Kind("v1", "Secret")
SERVICE = Kind("v1", "Service")
DEPLOYMENT = Kind("apps/v1", "Deployment")
CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")
INGRESS = Kind("networking.k8s.io/v1", "Ingress")
THING = Kind(f"{GROUP}/v1", "Thing")


class ThingSpec(Struct):
    children: list[dict[str, Any]] = []
    options: dict[str, bool] = {}
    fail: bool = False
    value: Any = None


class ThingStatus(Struct):
    id: str | None = None
    count: int | None = None
    errors: dict[str, str] | None = None
    conditions: list[Condition] | None = None


@resource(f"{GROUP}/v1", define=True)
class Thing(Resource):
    spec: ThingSpec = ThingSpec()
    status: ThingStatus | None = None


@resource(f"{GROUP}/v1", scope="Cluster", define=True)
class World(Resource):
    spec: ThingSpec = ThingSpec()


def thing(name, *children, namespace="", labels=None, **spec):
    meta = ObjectMeta(name=name, namespace=namespace, labels=labels or {})
    return Thing(metadata=meta, spec=ThingSpec(children=list(children), **spec))


def manifest(kind, name, namespace=None, **content):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    metadata |= content.pop("metadata", {})
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **content}


def config_map(name, namespace=None, **data):
    return manifest(CONFIG_MAP, name, namespace, data=data or {"key": "value"})


def deployment(name, **container):
    labels = {"app": name}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "main", "image": "image", **container}]},
    }
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}
    return manifest(DEPLOYMENT, name, spec=spec)


def maker(*owns, subject=Thing, name="maker", reports=False):
    """Owns `spec.children`; with `reports`, each child's error goes into `status.errors`."""
    operator = Operator(name)

    @operator.controller(subject, owns=owns or [CONFIG_MAP], status=[Thing] * reports)
    def make(obj, ctx):
        if obj.spec.fail:
            raise RuntimeError("told to fail")
        children = {
            c["metadata"]["name"]: ctx.own(c, **obj.spec.options) for c in obj.spec.children
        }
        if reports:
            errors = {name: c.error.reason for name, c in children.items() if c.error}
            ctx.status(obj, ThingStatus(errors=errors))
            ctx.condition(obj, "Synced", all(child.synced for child in children.values()))

    return operator


def run_once(operator, cluster, **options):
    """Start, settle and stop. Returns the writes made, other than Events."""
    before = len(cluster.writes())
    with Running(operator, cluster.kubeconfig, **options) as running:
        running.settle()
    return [write for write in cluster.writes()[before:] if write.resource != "events"]


def assert_quiet(operator, cluster, **options):
    """A restart writes nothing, not even an Event."""
    before = cluster.writes()
    run_once(operator, cluster, **options)
    assert cluster.writes()[len(before) :] == []


def writes_to(cluster, plural, name=None):
    return [w for w in cluster.writes() if w.resource == plural and name in (None, w.name)]


def names(cluster, kind=CONFIG_MAP, namespace=None):
    return [obj["metadata"]["name"] for obj in cluster.list(kind, namespace=namespace)]


def uid(cluster, kind, name, namespace=None):
    return cluster.get(kind, name, namespace=namespace)["metadata"]["uid"]


def event(cluster, name, reason):
    """Wait for an Event, and return its message."""
    return cluster.wait(lambda: [e for e in cluster.events(name) if e.reason == reason])[-1].message


def allow(*resources, verbs=("*",)):
    return {"apiGroups": ["*"], "resources": list(resources), "verbs": list(verbs)}
