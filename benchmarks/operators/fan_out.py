"""Each Widget reads the ConfigMap that it names, and has a copy of it unless it is empty.

The output is a child: a status would change the subject, and so run its function once more.
"""

import os

from kubekin import Context, Operator, Resource, Struct, resource
from kubekin.models.core_v1 import ConfigMap
from kubekin.models.meta_v1 import ObjectMeta

TALLY = int(os.environ["BENCH_TALLY"])  # a file descriptor that takes a byte a run


class WidgetSpec(Struct):
    source: str


@resource("bench.kubekin.dev/v1")
class Widget(Resource):
    spec: WidgetSpec


operator = Operator("fan-out")


@operator.controller(Widget, reads=[ConfigMap], owns=[ConfigMap])
def mirror(widget: Widget, ctx: Context) -> None:
    os.write(TALLY, b".")
    if data := ctx.require(ConfigMap, widget.spec.source).data:
        meta = ObjectMeta(name=widget.metadata.name, namespace=widget.metadata.namespace)
        ctx.own(ConfigMap(metadata=meta, data=data))
