"""Rolling updates, and the takeover of what Metacontroller left."""

import hashlib
import json

import pytest

from kubekin._metacontroller.merge import LAST_APPLIED
from metacontroller.support import (
    CONFIG_MAP,
    GROUP,
    POD,
    REVISION,
    SECRET,
    THING,
    config_map,
    make,
    owner,
    pod,
    rule,
    uid,
)

NAMES = ["c", "a", "b"]  # the hook's order
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
LABELS = {"app": "a"}


def pods(request):
    image = request["parent"]["spec"]["template"]["image"]
    return {"children": [pod(name, image, LABELS) for name in NAMES]}


def updated(cluster):
    (condition,) = cluster.get(THING, "a")["status"]["conditions"]
    assert condition.pop("type") == "Updated"
    return condition["status"], condition["reason"], condition["message"]


@pytest.mark.parametrize(
    ("generated", "server_side"), [(True, False), (False, False), (True, True)]
)
def test_pods_are_replaced_one_at_a_time(world, cluster, generated, server_side):
    def set_image(image):
        template = {"metadata": {"labels": LABELS}, "image": image}
        world.parent(selector={"matchLabels": LABELS}, template=template)

    def images():
        running.settle()
        cluster.wait(lambda: len(cluster.list(POD)) == 3)
        running.settle()
        return [cluster.get(POD, name)["spec"]["containers"][0]["image"] for name in NAMES]

    strategy = {"method": "RollingRecreate", "statusChecks": READY}
    children = rule(POD, updateStrategy=strategy)
    world.composite(world.hook(pods), children, generateSelector=generated)
    set_image("old")
    with world.run(server_side=server_side) as running:
        assert images() == ["old", "old", "old"]
        before = world.versions(POD)
        set_image("new")
        assert images() == ["new", "old", "old"]
        assert updated(cluster) == (
            "False",
            "RolloutWaiting",
            "child Pod c failed its status check: it has no condition Ready",
        )
        cluster.delete(POD, "b")
        assert images() == ["new", "old", "old"]

    with world.run(server_side=server_side) as running:
        assert images() == ["new", "old", "old"]
        cluster.patch_status(POD, "c", READY)
        assert images() == ["new", "new", "old"]
        cluster.patch_status(POD, "a", READY)
        assert images() == ["new", "new", "new"]
    assert not before.keys() & world.versions(POD).keys()
    assert [w.name for w in world.writes() if (w.verb, w.resource) == ("delete", "pods")] == NAMES
    (revision,) = cluster.list(REVISION)
    name = revision["metadata"]["name"]
    assert updated(cluster) == ("True", "OnLatestRevision", f"latest ControllerRevision: {name}")
    assert revision["children"] == [{"apiGroup": "", "kind": "Pod", "names": NAMES}]
    assert revision["parentPatch"] == {"spec": cluster.get(THING, "a")["spec"]}
    assert revision["metadata"]["labels"] == {
        "metacontroller.k8s.io/apiGroup": GROUP,
        "metacontroller.k8s.io/resource": "things",
        **({"controller-uid": uid(cluster.get(THING, "a"))} if generated else LABELS),
    }
    assert world.events("SyncError") == []


def test_only_the_listed_paths_roll_and_a_rollback_is_a_rollout(world, cluster):
    def answer(request):
        spec = request["parent"]["spec"]
        return {"children": [config_map(name, v=spec["slow"]) for name in spec["names"]]}

    def values():
        running.settle()
        return {each["metadata"]["name"]: each["data"]["v"] for each in cluster.list(CONFIG_MAP)}

    def never_ready(method):
        return rule(CONFIG_MAP, updateStrategy={"method": method, "statusChecks": READY})

    parents = rule(THING, revisionHistory={"fieldPaths": ["spec.slow", "spec.absent.path"]})
    hook = world.hook(answer)
    world.composite(hook, never_ready("RollingInPlace"), parent=parents)
    world.parent(slow="1", names=["x", "y", "z"])
    with world.run() as running:
        assert values() == {"x": "1", "y": "1", "z": "1"}
        kept = uid(cluster.get(CONFIG_MAP, "x"))
        world.parent(slow="2", names=["x", "y", "z"])
        assert values() == {"x": "2", "y": "1", "z": "1"}
        world.parent(slow="2", names=["x", "y", "new"])
        assert values() == {"x": "2", "y": "1", "new": "2"}
        assert sorted(each["parentPatch"]["spec"]["slow"] for each in cluster.list(REVISION)) == [
            "1",
            "2",
        ]
        world.parent(slow="1", names=["x", "y", "new"])
        assert values() == {"x": "2", "y": "1", "new": "2"}  # y is not ready
        world.composite(hook, rule(CONFIG_MAP, "RollingInPlace"), parent=parents)
        assert values() == {"x": "1", "y": "1", "new": "1"}
    assert [each["parentPatch"] for each in cluster.list(REVISION)] == [{"spec": {"slow": "1"}}]
    assert uid(cluster.get(CONFIG_MAP, "x")) == kept


def test_no_child_is_touched_until_its_revision_is_saved(world, cluster, relay):
    hook = world.hook(lambda request: {"children": [config_map("x", **request["parent"]["spec"])]})
    world.composite(hook, rule(CONFIG_MAP, "RollingRecreate"))
    world.parent(v="1")
    with world.run(relay.kubeconfig) as running:
        running.settle()
        before = world.versions(CONFIG_MAP)
        with relay.answer(500, verb="create", resource="controllerrevisions"):
            world.parent(v="2")
            world.said("SyncError")
            assert world.versions(CONFIG_MAP) == before
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "x")["data"] == {"v": "2"})


@pytest.mark.parametrize("spelling", ["go", "another"])
def test_what_metacontroller_left_is_taken_over_untouched(world, cluster, spelling):
    finalizer = f"metacontroller.io/compositecontroller-{world.name}"
    parent = world.parent(metadata={"finalizers": [finalizer]}, text="<größe>")
    mark = {"controller-uid": uid(parent)}

    def left(kind, field, value):
        stored = (
            f'{{"apiVersion":"v1","{field}":{{"k":"{value}"}},"kind":"{kind.kind}","metadata":'
            f'{{"labels":{{"controller-uid":"{uid(parent)}"}},"name":"x","namespace":"{world.name}"}}}}'
        )
        child = json.loads(stored)
        text = stored if spelling == "go" else json.dumps(child, indent=1)
        child["metadata"] |= {
            "annotations": {LAST_APPLIED: text},
            "ownerReferences": [owner(parent)],
        }
        cluster.create(child, manager="metacontroller")

    left(CONFIG_MAP, "data", "\\u003cgröße\\u003e")
    left(SECRET, "data", "AAAA")
    digest = hashlib.sha1(f'{uid(parent)}{{"spec":{{"text":"\\u003cgröße\\u003e"}}}}'.encode())
    name = f"things.{GROUP}-{digest.hexdigest()}"
    labels = {"metacontroller.k8s.io/apiGroup": GROUP, "metacontroller.k8s.io/resource": "things"}
    revision = make(
        REVISION,
        name if spelling == "go" else "any-name",
        {"labels": mark | labels, "ownerReferences": [owner(parent)]},
        parentPatch={"spec": parent["spec"]},
        children=[{"apiGroup": "", "kind": "Secret", "names": ["x"]}],
    )
    cluster.create(revision)
    before = world.versions(CONFIG_MAP, SECRET, REVISION)

    children = [config_map("x", k="<größe>"), make(SECRET, "x", data={"k": "AAAA"})]
    hook = world.hook({"children": children})
    kinds = rule(CONFIG_MAP, "Recreate"), rule(SECRET, "RollingRecreate")
    world.composite(hook, *kinds, finalize=hook)
    with world.run() as running:
        running.settle()
        assert world.versions(CONFIG_MAP, SECRET, REVISION) == before
        assert cluster.get(THING, "a")["metadata"]["finalizers"] == [finalizer]
        assert [(w.resource, w.subresource) for w in world.writes()] == [("things", "status")]

        # The revision that kubekin makes is the one that Metacontroller would.
        cluster.delete(REVISION, revision["metadata"]["name"])
        running.settle()
    assert world.names(REVISION) == [name]
