"""Each Widget gets a ConfigMap and a status."""

import os

from kubekin import Context, Operator, Resource, Struct, resource
from kubekin.models.core_v1 import ConfigMap
from kubekin.models.meta_v1 import ObjectMeta

TALLY = int(os.environ.get("BENCH_TALLY", "0"))  # a file descriptor that takes a byte a run


class Value(Struct):
    value: str = ""


@resource("bench.kubekin.dev/v1")
class Widget(Resource):
    spec: Value
    status: Value | None = None


operator = Operator("widgets")


@operator.controller(Widget, owns=[ConfigMap], status=[Widget])
def publish(widget: Widget, ctx: Context) -> None:
    if TALLY:
        os.write(TALLY, b".")
    meta = ObjectMeta(name=widget.metadata.name, namespace=widget.metadata.namespace)
    ctx.own(ConfigMap(metadata=meta, data={"value": widget.spec.value}))
    ctx.status(widget, Value(value=widget.spec.value))
