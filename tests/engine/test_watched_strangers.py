"""Reading a kind beside one's own children of it: where it is watched, and whose each object is."""

import pytest

from engine.support import CONFIG_MAP, Thing, config_map, run_once, thing
from kubekin import KubekinError, Operator, Struct, Watch
from kubekin.testing import Running


class Settings(Struct):
    home: str


def lister(seen):
    operator = Operator("lister", settings=Settings)

    @operator.controller(reads=[Watch(CONFIG_MAP, namespaces=lambda settings: [settings.home])])
    def look(ctx):
        seen[:] = [each["metadata"]["name"] for each in ctx.list(CONFIG_MAP, labels="listed")]

    return operator


def test_the_settings_of_each_instance_can_name_a_watchs_namespaces(cluster, namespace, other):
    seen = []
    operator = lister(seen)
    for home in (namespace, other):
        obj = config_map(home, home)
        obj["metadata"]["labels"] = {"listed": "yes"}
        cluster.apply(obj)
    for home in (namespace, other):
        run_once(operator, cluster, settings=Settings(home=home))
        assert seen == [home]


def test_a_setting_that_names_no_namespace_is_refused():
    with pytest.raises(KubekinError, match=r"Watch\(ConfigMap\): '' is not the name"):
        Running(lister([]), "unused", settings=Settings(home=""))


def test_a_child_that_another_watch_shows_first_is_no_stranger(cluster, relay):
    operator = Operator("careful")
    verdicts = []

    @operator.controller(Thing, reads=[CONFIG_MAP], owns=[CONFIG_MAP])
    def make(obj, ctx):
        if found := ctx.get(CONFIG_MAP, "child"):
            verdicts.append(ctx.manages(found))

    cluster.apply(thing("a"))
    # What a create of ours looks like while its answer is on the way.
    child = config_map("child")
    child["metadata"]["labels"] = {"kubekin.dev/controller": "careful.make"}
    with Running(operator, relay.kubeconfig) as running:
        running.settle()
        runs = running.runs
        with relay.stall(resource="configmaps", where=lambda request: request.labels):
            cluster.apply(child, manager="kubekin/careful/make")
            cluster.wait(lambda: running.runs > runs)
        running.settle()
    assert verdicts == [True]
