"""One operator for all the tools: each Order's spec says what the controller does for it."""

import json
import os
import subprocess
import sys
from typing import Any

from kubekin import Context, Kind, Operator, Resource, Struct, resource
from kubekin.models.core_v1 import ConfigMap, Namespace, Secret, Service
from kubekin.models.meta_v1 import Condition, ObjectMeta
from kubekin.models.networking_v1 import Ingress

TARGET = __file__
DEPLOYMENT = Kind("apps/v1", "Deployment")
PASSWORD = "hunter2-correct-horse"


class OrderSpec(Struct):
    children: list[dict[str, Any]] = []
    options: dict[str, bool] = {}
    reads: str | None = None  # a Service
    requires: str | None = None  # a Service
    copies: str | None = None  # a Secret
    publishes: str | None = None  # an Ingress
    fails: bool = False


class OrderStatus(Struct):
    note: str | None = None
    conditions: list[Condition] | None = None


@resource("tools.test/v1", define=True, short_names=["ord"])
class Order(Resource):
    spec: OrderSpec = OrderSpec()
    status: OrderStatus | None = None


operator = Operator("orders")


@operator.controller(
    Order,
    reads=[Service, Secret, Ingress],
    owns=[ConfigMap, Secret, Namespace, DEPLOYMENT],
    status=[Order, Ingress],
)
def fill(order: Order, ctx: Context) -> None:
    spec = order.spec
    if spec.requires:
        ctx.require(Service, spec.requires)
    if spec.reads:
        ctx.get(Service, spec.reads)
    if spec.copies:
        password = ctx.require(Secret, spec.copies).data["password"].decode()
        ctx.get(Service, password)
        if spec.fails:
            raise ValueError(f"cannot use {password}")
        ctx.own(ConfigMap(metadata=ObjectMeta(name="url"), data={"url": f"db://a:{password}@db"}))
        ctx.status(order, OrderStatus(note=password))
    if spec.fails:
        raise ValueError("out of stock")
    if spec.publishes and (ingress := ctx.get(Ingress, spec.publishes)):
        ctx.status(ingress, {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}})
    synced = [ctx.own(child, **spec.options).synced for child in spec.children]
    ctx.condition(order, "Ready", all(synced), reason="Filled" if all(synced) else "Filling")


def order(name, *children, namespace=None, **spec):
    spec["children"] = list(children)
    return manifest("tools.test/v1", "Order", name, namespace, spec=spec)


def manifest(api_version, kind, name, namespace=None, **content):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}


def config_map(name, namespace=None, **data):
    return manifest("v1", "ConfigMap", name, namespace, data=data or {"key": "value"})


def secret(name, password=PASSWORD):
    return manifest("v1", "Secret", name, stringData={"password": password})


def service(name):
    return manifest("v1", "Service", name, spec={"ports": [{"port": 80}]})


def ingress(name):
    backend = {"service": {"name": "web", "port": {"number": 80}}}
    return manifest("networking.k8s.io/v1", "Ingress", name, spec={"defaultBackend": backend})


def deployment(name, image="web:1", app="web"):
    pod = {"containers": [{"name": "web", "image": image}]}
    template = {"metadata": {"labels": {"app": app}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": app}}, "template": template}
    return manifest("apps/v1", "Deployment", name, spec=spec)


def as_list(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def spawn(*arguments, log, cwd=None):
    """kubekin in a process of its own, with all its output in the file `log`."""
    with log.open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-m", "kubekin", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=cwd,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )
