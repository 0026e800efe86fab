"""Children, their update methods, adoption and finalizers."""

import shutil
import subprocess
import threading

import pytest

from kubekin import Kind
from kubekin._metacontroller.merge import LAST_APPLIED
from metacontroller.support import (
    COMPOSITE,
    CONFIG_MAP,
    DEPLOYMENT,
    FLEET,
    INGRESS,
    SECRET,
    THING,
    config_map,
    ingress,
    last_applied,
    make,
    owner,
    rule,
    uid,
)

NODE_HOOK = """
const server = require("http").createServer((request, response) => {
  const parts = [];
  request.on("data", (part) => parts.push(part)).on("end", () => {
    const { parent, children } = JSON.parse(Buffer.concat(parts));
    const child = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: parent.metadata.name },
                    data: { greeting: `Hello, ${parent.spec.who}` } };
    const status = { made: Object.keys(children["ConfigMap.v1"]).length };
    response.end(JSON.stringify({ children: [child], status }));
  });
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
"""


def test_a_parent_gets_its_child_and_status_and_then_nothing_is_written(world, cluster):
    hook = world.hook({"children": [config_map("a", key="<é>")], "status": {"ready": True}})
    controller = world.composite(hook, rule(CONFIG_MAP))
    with world.run() as running:
        parent = world.parent()
        running.settle()
        first = hook.calls[0]
        assert first.request == {
            "controller": controller,
            "parent": parent,
            "children": {"ConfigMap.v1": {}},
            "related": {},
            "finalizing": False,
        }
        assert first.headers.get_all("Content-Type") == ["application/json"]
        assert "Transfer-Encoding" not in first.headers

        child = cluster.get(CONFIG_MAP, "a")
        assert child["metadata"]["labels"] == {"controller-uid": uid(parent)}
        assert child["metadata"]["ownerReferences"] == [owner(parent)]
        assert child["metadata"]["annotations"] == {
            LAST_APPLIED: '{"apiVersion":"v1","data":{"key":"\\u003cé\\u003e"},"kind":"ConfigMap",'
            f'"metadata":{{"labels":{{"controller-uid":"{uid(parent)}"}},"name":"a",'
            f'"namespace":"{cluster.namespace}"}}}}'
        }
        assert cluster.get(THING, "a")["status"] == {"ready": True, "observedGeneration": 1}

    assert len(world.writes()) == 2
    hook.calls.clear()
    with world.run() as running:
        running.settle()
    assert hook.last["children"] == {"ConfigMap.v1": {"a": child}}
    assert len(world.writes()) == 2


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_a_hook_in_node(world, cluster):
    with subprocess.Popen(["node", "-e", NODE_HOOK], stdout=subprocess.PIPE, text=True) as node:
        try:
            url = f"http://127.0.0.1:{int(node.stdout.readline())}/sync"
            world.composite({"webhook": {"url": url}}, rule(CONFIG_MAP, "InPlace"))
            with world.run() as running:
                for who in ("world", "世界"):
                    world.parent(who=who)
                    running.settle()
                    assert cluster.get(CONFIG_MAP, "a")["data"] == {"greeting": f"Hello, {who}"}
        finally:
            node.kill()
    assert cluster.get(THING, "a")["status"] == {"made": 1, "observedGeneration": 2}


def deployment(image, labels):
    template = {
        "metadata": {"labels": {"app": "a"}, "creationTimestamp": None},
        "spec": {"containers": [{"name": "main", "image": image}]},
    }
    spec = {"replicas": 2.0, "selector": {"matchLabels": {"app": "a"}}, "template": template}
    return make(DEPLOYMENT, "a", {"labels": labels}, spec=spec)


def test_in_place_changes_only_what_the_hook_changed(world, cluster):
    hook = world.hook({"children": [deployment("main:1", {"kept": "1", "dropped": "1"})]})
    world.composite(hook, rule(DEPLOYMENT, "InPlace"))
    world.parent()
    with world.run() as running:
        running.settle()
        sidecar = {"template": {"spec": {"containers": [{"name": "side", "image": "side:1"}]}}}
        foreign = make(DEPLOYMENT, "a", {"labels": {"theirs": "1"}}, spec=sidecar)
        expected = cluster.apply(foreign)
        running.settle()
        assert [each.verb for each in world.writes() if each.resource == "deployments"] == [
            "create"
        ]

        hook.answer = {"children": [deployment("main:2", {"kept": "1"})]}
        world.touch()
        running.settle()
    after = cluster.get(DEPLOYMENT, "a")
    containers = {c["name"]: c for c in expected["spec"]["template"]["spec"]["containers"]}
    containers["main"]["image"] = "main:2"
    del expected["metadata"]["labels"]["dropped"]
    assert containers.keys() == {"main", "side"}
    assert after["spec"] == expected["spec"]
    assert after["metadata"]["labels"] == expected["metadata"]["labels"]
    assert uid(after) == uid(expected)


def test_on_delete_waits_and_recreate_replaces(world, cluster):
    def answer(request):
        value = request["parent"]["spec"]["value"]
        return {"children": [config_map("a", v=value), make(SECRET, "a", data={"v": value})]}

    world.composite(world.hook(answer), rule(CONFIG_MAP), rule(SECRET, "Recreate"))
    world.parent(value="AAAA")
    with world.run() as running:
        running.settle()
        waits, replaced = (
            cluster.patch(kind, "a", {"data": {"theirs": "CCCC"}}) for kind in (CONFIG_MAP, SECRET)
        )
        running.settle()
        assert [cluster.get(CONFIG_MAP, "a"), cluster.get(SECRET, "a")] == [waits, replaced]

        world.parent(value="BBBB")
        running.settle()
        assert cluster.get(CONFIG_MAP, "a") == waits
        assert uid(cluster.get(SECRET, "a")) != uid(replaced)
        assert cluster.get(SECRET, "a")["data"] == {"v": "BBBB"}

        cluster.delete(CONFIG_MAP, "a")
        running.settle()
        assert cluster.get(CONFIG_MAP, "a")["data"] == {"v": "BBBB"}


def test_only_an_orphan_is_adopted_and_a_child_that_stops_matching_is_released(world, cluster):
    matching = {"labels": {"app": "a"}}
    other = cluster.create(config_map("other"))
    cluster.create(config_map("orphan", matching))
    taken = cluster.create(config_map("taken", matching | {"ownerReferences": [owner(other)]}))
    hook = world.hook({"children": [config_map("orphan", matching)]})
    world.composite(hook, rule(CONFIG_MAP), generateSelector=False)
    parent = world.parent(selector={"matchLabels": {"app": "a"}})
    with world.run() as running:
        running.settle()
        assert list(hook.calls[0].request["children"]["ConfigMap.v1"]) == ["orphan"]
        adopted = cluster.get(CONFIG_MAP, "orphan")
        assert adopted["metadata"]["ownerReferences"] == [owner(parent)]
        assert cluster.get(CONFIG_MAP, "taken") == taken

        cluster.patch(CONFIG_MAP, "orphan", {"metadata": {"labels": {"app": None}}})
        running.settle()
        released = cluster.get(CONFIG_MAP, "orphan")
        assert uid(released) == uid(adopted)
        assert "ownerReferences" not in released["metadata"]
        assert hook.last["children"] == {"ConfigMap.v1": {}}

        cluster.delete(CONFIG_MAP, "orphan")  # the name is free again
        running.settle()
        assert cluster.get(CONFIG_MAP, "orphan")["metadata"]["ownerReferences"] == [owner(parent)]


def test_a_missing_selector_or_a_child_outside_it_fails_the_sync(world, cluster):
    hook = world.hook({"children": [config_map("a")], "status": {"seen": True}})
    world.composite(hook, rule(CONFIG_MAP), generateSelector=False)
    world.parent(selector={"app": "not a LabelSelector"})
    with world.run():
        world.said("SyncError", "Sync error: the parent has no spec.selector")
        assert hook.calls == []
        world.parent(selector={"matchLabels": {"app": "a"}})
        world.said("SyncError", "do not match the selector app=a")
    assert world.writes() == []


def test_a_cluster_scoped_parent_has_children_in_several_namespaces(world, cluster):
    places = sorted([cluster.namespace, cluster.new_namespace()])
    hook = world.hook({"children": [config_map("same", {"namespace": each}) for each in places]})
    world.composite(hook, rule(CONFIG_MAP), parent=FLEET)
    world.parent(world.name, FLEET)
    with world.run() as running:
        running.settle()
        before = cluster.get(CONFIG_MAP, "same")
        cluster.delete(CONFIG_MAP, "same")
        running.settle()
    assert uid(cluster.get(CONFIG_MAP, "same")) != uid(before)
    assert sorted(hook.last["children"]["ConfigMap.v1"]) == [f"{each}/same" for each in places]


@pytest.mark.parametrize("leaves_by", ["deletion", "label"])
def test_finalize_has_its_way_before_only_our_finalizer_goes(world, cluster, leaves_by):
    sync = world.hook({"children": [config_map("work")]})
    finalize = world.hook({"children": [config_map("farewell")]})
    selected = rule(THING, labelSelector={"matchLabels": {"on": "yes"}})
    world.composite(sync, rule(CONFIG_MAP), parent=selected, finalize=finalize)
    world.parent(metadata={"labels": {"on": "yes"}, "finalizers": ["example.com/theirs"]})
    world.parent("unselected")
    ours = f"metacontroller.io/compositecontroller-{world.name}"
    with world.run() as running:
        running.settle()
        assert (world.names(CONFIG_MAP), finalize.calls) == (["work"], [])
        sync.calls.clear()
        if leaves_by == "deletion":
            cluster.delete(THING, "a")
        else:
            cluster.patch(THING, "a", {"metadata": {"labels": {"on": "no"}}})
        running.settle()
        assert finalize.last["finalizing"] is True
        assert world.names(CONFIG_MAP) == ["farewell"]
        assert cluster.get(THING, "a")["metadata"]["finalizers"] == ["example.com/theirs", ours]

        finalize.answer = {"finalized": True}
        world.touch()
        running.settle()
    assert cluster.get(THING, "a")["metadata"]["finalizers"] == ["example.com/theirs"]
    assert world.names(CONFIG_MAP) == (["farewell"] if leaves_by == "deletion" else [])
    assert "finalizers" not in cluster.get(THING, "unselected")["metadata"]
    assert sync.calls == []


def test_a_terminating_parent_without_a_finalize_hook_keeps_its_children(world, cluster):
    hook = world.hook({"children": [config_map("a")]})
    world.composite(hook, rule(CONFIG_MAP))
    leftover = f"metacontroller.io/compositecontroller-{world.name}"
    world.parent(metadata={"finalizers": [leftover, "example.com/theirs"]})
    with world.run() as running:
        running.settle()
        hook.answer = {"children": [config_map("b")], "status": {"leaving": True}}
        cluster.delete(THING, "a")
        running.settle()
    parent = cluster.get(THING, "a")
    assert parent["metadata"]["finalizers"] == ["example.com/theirs"]
    assert parent["status"]["leaving"] is True
    assert world.names(CONFIG_MAP) == ["a"]


def test_a_child_that_is_orphaned_while_the_hook_thinks_is_not_deleted(world, cluster):
    hook = world.hook({"children": [config_map("a")]})
    world.composite(hook, rule(CONFIG_MAP))
    world.parent()
    asked, rescued = threading.Event(), threading.Event()

    def nothing(request):
        asked.set()
        rescued.wait(30)
        return {}

    with world.run() as running:
        running.settle()
        hook.answer = nothing
        world.touch()
        assert asked.wait(30)
        cluster.patch(CONFIG_MAP, "a", {"metadata": {"ownerReferences": None, "labels": None}})
        rescued.set()
        running.settle()
    assert world.names(CONFIG_MAP) == ["a"]
    assert [each.code for each in world.writes() if each.verb == "delete"] == [409]


def test_the_next_sync_reads_its_own_writes_while_watches_stall(world, cluster, relay):
    def mint(request):
        found = request["children"]["ConfigMap.v1"].get("a")
        value = found["data"]["password"] if found else str(len(hook.calls))
        return {"children": [config_map("a", password=value)], "status": {"made": bool(found)}}

    hook = world.hook(mint)
    world.composite(hook, rule(CONFIG_MAP, "InPlace"))
    with world.run(relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="configmaps"):
            world.parent()
            cluster.wait(lambda: cluster.get(THING, "a")["status"]["made"])
    assert cluster.get(CONFIG_MAP, "a")["data"] == {"password": "1"}


def test_one_bad_child_stops_neither_the_others_nor_the_status(world, cluster):
    hook = world.hook({"children": [config_map("a"), config_map("spoilt")]})
    world.composite(hook, rule(CONFIG_MAP, "InPlace"))
    world.parent()
    with world.run() as running:
        running.settle()
        cluster.patch(CONFIG_MAP, "spoilt", {"metadata": {"annotations": {LAST_APPLIED: "{"}}})
        children = [config_map("Not_A_Name"), config_map("spoilt"), config_map("b")]
        hook.answer = {"children": children, "status": {"round": 2}}
        world.touch()
        message = world.said("SyncError", "cannot create").message
    assert "Not_A_Name" in message and "is not a JSON object" in message
    assert world.names(CONFIG_MAP) == ["b", "spoilt"]
    assert cluster.get(THING, "a")["status"]["round"] == 2


def test_an_undeclared_kind_is_created_and_then_left_alone(world, cluster):
    hook = world.hook({"children": [config_map("a", v="0"), config_map("a", v="1")]})
    world.composite(hook)
    world.parent()
    with world.run() as running:
        for answer in ({"children": [config_map("a", v="2")]}, {}):
            running.settle()
            hook.answer = answer
            world.touch()
        running.settle()
    assert hook.last["children"] == {}
    assert last_applied(cluster.get(CONFIG_MAP, "a"))["data"] == {"v": "1"}
    assert world.events("SyncError") == []


def test_a_built_in_parent_gets_no_observed_generation(world, cluster):
    status = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
    parents = rule(INGRESS, labelSelector={"matchLabels": world.labels})
    world.composite(world.hook({"status": status}), parent=parents)
    cluster.create(ingress("a", metadata={"labels": world.labels}))
    for _ in range(2):
        with world.run() as running:
            running.settle()
    assert cluster.get(INGRESS, "a")["status"] == status
    assert len(world.writes()) == 1


def test_status_changes_wake_a_parent_unless_they_are_ignored(world, cluster):
    hook = world.hook({"status": {"by": "hook"}})
    world.composite(hook)
    world.parent()
    with world.run() as running:
        for ignored, survivor in ((False, "hook"), (True, "hand")):
            world.composite(hook, parent=rule(THING, ignoreStatusChanges=ignored))
            running.settle()
            cluster.patch_status(THING, "a", {"by": "hand"})
            running.settle()
            assert cluster.get(THING, "a")["status"]["by"] == survivor


def test_resyncs(world, cluster):
    hook = world.hook(lambda request: {"resyncAfterSeconds": 0.5 if len(hook.calls) == 1 else 0})
    world.composite(hook)
    world.parent()
    with world.run():
        # Another sync follows the status write, and does not cancel the one that was asked for.
        cluster.wait(lambda: hook.calls[-1].at - hook.calls[0].at > 0.49)
        asked = len(hook.calls)
        world.composite(hook, resyncPeriodSeconds=0)
        cluster.wait(lambda: len(hook.calls) >= asked + 2)
    hook.calls[1:] = []
    world.composite(hook)
    with world.run(cache_flush_interval=0.05):
        cluster.wait(lambda: len(hook.calls) > 5)
    assert len(world.writes()) == 1


def test_workers_bound_the_syncs_at_once(world, cluster):
    together, open_calls, most = threading.Barrier(2), [], []

    def answer(request):
        name = request["parent"]["metadata"]["name"]
        open_calls.append(name)
        most.append(list(open_calls))
        if "status" not in request["parent"]:
            together.wait(30)
        open_calls.remove(name)
        return {}

    world.composite(world.hook(answer), parent=rule(THING, ignoreStatusChanges=True))
    for name in "abcdef":
        world.parent(name)
    with world.run(workers=2) as running:
        running.settle()
    assert max(map(len, most)) == 2


def test_a_controller_restarts_on_a_new_spec_and_leaves_all_when_it_stops(world, cluster):
    first, second = (world.hook({"children": [config_map(name)]}) for name in ("one", "two"))
    world.composite(first, rule(CONFIG_MAP), finalize=first)
    world.parent()
    with world.run() as running:
        running.settle()
        engine = running._instance.engine
        world.composite(second, rule(CONFIG_MAP), finalize=second)
        running.settle()
        assert world.names(CONFIG_MAP) == ["two"]

        asked, stopped = threading.Event(), threading.Event()
        second.answer = lambda request: asked.set() or (stopped.wait(30) and {})
        world.touch()
        assert asked.wait(30)
        cluster.patch(COMPOSITE, world.name, {"metadata": {"labels": {"test": "no-longer"}}})
        cluster.wait(lambda: world.controller_said("Stopped").count == 2)
        stopped.set()
        running.settle()
        assert (len(engine.controllers), len(engine.cache.kinds)) == (2, 2)
        assert not engine.reads.readers
    assert world.names(CONFIG_MAP) == ["two"]
    assert len(cluster.get(THING, "a")["metadata"]["finalizers"]) == 1
    for reason in ("Starting", "Started", "Stopping"):
        assert not world.controller_said(reason).warning
    events = cluster.list(Kind("v1", "Event"), namespace="default")
    sources = [each["source"] for each in events if each["involvedObject"]["name"] == world.name]
    assert {each["component"] for each in sources} == {"metacontroller"}
    assert "status" not in cluster.get(COMPOSITE, world.name)
