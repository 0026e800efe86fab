"""The customize hook."""

import runpy

from metacontroller.support import (
    CONFIG_MAP,
    NAMESPACE,
    SECRET,
    SERVICE,
    THING,
    config_map,
    ingress,
    make,
    rule,
)
from test_manual import saved

CHAINED = {"kubekin.dev/chained-customize": "true"}


def shown(hook):
    return {kind: list(objects) for kind, objects in hook.last["related"].items()}


def test_v2_hooks_see_beyond_the_parents_namespace_and_v1_hooks_do_not(world, cluster):
    other = cluster.new_namespace()
    cluster.create(make(SECRET, "s", {"namespace": other}))
    rules = [rule(NAMESPACE, names=[other]), rule(SECRET, namespace=other)]
    sync, customize = world.hook({}), world.hook({"relatedResources": rules})
    world.composite(sync.spec("v2"), customize=customize.spec("v2"))
    world.parent()
    with world.run() as running:
        running.settle()
        secret = cluster.patch(SECRET, "s", {"data": {"key": "AAAA"}}, namespace=other)
        running.settle()
        assert sync.last["related"] == {
            "Namespace.v1": {other: cluster.get(NAMESPACE, other)},
            "Secret.v1": {f"{other}/s": secret},
        }
        assert [call.request.keys() for call in customize.calls] == [{"controller", "parent"}]
        assert all(len(call.request["related"]["Secret.v1"]) == 1 for call in sync.calls)

        world.composite(sync, customize=customize.spec("v2"))
        running.settle()
        assert shown(sync) == {"Namespace.v1": [], "Secret.v1": []}

        world.composite(sync.spec("v2"), customize=customize)
        world.said("SyncError", "a v1 hook may not look outside its parent's namespace")


def test_a_namespace_selector_follows_the_labels_of_namespaces(world, cluster):
    other = cluster.new_namespace()
    for name, labels in (("in", {"share": "yes"}), ("out", {})):
        cluster.create(config_map(name, {"namespace": other, "labels": labels}))
    for place in (other, cluster.namespace):
        cluster.create(make(SECRET, world.name, {"namespace": place}))
    selectors = {
        "namespaceSelector": {"matchLabels": world.labels},
        "labelSelector": {"matchLabels": {"share": "yes"}},
    }
    rules = [rule(CONFIG_MAP, **selectors), rule(SECRET, names=[world.name])]
    sync, customize = world.hook({}), world.hook({"relatedResources": rules})
    world.decorator(sync.spec("v2"), [rule(THING)], customize=customize.spec("v2"))
    world.parent()
    secrets = sorted(f"{place}/{world.name}" for place in (other, cluster.namespace))
    with world.run() as running:
        for value, expected in ((None, []), (world.name, [f"{other}/in"]), (None, [])):
            cluster.patch(NAMESPACE, other, {"metadata": {"labels": {"test": value}}})
            running.settle()
            assert shown(sync) == {"ConfigMap.v1": expected, "Secret.v1": secrets}
    assert customize.last["parent"]["kind"] == "Thing"


def test_bad_rules_fail_the_sync(world):
    cases = {
        "names cannot be combined": rule(SECRET, names=["a"], labelSelector={}),
        "namespace cannot be combined": rule(SECRET, namespace="a", namespaceSelector={}),
        "takes no namespaceSelector": rule(NAMESPACE, namespaceSelector={}),
        "does not serve 'nothings'": {"apiVersion": "v1", "resource": "nothings"},
        "unknown key 'relatedResources[0].name'": rule(SECRET, name="a"),
        "not a valid label key": rule(SECRET, labelSelector={"matchLabels": {"a b": "c"}}),
    }
    sync = world.hook({})
    customize = world.hook(lambda request: {"relatedResources": [request["parent"]["spec"]]})
    world.composite(sync, customize=customize.spec("v2"))
    for number, bad in enumerate(cases.values()):
        world.cluster.create(make(THING, f"p{number}", spec=bad))
    with world.run():
        for number, text in enumerate(cases):
            world.said("SyncError", text, f"p{number}")
    assert sync.calls == []


def test_a_related_kind_that_may_not_be_watched_is_never_shown_as_empty(world, cluster, relay):
    cluster.create(make(SECRET, "s"))
    sync = world.hook({})
    world.composite(sync, customize=world.hook({"relatedResources": [rule(SECRET)]}))
    world.parent()
    with relay.answer(403, resource="secrets") as refusal, world.run(relay.kubeconfig):
        world.said("SyncError", "cannot watch Secret")
        refusal.release()
        cluster.wait(lambda: sync.calls)
    assert list(sync.calls[0].request["related"]["Secret.v1"]) == ["s"]


def test_a_star_is_a_namespace_with_nothing_in_it(world, cluster):
    cluster.create(make(SECRET, "s"))
    sync, customize = (
        world.hook({}),
        world.hook({"relatedResources": [rule(SECRET, namespace="*")]}),
    )
    world.composite(sync.spec("v2"), customize=customize.spec("v2"))
    world.parent()
    with world.run() as running:
        running.settle()
    assert shown(sync) == {"Secret.v1": []}


def test_a_chained_hook_asks_for_just_the_services_that_ingresses_name(world, cluster, tmp_path):
    follow = runpy.run_path(saved("docs/metacontroller.md", tmp_path))["customize"]
    sync, customize = world.hook({}), world.hook(follow)
    world.composite(sync, customize=customize, annotations=CHAINED)
    for name in ("old", "new", "unnamed"):
        cluster.create(make(SERVICE, name, spec={"clusterIP": "None"}))
    world.parent()
    with world.run() as running:
        for name in ("old", "new"):
            cluster.apply(ingress("i", name))
            running.settle()
            assert shown(sync) == {"Ingress.networking.k8s.io/v1": ["i"], "Service.v1": [name]}
        assert customize.calls[0].request["related"] == {}
        for call in sync.calls:
            for each in call.request["related"]["Ingress.networking.k8s.io/v1"].values():
                named = each["spec"]["defaultBackend"]["service"]["name"]
                assert list(call.request["related"]["Service.v1"]) == [named]

        asked = len(customize.calls)
        world.touch()
        running.settle()
        assert len(customize.calls) == asked

        customize.answer = lambda request: {
            "relatedResources": [rule(SERVICE, names=[f"s{len(customize.calls)}"])]
        }
        world.parent(generation="next")
        world.said("SyncError", "still changed after 5 rounds")
