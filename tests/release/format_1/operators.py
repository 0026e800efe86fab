"""The operators that wrote stored.yaml. What they declare is frozen with it.

With `declaring=False` each keeps its names and kinds, and wants nothing.
"""

from typing import Any

from kubekin import Kind, Operator, ReplicaStatus, Resource, Struct, Watch, index, resource
from kubekin.models.apps_v1 import Deployment, DeploymentSpec
from kubekin.models.core_v1 import ConfigMap, Container, PodSpec, PodTemplateSpec, Secret
from kubekin.models.meta_v1 import Condition, LabelSelector, ObjectMeta
from kubekin.models.rbac_v1 import ClusterRole

HOME, AWAY = "home", "away"
GADGET = Kind("format.test/v1", "Gadget")
LONG = "a-name-that-goes-on" + "-and-on" * 17


class WidgetStatus(Struct):
    note: str | None = None
    account: str | None = None
    conditions: list[Condition] | None = None


@resource("format.test/v1")
class Widget(Resource):
    spec: dict[str, Any] = {}
    status: WidgetStatus | None = None


@resource("format.test/v1", scope="Cluster")
class World(Resource):
    pass


class RuleStatus(Struct):
    by_pod: list[ReplicaStatus] | None = None


@resource("format.test/v1")
class Rule(Resource):
    status: RuleStatus | None = None


def config_map(name, namespace=HOME):
    meta = ObjectMeta(name=name, namespace=namespace)
    return ConfigMap(metadata=meta, data={"z": "ünï <&>", "a": ""})


def deployment(name):
    template = PodTemplateSpec(
        metadata=ObjectMeta(labels={"app": name}),
        spec=PodSpec(containers=[Container(name="main", image="image")]),
    )
    selector = LabelSelector(match_labels={"app": name})
    spec = DeploymentSpec(replicas=0, selector=selector, template=template)
    return Deployment(metadata=ObjectMeta(name=name), spec=spec)


def whole(*, declaring=True, cleaned=None):
    """Serves the whole cluster."""
    operator = Operator("whole")
    ours = Watch(GADGET, entries={"parents.controllerName": "format.test/whole"})

    @operator.controller(
        Widget, owns=[ConfigMap, Secret, Deployment, ClusterRole], status=[Widget, ours]
    )
    def make(widget, ctx):
        if not declaring:
            return
        name = widget.metadata.name
        if name in ("first", "second"):
            ctx.own(config_map("shared-by-references"))
            ctx.own(config_map("shared-by-labels", AWAY))
        if name == "first":
            ctx.own(deployment("referenced"))
            ctx.own(Secret(metadata=ObjectMeta(name="secret"), data={"key": b"not a secret"}))
            ctx.own(ClusterRole(metadata=ObjectMeta(name="cluster-scoped")))
            ctx.status(widget, WidgetStatus(note="own"))
            ctx.condition(widget, "Ready", True, reason="Made")
            gadget = ctx.require(GADGET, "related")
            ctx.status(gadget, {"note": "x", "parents": [{"controllerName": "format.test/whole"}]})
            ctx.condition(gadget, "Seen", True, reason="Seen")
        if name == "leaving":
            ctx.own(config_map("unreferenced", AWAY))
            ctx.own(config_map("outliving"), outlive=True)

    @operator.controller(World, owns=[ConfigMap])
    def spread(world, ctx):
        if declaring:
            ctx.own(config_map("of-a-cluster-scoped-subject"))

    @index(Widget)
    def by_team(widget):
        return ["équipe/rouge"]

    @operator.controller(by_team, owns=[ConfigMap])
    def team(key, ctx):
        if declaring:
            ctx.own(config_map("of-an-index-key"))

    @operator.controller(owns=[ConfigMap])
    def summary(ctx):
        if declaring:
            ctx.own(config_map("of-the-whole-cluster"))

    @operator.effect(Widget, status=[Widget])
    async def account(widget, ctx):
        if declaring and widget.metadata.name == "second":
            ctx.status(widget, WidgetStatus(account="made"))

    if declaring:

        @account.cleanup
        async def close(widget, ctx):
            cleaned.append(widget.metadata.name)

    return operator


LIMITS = {"namespaces": [HOME, AWAY], "selector": "shard=one,!retired"}


def limited(*, declaring=True):
    """Runs under `LIMITS`, and its names are too long for every mark."""
    operator = Operator("limited")
    labelled = Watch(Widget, labels="tier in (gold, bronze)")
    named = Watch(Widget, labels="tier in (gold, bronze)", fields="metadata.name=second")

    @operator.controller(named, name=LONG, owns=[ConfigMap], status=[GADGET], operation="sync")
    def make(widget, ctx):
        if declaring:
            ctx.own(config_map("of-a-partition", AWAY))
            ctx.status(ctx.require(GADGET, "related"), {"limited": "x"})

    @operator.effect(labelled, name=f"{LONG}-effect", operation="sync")
    async def hold(widget, ctx):
        pass

    if declaring:
        hold.cleanup(lambda widget, ctx: None)
    return operator


REPLICA = {"replica_id": "replica-0", "replica_namespace": HOME}


def loading():
    """Runs as `REPLICA`."""
    operator = Operator("loading")

    @operator.load(Rule, operation="serve")
    async def load(rule, ctx):
        if rule.metadata.name != "short":
            ctx.fail("too long", type="Length")

    return operator
