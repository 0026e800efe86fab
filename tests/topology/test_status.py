"""A policy controller written on the topology, on the real control plane."""

from typing import Annotated, Any

import pytest
from msgspec import Meta

from kubekin import Operator, Resource, Struct, Watch, derived, resource
from kubekin.models.core_v1 import ConfigMap
from kubekin.models.gateway_v1 import Gateway, GatewayClass, GRPCRoute, HTTPRoute
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.testing import Cluster, Running
from kubekin.topology import AncestorStatus, Locator, PolicyKind, Topology
from topology.support import GATEWAY, HTTP, POLICY, gateway, policy, route, target
from upstream import crds_for

OURS = "topology.test/colours"


class ColourStatus(Struct):
    ancestors: Annotated[list[AncestorStatus], Meta(max_length=16)] | None = None


@resource(POLICY.api_version, define=True)
class ColourPolicy(Resource):
    spec: dict[str, Any]
    status: ColourStatus | None = None


topology = Topology(policies=[PolicyKind(ColourPolicy, controller_name=OURS)])
operator = Operator("colours")


@operator.controller(
    ColourPolicy,
    reads=topology.reads,
    status=[Watch(ColourPolicy, entries={"ancestors.controllerName": OURS})],
)
def ancestors(policy, ctx):
    ctx.status(policy, ColourStatus(ancestors=topology.read(ctx).ancestor_status(policy)))


@operator.controller(Gateway, reads=topology.reads, status=[Gateway])
def gateways(gateway, ctx):
    topology.read(ctx).mark_affected(ctx, gateway, ColourPolicy)


@derived
def colours(ctx, route):
    graph = topology.read(ctx)
    found = {
        p[-2].name: graph.effective(p, ColourPolicy)
        for p in graph.targetables.paths_to(route)
        if len(p) > 1
    }
    return {name: each.rules["colour"].upper() for name, each in found.items() if each}


@operator.controller(HTTPRoute, reads=topology.reads, owns=[ConfigMap])
def routes(route, ctx):
    for name, colour in colours(ctx, Locator.of(route)).items():
        ctx.own(ConfigMap(metadata=ObjectMeta(name=name), data={"colour": colour}))


@pytest.fixture(scope="module", autouse=True)
def crds(control_plane):
    models = GatewayClass, Gateway, HTTPRoute, GRPCRoute, ColourPolicy
    Cluster(control_plane).install_crds(*crds_for(*models))


def apply(cluster, *objects):
    for obj in objects:
        cluster.apply(obj | {"metadata": {"name": obj["metadata"]["name"]}})


def foreign(name):
    accepted = {"type": "Accepted", "status": "True", "reason": "Accepted", "message": "theirs"}
    since = {"lastTransitionTime": "2024-01-01T00:00:00Z"}
    entry = {"ancestorRef": {"name": name}, "controllerName": "example.com/other"}
    return entry | {"conditions": [accepted | since]}


def entries(cluster):
    found = cluster.get(POLICY, "p")["status"]["ancestors"]
    ours = {
        entry["ancestorRef"]["name"]: [
            (c["reason"], c["observedGeneration"]) for c in entry["conditions"]
        ]
        for entry in found
        if entry["controllerName"] == OURS
    }
    return ours, [entry for entry in found if entry["controllerName"] != OURS]


def test_our_ancestors_come_and_go_beside_anothers(cluster):
    theirs = [foreign("gw")]
    apply(cluster, gateway(), gateway(name="gw2"), policy("p", target(GATEWAY, "gw"), colour="red"))
    cluster.patch_status(POLICY, "p", {"ancestors": theirs}, manager="other")
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        assert entries(cluster) == ({"gw": [("Accepted", 1), ("Programmed", 1)]}, theirs)
        apply(cluster, policy("p", target(GATEWAY, "gw2"), colour="red"))
        running.settle()
        assert entries(cluster) == ({"gw2": [("Accepted", 2), ("Programmed", 2)]}, theirs)
    writes = cluster.writes()
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
    assert cluster.writes() == writes
    apply(cluster, policy("p", colour="red"))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
    assert entries(cluster) == ({}, theirs)


def test_a_gateway_that_finds_no_room_among_the_ancestors_is_told(cluster):
    def marks():
        running.settle()
        return {
            each.metadata.name: c.type.removeprefix("topology.test/ColourPolicy")
            for each in cluster.list(Gateway)
            for c in each.status.conditions or ()
            if c.type.startswith("topology.test/")
        }

    theirs = [foreign(f"far-{n}") for n in range(15)]
    both = policy("p", target(GATEWAY, "gw"), target(GATEWAY, "gw2"), colour="red")
    apply(cluster, gateway(), gateway(name="gw2"), route({"name": "gw"}, {"name": "gw2"}), both)
    cluster.patch_status(POLICY, "p", {"ancestors": theirs}, manager="other")
    with Running(operator, cluster.kubeconfig) as running:
        assert marks() == {"gw": "Affected", "gw2": "Ignored"}
        assert (list(entries(cluster)[0]), entries(cluster)[1]) == (["gw"], theirs)
        assert cluster.get(ConfigMap, "gw2") is None

        fewer = cluster.get(POLICY, "p")["status"]["ancestors"][1:]
        cluster.patch_status(POLICY, "p", {"ancestors": fewer}, manager="other")
        assert marks() == {"gw": "Affected", "gw2": "Affected"}
        assert cluster.get(ConfigMap, "gw2").data == {"colour": "RED"}


def test_children_stay_while_a_derived_step_raises(cluster, caplog):
    apply(cluster, gateway(), route(), policy("p", target(HTTP, "r"), colour="red"))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        before = cluster.get(ConfigMap, "gw")
        apply(cluster, policy("p", target(HTTP, "r"), colour=7))
        running.settle()
        assert "has no attribute 'upper'" in caplog.text
        assert before.data == {"colour": "RED"}
        assert cluster.get(ConfigMap, "gw") == before
        cluster.delete(POLICY, "p")
        running.settle()
        assert cluster.get(ConfigMap, "gw") is None
