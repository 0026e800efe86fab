"""A whole operator under watches that go silent, expire and end."""

import asyncio
import dataclasses
from collections import Counter

from engine.support import CONFIG_MAP, SECRET, config_map, maker, manifest, names, thing
from kubekin import Kind, Operator, Resource, index, resource
from kubekin._manifests.crds import crd_for
from kubekin.testing import Running

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


@resource("faults.test/v1")
class Visitor(Resource):
    pass


def test_an_edit_behind_a_silent_watch_arrives(cluster, relay):
    running = Running(maker(), relay.kubeconfig)
    running._instance.options = dataclasses.replace(running._instance.options, watch_timeout=1)
    cluster.apply(thing("a", config_map("x")))
    with relay.stall(resource="things", times=1) as silent, running:
        cluster.wait(lambda: names(cluster) == ["x"] and silent.hits)
        cluster.apply(thing("a", config_map("y")))
        cluster.wait(lambda: names(cluster) == ["y"])
    assert silent.wait().query["timeoutSeconds"] == "1"


def test_a_relist_cleans_every_index_and_knows_a_namesake(cluster, relay):
    operator = Operator("teams")

    @index(SECRET)
    def by_team(secret):
        metadata = secret["metadata"]
        return [metadata["labels"]["team"]] if metadata["namespace"] == cluster.namespace else []

    @operator.controller(by_team, owns=[CONFIG_MAP])
    def roster(team, ctx):
        members = ctx.list(SECRET, labels={"team": team})
        uids = {each["metadata"]["name"]: each["metadata"]["uid"] for each in members}
        ctx.own(config_map(team, cluster.namespace, **uids))

    def join(name, team):
        made = cluster.apply(manifest(SECRET, name, metadata={"labels": {"team": team}}))
        return made["metadata"]["uid"]

    for name, team in (("a", "red"), ("b", "blue"), ("c", "blue")):
        join(name, team)
    with Running(operator, relay.kubeconfig) as running:
        running.settle()
        assert names(cluster) == ["blue", "red"]
        with relay.stall(resource="secrets"):
            for name in "abc":
                cluster.delete(SECRET, name)
            namesake = join("b", "blue")
            expired = relay.answer(410, verb="watch", resource="secrets", times=1)
            relay.cut(resource="secrets")
        expired.wait()
        running.settle()
    assert [each["data"] for each in cluster.list(CONFIG_MAP)] == [{"b": namesake}]


def test_reinstalling_a_crd_leaks_no_task(cluster, relay):
    async def tasks():
        return Counter(task.get_coro().__qualname__ for task in asyncio.all_tasks())

    def resting():
        running.settle()
        watches = sorted(each.resource for each in relay.watches)
        return watches, asyncio.run_coroutine_threadsafe(tasks(), running._loop).result()

    operator, seen = Operator("patient"), []
    operator.controller(Visitor, name="see")(lambda obj, ctx: seen.append(obj.metadata.name))
    first = None
    with Running(operator, relay.kubeconfig) as running:
        for name in "abcd":
            cluster.install_crds(crd_for(Visitor))
            cluster.apply(manifest(Kind("faults.test/v1", "Visitor"), name))
            cluster.wait(lambda name=name: name in seen and relay.watches)
            first = first or resting()
            cluster.wait(lambda first=first: resting() == first)
            cluster.delete(CRD, "visitors.faults.test")
            cluster.wait(lambda: cluster.get(CRD, "visitors.faults.test") is None)
    cluster.wait(lambda: relay._connections() == 0)
