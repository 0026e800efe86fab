"""Children are made, kept as declared, and left alone once they are."""

import base64

import pytest

from engine.support import (
    CONFIG_MAP,
    DEPLOYMENT,
    SECRET,
    SERVICE,
    THING,
    Thing,
    assert_quiet,
    config_map,
    deployment,
    event,
    maker,
    manifest,
    names,
    run_once,
    thing,
    uid,
    writes_to,
)
from kubekin import Kind, Operator
from kubekin.testing import Running

STATEFUL_SET = Kind("apps/v1", "StatefulSet")
DNS_PORTS = [{"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}]
ENV = [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}]


def stateful_set():
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}
    spec = deployment("x")["spec"] | {
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]
    }
    return manifest(STATEFUL_SET, "x", spec=spec)


def container(obj):
    return obj["spec"]["template"]["spec"]["containers"][0]


def test_a_child_bears_the_marks(cluster):
    owner = cluster.apply(thing("a", config_map("x")))
    run_once(maker(), cluster)
    metadata = cluster.get(CONFIG_MAP, "x")["metadata"]
    assert metadata["labels"] == {
        "app.kubernetes.io/managed-by": "maker",
        "kubekin.dev/controller": "maker.make",
        "kubekin.dev/owner": owner.metadata.uid,
    }
    assert metadata["annotations"]["kubekin.dev/owner"] == (
        f'{{"apiVersion":"engine.test/v1","kind":"Thing","namespace":"{cluster.namespace}",'
        '"name":"a"}'
    )
    assert metadata["annotations"]["kubekin.dev/digest"].startswith("v1:")
    assert [(r["uid"], r["controller"]) for r in metadata["ownerReferences"]] == [
        (owner.metadata.uid, True)
    ]
    assert [m["manager"] for m in metadata["managedFields"]] == ["kubekin/maker/make"]


def test_names_past_the_limits_still_make_valid_marks(cluster):
    operator = maker(name="long" * 40)
    cluster.apply(thing("a", config_map("x")))
    assert [write.code for write in run_once(operator, cluster)] == [201]
    assert_quiet(operator, cluster)


def test_whatever_the_server_normalises_is_written_once(cluster):
    resources = {"limits": {"cpu": "1000m", "memory": "0.5Gi"}, "requests": {"cpu": "0.5"}}
    children = [
        deployment("x", env=[{"name": "A", "value": ""}], resources=resources, args=[], ports=[]),
        manifest(SERVICE, "x", spec={"ports": DNS_PORTS, "selector": {}}),
        manifest(SECRET, "x", stringData={"a": "é\n", "empty": ""}, type="Opaque"),
        manifest(CONFIG_MAP, "x", data={}, metadata={"labels": {}, "finalizers": []}),
        stateful_set(),
    ]
    cluster.apply(thing("a", *children))
    operator = maker(DEPLOYMENT, SERVICE, SECRET, CONFIG_MAP, STATEFUL_SET)
    assert [write.code for write in run_once(operator, cluster)] == [201] * 5
    assert "kubekin.dev/digest" not in cluster.get(SECRET, "x")["metadata"]["annotations"]
    assert_quiet(operator, cluster)


DRIFTS = {
    "a value": (config_map("x"), {"data": {"key": "edited"}}, lambda o: o["data"]),
    "a removed key": (config_map("x"), {"data": {"key": None}}, lambda o: o.get("data")),
    "scale": (deployment("x"), {"spec": {"replicas": 5}}, lambda o: o["spec"]["replicas"]),
    "order": (
        deployment("x", env=ENV),
        deployment("x", env=ENV[::-1]),
        lambda o: container(o)["env"],
    ),
    "one of two ports 53": (
        manifest(SERVICE, "x", spec={"ports": DNS_PORTS}),
        {"spec": {"ports": DNS_PORTS[1:]}},
        lambda o: o["spec"]["ports"],
    ),
    "secret data": (
        manifest(SECRET, "x", stringData={"a": "one"}),
        {"data": {"a": base64.b64encode(b"two").decode()}},
        lambda o: o["data"],
    ),
    "an open field": (
        manifest(THING, "x", spec={"value": {"inner": {"only": 1}}}),
        {"spec": {"value": {"inner": {"only": 2}}}},
        lambda o: o["spec"]["value"],
    ),
    **{
        f"{label} {change}": (
            config_map("x"),
            {"metadata": {"labels": {f"kubekin.dev/{label}": value}}},
            lambda o: o["metadata"]["labels"],
        )
        for label in ("controller", "owner")
        for change, value in (("removed", None), ("overwritten", "other"))
    },
    "owner reference": (
        config_map("x"),
        {"metadata": {"ownerReferences": None}},
        lambda o: o["metadata"].get("ownerReferences"),
    ),
}


@pytest.mark.parametrize("while_down", [False, True], ids=["running", "down"])
@pytest.mark.parametrize(("child", "edit", "part"), DRIFTS.values(), ids=DRIFTS)
def test_drift_is_repaired_in_place(cluster, child, edit, part, while_down):
    kind = Kind(child["apiVersion"], child["kind"])
    operator = maker(kind)
    cluster.apply(thing("a", child))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        before = cluster.get(kind, "x")
        if not while_down:
            assert part(cluster.patch(kind, "x", edit)) != part(before)
            cluster.wait(lambda: part(cluster.get(kind, "x")) == part(before))
    if while_down:
        assert part(cluster.patch(kind, "x", edit)) != part(before)
        run_once(operator, cluster)
    after = cluster.get(kind, "x")
    assert (part(after), after["metadata"]["uid"]) == (part(before), before["metadata"]["uid"])


def test_what_others_add_is_kept_and_draws_no_write(cluster):
    operator = maker(DEPLOYMENT)
    cluster.apply(thing("a", deployment("x")))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        pod = {"spec": {"containers": [{"name": "sidecar", "image": "proxy"}]}}
        extra = {"annotations": {"note": "hello"}}
        cluster.apply(manifest(DEPLOYMENT, "x", metadata=extra, spec={"template": pod}))
        cluster.patch_status(DEPLOYMENT, "x", {"replicas": 1})
        running.settle()
        assert len(writes_to(cluster, "deployments")) == 1
        cluster.apply(thing("a", deployment("x", image="new")))
        running.settle()
    containers = cluster.get(DEPLOYMENT, "x")["spec"]["template"]["spec"]["containers"]
    assert {c["name"]: c["image"] for c in containers} == {"main": "new", "sidecar": "proxy"}
    assert_quiet(operator, cluster)


@pytest.mark.parametrize("kind", [CONFIG_MAP, SECRET], ids=str)
def test_a_key_dropped_while_down_is_removed(cluster, kind):
    cluster.apply(thing("a", manifest(kind, "x", data={"a": "YQ==", "b": "Yg=="})))
    run_once(maker(kind), cluster)
    cluster.apply(thing("a", manifest(kind, "x", data={"a": "YQ=="})))
    run_once(maker(kind), cluster)
    assert cluster.get(kind, "x")["data"] == {"a": "YQ=="}


def test_a_deleted_child_returns_once_it_has_vanished(cluster):
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), cluster.kubeconfig) as running:
        running.settle()
        first = uid(cluster, CONFIG_MAP, "x")
        cluster.patch(CONFIG_MAP, "x", {"metadata": {"finalizers": ["example.com/hold"]}})
        cluster.delete(CONFIG_MAP, "x")
        running.settle()
        assert len(writes_to(cluster, "configmaps")) == 1
        cluster.patch(CONFIG_MAP, "x", {"metadata": {"finalizers": None}})
        cluster.wait(lambda: uid(cluster, CONFIG_MAP, "x") != first)


def relabelled(image="image"):
    child = deployment("x", image=image)
    child["spec"]["selector"] = {"matchLabels": {"app": "new"}}
    child["spec"]["template"]["metadata"] = {"labels": {"app": "new"}}
    return child


def test_an_immutable_change_is_reported_and_deletes_nothing(cluster):
    cluster.apply(thing("a", deployment("x")))
    with Running(maker(DEPLOYMENT, reports=True), cluster.kubeconfig) as running:
        running.settle()
        first = uid(cluster, DEPLOYMENT, "x")
        cluster.apply(thing("a", relabelled()))
        assert "immutable" in event(cluster, "a", "Invalid")
        cluster.wait(lambda: cluster.get(Thing, "a").status.errors == {"x": "Invalid"})
    assert uid(cluster, DEPLOYMENT, "x") == first


def test_recreate_replaces_a_child_only_if_the_replacement_is_valid(cluster):
    options = {"recreate": True}
    cluster.apply(thing("a", deployment("x"), options=options))
    with Running(maker(DEPLOYMENT), cluster.kubeconfig) as running:
        running.settle()
        first = uid(cluster, DEPLOYMENT, "x")
        cluster.apply(thing("a", relabelled(image=""), options=options))
        assert "cannot replace" in event(cluster, "a", "Invalid")
        assert uid(cluster, DEPLOYMENT, "x") == first
        cluster.apply(thing("a", relabelled(), options=options))
        cluster.wait(lambda: uid(cluster, DEPLOYMENT, "x") != first)
    assert cluster.get(DEPLOYMENT, "x")["spec"]["selector"] == {"matchLabels": {"app": "new"}}


def test_one_bad_child_fails_alone(cluster):
    operator = Operator("sizes")

    @operator.controller(Thing, owns=[CONFIG_MAP], status=[Thing])
    def make(obj, ctx):
        children = [
            config_map("huge", key="x" * 2_000_000),
            config_map("Not A Name"),
            manifest(CONFIG_MAP, "unknown", nonsense=1),
            config_map("good"),
        ]
        errors = {c["metadata"]["name"]: ctx.own(c).error for c in children}
        ctx.status(obj, {"errors": {name: e.reason for name, e in errors.items() if e}})

    cluster.apply(thing("a"))
    run_once(operator, cluster)
    assert names(cluster) == ["good"]
    errors = cluster.get(Thing, "a").status.errors
    assert errors == {"huge": "Invalid", "Not A Name": "Invalid", "unknown": "Invalid"}
    assert [len(e.message) <= 1024 for e in cluster.events("a")] == [True] * 3


def test_a_condition_made_from_synced_does_not_flicker(cluster):
    operator = maker(reports=True)
    cluster.apply(thing("a", config_map("x")))
    writes = run_once(operator, cluster)
    assert [write.resource for write in writes] == ["configmaps", "things"]
    assert cluster.get(Thing, "a").status.conditions[0].status == "True"
    assert_quiet(operator, cluster)


def test_live_follows_the_childs_status(cluster):
    operator = Operator("live")

    @operator.controller(Thing, owns=[DEPLOYMENT], status=[Thing])
    def make(obj, ctx):
        live = ctx.own(deployment("x")).live
        ctx.status(obj, {"count": -1 if live is None else live["status"].get("replicas", 0)})

    cluster.apply(thing("a"))
    with Running(operator, cluster.kubeconfig):
        cluster.wait(lambda: cluster.get(Thing, "a").status.count == 0)
        cluster.patch_status(DEPLOYMENT, "x", {"replicas": 3})
        cluster.wait(lambda: cluster.get(Thing, "a").status.count == 3)


@pytest.mark.parametrize("everything", [False, True], ids=["one", "all"])
def test_a_kept_child_is_neither_written_nor_pruned(cluster, everything):
    operator = Operator("pausable")

    @operator.controller(Thing, owns=[CONFIG_MAP], status=[Thing])
    def make(obj, ctx):
        if obj.spec.value != "paused":
            ctx.own(config_map("x"))
            ctx.own(config_map("y"))
            ctx.status(obj, {"id": "set"})
        elif everything:
            ctx.keep()
        else:
            ctx.keep(CONFIG_MAP, "x")

    cluster.apply(thing("a"))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        cluster.apply(thing("a", value="paused"))
        running.settle()
        cluster.patch(CONFIG_MAP, "x", {"data": {"key": "edited"}})
        running.settle()
    assert_quiet(operator, cluster)
    assert cluster.get(CONFIG_MAP, "x")["data"] == {"key": "edited"}
    assert names(cluster) == (["x", "y"] if everything else ["x"])
    assert cluster.get(THING, "a").get("status", {}) == ({"id": "set"} if everything else {})


def test_a_terminating_namespace_draws_no_hot_loop(cluster, other):
    cluster.apply(thing("a", config_map("x", other)))
    with Running(maker(reports=True), cluster.kubeconfig) as running:
        running.settle()
        cluster.delete(Kind("v1", "Namespace"), other)
        cluster.delete(CONFIG_MAP, "x", namespace=other)
        cluster.wait(lambda: cluster.get(Thing, "a").status.errors == {"x": "Other"})
        cluster.wait(lambda: cluster.get(Kind("v1", "Namespace"), other) is None, timeout=60)
    assert len(writes_to(cluster, "configmaps")) < 15
