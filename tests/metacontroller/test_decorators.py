from metacontroller.support import (
    CONFIG_MAP,
    GROUP,
    INGRESS,
    SECRET,
    THING,
    Kind,
    config_map,
    ingress,
    make,
    owner,
    rule,
)

ANNOTATION = "metacontroller.k8s.io/decorator-controller"


def test_two_decorators_share_a_target(world, cluster):
    status = {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}
    first, second = (world.hook({"attachments": [config_map(name)]}) for name in ("one", "two"))
    targets = [rule(INGRESS, labelSelector={"matchLabels": world.labels})]
    world.decorator(first, targets, rule(CONFIG_MAP))
    world.decorator(second, targets, rule(CONFIG_MAP), name=f"{world.name}-2")
    target = cluster.create(ingress("a", metadata={"labels": world.labels | {"old": "1"}}))
    with world.run() as running:
        running.settle()
        assert first.last.keys() == {"controller", "object", "attachments", "related", "finalizing"}
        assert list(first.last["attachments"]["ConfigMap.v1"]) == ["one"]
        theirs = cluster.get(CONFIG_MAP, "two")
        assert theirs["metadata"]["annotations"][ANNOTATION] == f"{world.name}-2"
        assert theirs["metadata"]["ownerReferences"] == [owner(target)]
        assert "labels" not in theirs["metadata"]

        first.answer = {"status": status, "labels": {"old": None}, "annotations": {"new": "1"}}
        world.touch(kind=INGRESS)
        running.settle()
        written = world.writes()
        world.touch(kind=INGRESS)
        running.settle()
        assert world.writes() == written
    target = cluster.get(INGRESS, "a")
    assert target["status"] == status
    assert target["metadata"]["labels"] == world.labels
    assert target["metadata"]["annotations"].keys() == {"new", "touched"}
    assert cluster.list(CONFIG_MAP) == [theirs]


def test_both_selectors_must_match_and_the_last_rule_for_a_kind_counts(world, cluster):
    plain = Kind(f"{GROUP}/v1", "Plain")
    asks = {"matchExpressions": [{"key": "asks", "operator": "Exists"}]}
    labels = {"matchLabels": {"on": "yes"}}
    targets = [rule(THING), rule(plain), rule(THING, labelSelector=labels, annotationSelector=asks)]
    world.decorator(world.hook({"status": {"seen": True}}), targets)
    on, asking = {"labels": {"on": "yes"}}, {"annotations": {"asks": "free text, too"}}
    for name, metadata in (("both", on | asking), ("label", on), ("annotation", asking)):
        world.parent(name, metadata=metadata)
    world.parent("no-subresource", plain)
    with world.run() as running:
        running.settle()
    found = [*cluster.list(THING), *cluster.list(plain)]
    assert {each["metadata"]["name"]: each["status"] for each in found if "status" in each} == {
        "both": {"seen": True},
        "no-subresource": {"seen": True},
    }


def test_a_decorator_finalizes_and_adopts_nothing(world, cluster):
    def finalize(request):
        return {"finalized": not request["attachments"]["Secret.v1"]}

    sync = world.hook({"attachments": [make(SECRET, "ours")]})
    world.decorator(sync, [rule(THING)], rule(SECRET), finalize=world.hook(finalize))
    orphan = cluster.create(make(SECRET, "orphan", {"annotations": {ANNOTATION: world.name}}))
    world.parent()
    with world.run() as running:
        running.settle()
        finalizers = cluster.get(THING, "a")["metadata"]["finalizers"]
        assert finalizers == [f"metacontroller.io/decoratorcontroller-{world.name}"]
        cluster.delete(THING, "a")
        cluster.wait(lambda: cluster.get(THING, "a") is None)
        running.settle()
    assert cluster.list(SECRET) == [orphan]
    assert [each.name for each in world.writes() if each.verb == "delete"] == ["ours"]
    assert world.events("SyncError") == []
