"""Kinds that come and go, on the server or in what a controller reads."""

import pytest

from engine.support import CONFIG_MAP, SECRET, Thing, config_map, manifest, names, run_once, thing
from kubekin import Kind, Operator, Resource, Struct, resource
from kubekin._manifests.crds import crd_for
from kubekin.testing import Running

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


@resource("late.test/v1")
class Late(Resource):
    pass


def test_a_crd_may_come_late_and_be_reinstalled(cluster, relay, other):
    operator = Operator("patient")

    @operator.controller(Late, owns=[CONFIG_MAP])
    def make(obj, ctx):
        ctx.own(config_map(obj.metadata.name, other))

    with Running(operator, relay.kubeconfig) as running:
        running.settle()
        for name in "abc":
            cluster.install_crds(crd_for(Late))
            cluster.apply(manifest(Kind("late.test/v1", "Late"), name))
            cluster.wait(lambda name=name: names(cluster, namespace=other) == [name])
            cluster.wait(
                lambda: sorted(w.resource for w in relay.watches) == ["configmaps", "lates"]
            )
            cluster.delete(CRD, "lates.late.test")
            cluster.wait(lambda: cluster.get(CRD, "lates.late.test") is None)


def test_a_dynamic_watch_lasts_as_long_as_a_run_reads_it(cluster, relay):
    operator = Operator("dynamic")

    @operator.controller(Thing, status=[Thing], dynamic=True)
    def count(obj, ctx):
        found = ctx.list(Kind("v1", obj.spec.value), namespace=obj.metadata.namespace)
        ctx.status(obj, {"count": len(found)})

    def watching(*plurals):
        cluster.wait(lambda: sorted(w.resource for w in relay.watches) == [*plurals, "things"])

    cluster.apply(manifest(SECRET, "x"))
    with Running(operator, relay.kubeconfig):
        for name in "ab":
            cluster.apply(thing(name, value="Secret"))
            cluster.wait(lambda name=name: cluster.get(Thing, name).status.count == 1)
        watching("secrets")
        cluster.apply(thing("a", value="ConfigMap"))
        watching("configmaps", "secrets")
        cluster.delete(Thing, "b")
        watching("configmaps")
    assert [r.resource for r in relay.requests if r.verb == "list"].count("secrets") == 1


def test_settling_waits_for_the_discovery_of_a_dynamic_kind(cluster, relay):
    operator = Operator("dynamic")

    @operator.controller(Thing, status=[Thing], dynamic=True)
    def count(obj, ctx):
        found = ctx.list(Kind("batch/v1", "Job"), namespace=obj.metadata.namespace)
        ctx.status(obj, {"count": len(found)})

    cluster.apply(thing("a"))
    with (
        relay.hold(where=lambda request: request.path == "/apis/batch/v1") as undiscovered,
        Running(operator, relay.kubeconfig) as running,
    ):
        cluster.wait(lambda: running.runs and running._instance.idle)
        with pytest.raises(AssertionError, match=r"its watch of Job .* is behind"):
            running.settle(timeout=1)
        undiscovered.release()
        running.settle()
        assert cluster.get(Thing, "a").status.count == 0


def test_a_misspelt_field_is_reported_with_the_nearest_name(cluster, caplog):
    class Spec(Struct):
        cluster_ip: str | None = None

    @resource("v1")
    class Service(Resource):
        spec: Spec

    operator = Operator("speller")
    operator.controller(Service, name="look")(lambda obj, ctx: None)
    with Running(operator, cluster.kubeconfig):
        cluster.wait(lambda: "clusterIp" in caplog.text and "clusterIP" in caplog.text)


def test_a_function_that_blocks_is_pointed_to_effects(cluster, caplog, monkeypatch):
    monkeypatch.setattr("kubekin._engine.evaluation._BLOCKING", -1)
    operator = Operator("slow")
    operator.controller(Thing, name="wait")(lambda obj, ctx: None)
    cluster.apply(thing("a"))
    run_once(operator, cluster)
    assert "'wait' blocked the operator" in caplog.text
    assert "@operator.effect" in caplog.text
