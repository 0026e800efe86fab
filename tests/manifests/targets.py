"""Operators whose declarations the tests turn into RBAC."""

import os

from msgspec import field

from engine.support import CLUSTER_ROLE, Thing, World
from kubekin import Kind, Operator, Resource, Struct, Watch, resource
from kubekin.models.core_v1 import ConfigMap, Pod, Secret


@resource("v1")
class Node(Resource):
    """A projection that does not say its scope."""


class Settings(Struct):
    vault: str = field(default_factory=lambda: os.environ.get("POD_NAMESPACE", "default"))
    greeting: str = ""
    token: str = ""


operator = Operator("sample", settings=Settings)
operator.needs(Pod, "create", subresource="eviction", operation="evict")


@operator.controller(
    Thing,
    reads=[Node, Watch(Secret, namespaces=lambda settings: [settings.vault])],
    owns=[ConfigMap],
    status=[Thing],
    operation="make",
)
def make(obj, ctx):
    pass


@operator.effect(World, operation="evict")
def evict(obj, ctx):
    pass


@evict.cleanup
def forget(obj, ctx):
    pass


untyped = Operator("untyped")


@untyped.controller(
    Kind("manifests.test/v1", "Mouse"), reads=[CLUSTER_ROLE, Kind("v1", "Endpoints")]
)
def watch(obj, ctx):
    pass
