"""Reads every Secret in the cluster, through a model that leaves their data out."""

from engine.support import Thing
from kubekin import Operator, Resource, resource


@resource("v1")
class Secret(Resource):
    type: str


operator = Operator("secret-types")


@operator.controller(Thing, reads=[Secret], status=[Thing])
def count(obj, ctx):
    ctx.status(obj, {"count": len(ctx.list(Secret, namespace=obj.metadata.namespace))})
