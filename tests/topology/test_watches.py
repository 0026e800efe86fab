"""The watches that a topology asks for, on the real control plane."""

from contextlib import contextmanager

import pytest

from kubekin import Operator
from kubekin.models.gateway_v1 import Gateway, GatewayClass, GRPCRoute, HTTPRoute, ReferenceGrant
from kubekin.testing import Cluster, Running
from kubekin.topology import Topology
from topology.support import (
    GATEWAY,
    GRANT,
    HTTP,
    NAMESPACE,
    at,
    gateway,
    grant,
    listener,
    reasons,
    route,
    service,
    short,
)
from upstream import crds_for

TOPOLOGY = Topology()


@pytest.fixture(scope="module", autouse=True)
def crds(control_plane):
    models = GatewayClass, Gateway, HTTPRoute, GRPCRoute, ReferenceGrant
    Cluster(control_plane).install_crds(*crds_for(*models))


@contextmanager
def asking(cluster, question):
    """Gives a function that waits for the operator, and returns the answer of each run so far."""
    operator, answers = Operator("watcher"), []

    @operator.controller(reads=TOPOLOGY.reads)
    def ask(ctx):
        answers.append(question(TOPOLOGY.read(ctx)))

    def settled():
        running.settle()
        return answers

    with Running(operator, cluster.kubeconfig) as running:
        yield settled


def test_an_edge_follows_a_namespaces_labels(cluster):
    here, team = cluster.namespace, cluster.new_namespace()
    allowed = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"in": "yes"}}}}
    cluster.apply(gateway(listener("a", allowedRoutes=allowed), namespace=here))
    visitor = cluster.apply(route({"name": "gw", "namespace": here}, namespace=team))
    with asking(cluster, lambda g: short(g.parents(visitor)) or reasons(g, visitor)) as answers:
        assert answers() == [["NotAllowedByListeners"]]
        cluster.patch(NAMESPACE, team, {"metadata": {"labels": {"in": "yes"}}})
        assert answers()[1:] == [["gw#a"]]


def test_an_edge_comes_and_goes_with_a_grant(cluster):
    here, db = cluster.namespace, cluster.new_namespace()
    rule = at(HTTP, "r", "rule-1", here)
    cluster.apply(service(namespace=db))
    cluster.apply(route(namespace=here, backends=[{"name": "web", "namespace": db, "port": 80}]))
    cluster.apply(grant(name="grpc", namespace=db, source=here, kind="GRPCRoute"))
    with asking(cluster, lambda g: short(g.children(rule)) or reasons(g, rule)) as answers:
        assert answers() == [["RefNotPermitted"]]
        cluster.apply(grant(namespace=db, source=here))
        assert answers()[1:] == [["web#http"]]
        cluster.delete(GRANT, "g", namespace=db)
        assert answers()[2:] == [["RefNotPermitted"]]


def test_a_reader_of_one_gateways_listeners_sleeps_through_the_rest(cluster):
    here = cluster.namespace
    cluster.apply(gateway(namespace=here))
    with asking(cluster, lambda g: short(g.children(at(GATEWAY, "gw", None, here)))) as answers:
        assert answers() == [["gw#a"]]
        cluster.apply(service(namespace=here))
        cluster.apply(gateway(name="other", namespace=here))
        assert answers()[1:] == []
        cluster.apply(gateway(listener("a"), listener("b", 8080), namespace=here))
        assert answers()[1:] == [["gw#a", "gw#b"]]
