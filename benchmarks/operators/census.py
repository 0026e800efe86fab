"""Caches every Pod, and publishes a count that needs three fields of each.

`projected` declares just those fields, and `full` uses the generated model.
"""

import os
from typing import Any

import msgspec

from kubekin import Context, Operator, Resource, Struct, Watch, resource
from kubekin.models import core_v1
from kubekin.models.meta_v1 import ObjectMeta

NAMESPACE = os.environ["BENCH_NAMESPACE"]
TALLY = int(os.environ.get("BENCH_TALLY", "0"))  # a file descriptor that takes a byte a run


class PodSpec(Struct):
    node_name: str | None = None


class PodStatus(Struct):
    phase: str | None = None
    pod_ip: str | None = msgspec.field(default=None, name="podIP")


@resource("v1")
class Pod(Resource):
    spec: PodSpec
    status: PodStatus


def census_of(model: type[Any]) -> Operator:
    operator = Operator("census")

    @operator.controller(
        reads=[Watch(model, namespaces=[NAMESPACE])],
        owns=[Watch(core_v1.ConfigMap, namespaces=[NAMESPACE])],
    )
    def count(ctx: Context) -> None:
        if TALLY:
            os.write(TALLY, b".")
        running = sum(
            1
            for pod in ctx.list(model)
            if pod.spec.node_name and pod.status.pod_ip and pod.status.phase == "Running"
        )
        meta = ObjectMeta(name="census", namespace=NAMESPACE)
        ctx.own(core_v1.ConfigMap(metadata=meta, data={"running": str(running)}))

    return operator


projected = census_of(Pod)
full = census_of(core_v1.Pod)
