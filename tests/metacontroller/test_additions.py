"""Related status, and children in other namespaces."""

from kubekin import Kind
from metacontroller.support import (
    COMPOSITE,
    CONFIG_MAP,
    FLEET,
    INGRESS,
    SERVICE,
    THING,
    Reply,
    config_map,
    ingress,
    make,
    owner,
    rule,
    uid,
)

GATEWAY = Kind("networking.istio.io/v1", "Gateway")
RELATED_STATUS = {"kubekin.dev/related-status": "ingresses.networking.k8s.io"}
ADDRESS = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}


def address(cluster):
    return cluster.get(INGRESS, "i")["status"]["loadBalancer"].get("ingress")


def test_related_status_is_written_once_and_withdrawn(world, cluster):
    cluster.create(ingress("i"))
    claim = {"relatedStatus": [make(INGRESS, "i", {"namespace": world.name}, status=ADDRESS)]}
    sync = world.hook(claim)
    customize = world.hook({"relatedResources": [rule(INGRESS, namespace=world.name)]})
    world.composite(sync.spec("v2"), parent=FLEET, customize=customize, annotations=RELATED_STATUS)
    world.parent(world.name, FLEET)

    def resync(answer):
        sync.answer = answer
        world.touch(world.name, FLEET)
        running.settle()

    with world.run() as running:
        running.settle()
        assert address(cluster) == [{"ip": "192.0.2.1"}]
        assert sync.last["related"]["Ingress.networking.k8s.io/v1"] == {
            f"{world.name}/i": cluster.get(INGRESS, "i")
        }
        written = world.writes()
        resync(claim)
        resync(Reply(500))
    with world.run() as running:  # a hook that is down at the start withdraws nothing either
        running.settle()
        resync(claim)
        assert world.writes() == written

        resync({})
        assert address(cluster) is None
        resync(claim)
        assert address(cluster)
    cluster.delete(FLEET, world.name)
    with world.run() as running:
        running.settle()
    assert address(cluster) is None


def test_related_status_that_another_manages_is_a_conflict_unless_forced(world, cluster):
    cluster.create(ingress("i"))
    cluster.patch_status(INGRESS, "i", {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}})
    sync = world.hook({"relatedStatus": [make(INGRESS, "i", status=ADDRESS)]})
    customize = world.hook({"relatedResources": [rule(INGRESS)]})
    world.decorator(sync, [rule(THING)], customize=customize, annotations=RELATED_STATUS)
    world.parent()
    with world.run() as running:
        world.said("Conflict", "is managed by 'test'")
        assert address(cluster) == [{"ip": "192.0.2.9"}]
        sync.answer = {"relatedStatus": [make(INGRESS, "i", status=ADDRESS, force=True)]}
        world.touch()
        running.settle()
    assert address(cluster) == [{"ip": "192.0.2.1"}]


def test_a_bad_related_status_writes_nothing_at_all(world, cluster):
    for name in ("i", "unsent"):
        cluster.create(ingress(name))
    cluster.create(make(SERVICE, "s", spec={"clusterIP": "None"}))
    sync = world.hook(Reply(500))
    customize = world.hook({"relatedResources": [rule(INGRESS, names=["i"]), rule(SERVICE)]})
    world.composite(sync, rule(CONFIG_MAP), customize=customize, annotations=RELATED_STATUS)
    world.parent()
    with world.run() as running:
        for kind, name, text in ((INGRESS, "unsent", "was not sent"), (SERVICE, "s", "is not in")):
            entries = [make(INGRESS, "i", status=ADDRESS), make(kind, name, status=ADDRESS)]
            sync.answer = {"children": [config_map("a")], "relatedStatus": entries}
            world.touch()
            assert "relatedStatus[1]" in world.said("SyncError", text).message
        running.settle()
        assert world.writes() == []

        # Without the annotation it is one more unknown key.
        cluster.patch(COMPOSITE, world.name, {"metadata": {"annotations": None}})
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "a"))
        running.settle()
    assert address(cluster) is None


def test_a_child_in_another_namespace_outlasts_the_collector_and_goes_with_its_parent(
    world, cluster
):
    far = cluster.new_namespace()

    def answer(request):
        port = {"name": "http", "number": 80, "protocol": "HTTP"}
        host = request["parent"]["spec"]["defaultBackend"]["service"]["name"]
        spec = {"servers": [{"port": port, "hosts": [f"{host}.example.com"]}]}
        return {"children": [make(GATEWAY, "g", {"namespace": far}, spec=spec)]}

    hook = world.hook(answer)
    world.composite(
        hook,
        rule(GATEWAY, "InPlace"),
        parent=rule(INGRESS, labelSelector={"matchLabels": world.labels}),
        annotations={"kubekin.dev/child-namespaces": f"elsewhere, {far}"},
    )
    parent = cluster.apply(ingress("i", metadata={"labels": world.labels}))
    with world.run() as running:
        running.settle()
        gateway = cluster.get(GATEWAY, "g", namespace=far)
        assert "ownerReferences" not in gateway["metadata"]
        assert gateway["metadata"]["labels"]["kubekin.dev/owner"] == uid(parent)
        assert hook.last["children"] == {"Gateway.networking.istio.io/v1": {f"{far}/g": gateway}}

        # This one shows that the collector has been by.
        gone = owner(parent) | {"name": "gone", "uid": "0"}
        cluster.create(config_map("canary", {"namespace": far, "ownerReferences": [gone]}))
        cluster.wait(lambda: not cluster.get(CONFIG_MAP, "canary", namespace=far))
        cluster.apply(ingress("i", "new", {"labels": world.labels}))
        running.settle()
        changed = cluster.get(GATEWAY, "g", namespace=far)
        assert uid(changed) == uid(gateway)
        assert changed["spec"]["servers"][0]["hosts"] == ["new.example.com"]

        written = world.writes()
    with world.run() as running:
        running.settle()
        hook.answer = {"children": [make(GATEWAY, "g", {"namespace": "default"})]}
        world.touch("i", INGRESS)
        world.said("SyncError", "default/g is outside", "i")
        running.settle()
        assert world.writes() == written

        cluster.delete(INGRESS, "i")
        running.settle()
    assert cluster.list(GATEWAY, namespace=far) == []


def test_a_finalize_hook_sees_its_distant_children_go(world, cluster):
    role = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")
    far = cluster.new_namespace()
    sync = world.hook(
        lambda request: {
            "attachments": [
                config_map("far", {"namespace": far}, **request["object"]["spec"]),
                make(role, world.name),
            ]
        }
    )
    finalize = world.hook(lambda request: {"finalized": not any(request["attachments"].values())})
    anywhere = {"kubekin.dev/child-namespaces": "*"}
    kinds = rule(CONFIG_MAP), rule(role)
    world.decorator(sync, [rule(THING)], *kinds, finalize=finalize, annotations=anywhere)
    with world.run() as running:
        for value in "12":
            world.parent(value=value)
            running.settle()
        assert cluster.get(CONFIG_MAP, "far", namespace=far)["data"] == {"value": "1"}  # OnDelete
        assert [list(each) for each in sync.last["attachments"].values()] == [
            [f"{far}/far"],
            [world.name],
        ]
        cluster.delete(THING, "a")
        cluster.wait(lambda: cluster.get(THING, "a") is None)
    assert cluster.get(role, world.name) is None
    assert cluster.list(CONFIG_MAP, namespace=far) == []


def test_a_distant_child_is_neither_adopted_nor_lost_when_its_parent_is_unselected(world, cluster):
    far = cluster.new_namespace()
    child = config_map("far", {"namespace": far, "labels": {"app": "a"}})
    hook = world.hook(lambda request: {"children": [child] * request["parent"]["spec"]["count"]})
    world.composite(
        hook,
        rule(CONFIG_MAP, "InPlace"),
        parent=rule(THING, labelSelector={"matchLabels": world.labels}),
        generateSelector=False,
        annotations={"kubekin.dev/child-namespaces": far},
    )
    selector = {"matchLabels": {"app": "a"}}
    world.parent(selector=selector, count=1)
    world.parent("neighbour", metadata={"namespace": far}, selector=selector, count=0)
    with world.run() as running:
        running.settle()
        made = cluster.get(CONFIG_MAP, "far", namespace=far)
        cluster.patch(THING, "a", {"metadata": {"labels": None}})
        running.settle()
    with world.run() as running:
        running.settle()
    assert cluster.list(CONFIG_MAP, namespace=far) == [made]
    assert "ownerReferences" not in made["metadata"]
