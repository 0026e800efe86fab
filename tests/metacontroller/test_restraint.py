"""Deletes that must not happen, and loops that must not start."""

from metacontroller.support import (
    COMPOSITE,
    CONFIG_MAP,
    THING,
    config_map,
    rule,
    uid,
)


def named(request):
    parent = request.get("parent") or request["object"]
    key = "children" if "parent" in request else "attachments"
    return {key: [config_map(name, {"labels": {"app": "a"}}) for name in parent["spec"]["names"]]}


def deleted(world):
    return [each.name for each in world.writes() if each.verb == "delete"]


def test_an_orphan_that_comes_with_an_edit_is_not_deleted_for_the_old_parent(world, cluster, relay):
    hook, selector = world.hook(named), {"matchLabels": {"app": "a"}}
    world.composite(hook, rule(CONFIG_MAP), generateSelector=False)
    world.parent(selector=selector, names=["old"])
    with world.run(relay.kubeconfig) as running:
        running.settle()
        with relay.stall(verb="watch", resource="things"):
            world.parent(selector=selector, names=["new"])
            orphan = cluster.create(config_map("new", {"labels": {"app": "a"}}))
            cluster.wait(lambda: world.names(CONFIG_MAP) == ["new"])
        running.settle()
    assert deleted(world) == ["old"]
    assert uid(cluster.get(CONFIG_MAP, "new")) == uid(orphan)


def test_an_edit_that_is_undone_while_the_hook_thinks_deletes_nothing(world, cluster):
    def slow(request):
        if not request["object"]["spec"]["names"]:
            world.parent(names=["x", "y"])
        return named(request)

    hook = world.hook(slow)
    world.decorator(hook, [rule(THING)], rule(CONFIG_MAP))
    world.parent(names=["x", "y"])
    with world.run() as running:
        running.settle()
        world.parent(names=[])
        cluster.wait(lambda: hook.last["object"]["metadata"]["generation"] == 3)
        running.settle()
    assert deleted(world) == []


def test_a_status_that_keeps_changing_holds_no_delete_up(world, cluster):
    def busy(request):
        cluster.patch_status(THING, "a", {"beat": len(hook.calls)})
        return named(request)

    hook = world.hook(busy)
    world.decorator(hook, [rule(THING, ignoreStatusChanges=True)], rule(CONFIG_MAP))
    with world.run():
        for names in (["x"], []):
            world.parent(names=names)
            cluster.wait(lambda names=names: world.names(CONFIG_MAP) == names)


def test_two_composites_of_one_parent_do_not_delete_each_others_children(world, cluster):
    second = f"{world.name}-2"
    for name, child in ((world.name, "one"), (second, "two")):
        world.composite(world.hook({"children": [config_map(child)]}), rule(CONFIG_MAP), name=name)
    unrelated = rule(THING, labelSelector={"matchLabels": {"for": "another"}})
    world.composite(world.hook({}), rule(CONFIG_MAP), parent=unrelated, name=f"{world.name}-3")
    world.parent()
    with world.run():
        for name in (world.name, second):
            world.said("SyncError", f"the CompositeController {name!r} has the same parent")
        assert deleted(world) == []

        cluster.delete(COMPOSITE, second)
        world.controller_said("Stopped", name=second)
        world.touch()
        cluster.wait(lambda: world.names(CONFIG_MAP) == ["one"])


def test_a_child_that_the_collector_takes_from_another_namespace_causes_no_sync(world, cluster):
    far = cluster.new_namespace()
    hook = world.hook({"children": [config_map("stray", {"namespace": far})]})
    world.composite(hook, rule(CONFIG_MAP), parent=rule(THING, ignoreStatusChanges=True))
    world.parent()
    with world.run() as running:
        cluster.wait(lambda: cluster.get(THING, "a")["status"])
        cluster.wait(lambda: not cluster.get(CONFIG_MAP, "stray", namespace=far))
        running.settle()
    assert [each.name for each in world.writes() if each.verb == "create"] == ["stray"]
    assert len(hook.calls) == 1


def test_the_finalizer_stays_off_while_the_sync_hook_says_finalized(world, cluster):
    hook = world.hook({"finalized": True})
    world.composite(hook, rule(CONFIG_MAP), finalize=hook)
    world.parent()
    with world.run() as running:
        running.settle()
        assert "finalizers" not in cluster.get(THING, "a")["metadata"]
        before = len(world.writes())
        assert before == 3  # the finalizer on and off, and the status

        hook.answer = {"children": [config_map("a")]}
        world.touch()
        running.settle()
    assert [each.resource for each in world.writes()[before:]] == ["things", "configmaps"]
    assert len(cluster.get(THING, "a")["metadata"]["finalizers"]) == 1
