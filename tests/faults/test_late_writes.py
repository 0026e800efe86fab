"""A write, or the knowledge behind it, is late, and its object has gone meanwhile."""

import pytest

from engine.support import CONFIG_MAP, Thing, config_map, maker, names, thing, writes_to
from kubekin import Operator
from kubekin.testing import Running


def test_a_held_update_does_not_resurrect_a_child(cluster, relay):
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        with relay.hold(verb="patch", resource="configmaps") as held:
            cluster.apply(thing("a", config_map("x", new="1")))
            held.wait()
            cluster.delete(Thing, "a")
            cluster.delete(CONFIG_MAP, "x")
        running.settle()
    assert [write.code for write in writes_to(cluster, "configmaps")] == [201, 409]


def test_a_held_create_that_outlasts_its_subject_is_collected(cluster, relay):
    far = cluster.new_namespace()
    cluster.apply(thing("a", config_map("x", far)))
    with relay.hold(verb="patch") as held, Running(maker(), relay.kubeconfig) as running:
        late = held.wait()
        cluster.delete(Thing, "a")
        held.release()
        running.settle()
    assert (late.code, names(cluster, namespace=far)) == (201, [])


@pytest.mark.parametrize("recreated", [False, True], ids=["deleted", "recreated"])
def test_a_held_finalizer_lands_on_nothing(cluster, relay, recreated):
    operator = Operator("holder")
    operator.effect(Thing, name="hold")(lambda obj, ctx: None).cleanup(lambda obj, ctx: None)
    cluster.apply(thing("a"))
    with relay.hold(verb="patch", times=1) as held, Running(operator, relay.kubeconfig) as running:
        late = held.wait()
        cluster.delete(Thing, "a")
        if recreated:
            cluster.apply(thing("a"))
        held.release()
        running.settle()
    assert late.code == (409 if recreated else 404)
    assert len(cluster.list(Thing)) == recreated


def test_a_child_without_a_reference_is_not_made_again_for_a_dead_owner(cluster, relay):
    far = cluster.new_namespace()
    cluster.apply(thing("a", config_map("x", far)))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="things"):
            cluster.delete(Thing, "a")
            cluster.delete(CONFIG_MAP, "x", namespace=far)
            running.settle()
    assert len(relay.writes) == 1
