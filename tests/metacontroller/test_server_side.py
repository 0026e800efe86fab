"""The server-side-apply strategy."""

from kubekin._metacontroller.merge import LAST_APPLIED
from metacontroller.support import CONFIG_MAP, POD, SECRET, config_map, make, owner, pod, rule, uid


def test_an_in_place_child_changes_strategy_and_is_then_left_alone(world, cluster):
    hook = world.hook({"children": [config_map("a", v="1")]})
    world.composite(hook, rule(CONFIG_MAP, "InPlace"))
    parent = world.parent()
    with world.run() as running:
        running.settle()
    before = cluster.get(CONFIG_MAP, "a")
    assert LAST_APPLIED in before["metadata"]["annotations"]

    with world.run(server_side=True) as running:
        running.settle()
        child = cluster.get(CONFIG_MAP, "a")
        assert "annotations" not in child["metadata"]
        assert uid(child) == uid(before)
        assert child["metadata"]["ownerReferences"] == [owner(parent)]
        managers = {(m["manager"], m["operation"]) for m in child["metadata"]["managedFields"]}
        assert ("metacontroller", "Apply") in managers

        written = world.writes()
        world.touch()
        running.settle()
        assert world.writes() == written

        cluster.patch(CONFIG_MAP, "a", {"data": {"v": "edited", "theirs": "1"}})
        running.settle()
    assert cluster.get(CONFIG_MAP, "a")["data"] == {"v": "1", "theirs": "1"}


def test_recreate_deletes_only_for_a_difference_that_a_new_object_would_mend(world, cluster):
    def resync(**spec):
        child = pod("a", "image")
        hook.answer = {"children": [child | {"spec": child["spec"] | spec}, make(SECRET, "s")]}
        world.touch()
        running.settle()
        return uid(cluster.wait(lambda: cluster.get(POD, "a")))

    hook = world.hook({})
    world.composite(hook, rule(POD, "Recreate"), rule(SECRET))
    world.parent()
    with world.run(server_side=True, field_manager="mine") as running:
        first = resync()
    with world.run(server_side=True, field_manager="mine") as running:
        assert resync() == first
        assert resync(restartPolicy="NotAPolicy") == first
        world.said("SyncError", "NotAPolicy")
        resync(restartPolicy="Never")  # the server does not call this field immutable
        cluster.wait(lambda: cluster.get(POD, "a")["spec"]["restartPolicy"] == "Never")
    assert cluster.get(POD, "a")["metadata"]["managedFields"][0]["manager"] == "mine"
    assert [each.verb for each in world.writes() if each.resource == "secrets"] == ["patch"]


def test_a_refused_dry_run_leaves_the_child_alone(world, cluster, relay):
    hook = world.hook({"children": [config_map("a", v="1")]})
    world.composite(hook, rule(CONFIG_MAP, "Recreate"))
    world.parent()
    with world.run(relay.kubeconfig, server_side=True) as running:
        running.settle()
        before = world.versions(CONFIG_MAP)
        with relay.answer(403, verb="patch", resource="configmaps") as refusal:
            hook.answer = {"children": [config_map("a", v="2")]}
            world.touch()
            running.settle()
    assert refusal.hits
    assert world.versions(CONFIG_MAP) == before


def test_a_stranger_that_holds_the_name_is_not_taken_over(world, cluster):
    strangers = [cluster.create(config_map("a", v="theirs")), cluster.create(make(SECRET, "a"))]
    children = [config_map("a", v="ours"), make(SECRET, "a")]
    world.composite(world.hook({"children": children}), rule(CONFIG_MAP, "InPlace"))
    world.parent()
    with world.run(server_side=True) as running:
        running.settle()
    assert [cluster.get(CONFIG_MAP, "a"), cluster.get(SECRET, "a")] == strangers
