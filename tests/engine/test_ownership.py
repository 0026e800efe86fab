"""Whose a child is: strangers, scopes, sharing, handover and deletion of the owner."""

import shlex

import msgspec
import pytest

from engine.support import (
    CLUSTER_ROLE,
    CONFIG_MAP,
    THING,
    Thing,
    ThingSpec,
    World,
    assert_quiet,
    config_map,
    event,
    maker,
    manifest,
    names,
    run_once,
    thing,
    uid,
    writes_to,
)
from kubekin import Operator, Watch, index
from kubekin.models.core_v1 import ConfigMap
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.testing import Running

HOLD = {"metadata": {"finalizers": ["example.com/hold"]}}


def references(cluster, name, namespace=None):
    found = cluster.get(CONFIG_MAP, name, namespace=namespace)["metadata"].get(
        "ownerReferences", []
    )
    return {reference["name"]: reference.get("controller", False) for reference in found}


def copy_of(obj, name):
    metadata = {k: obj["metadata"][k] for k in ("labels", "annotations", "managedFields")}
    return manifest(CONFIG_MAP, name, data=obj["data"], metadata=metadata)


def test_a_stranger_is_untouched_and_the_name_is_taken_once_free(cluster):
    stranger = cluster.create(config_map("x", mine="yes"))
    cluster.apply(thing("a", config_map("x"), config_map("y")))
    operator = maker(reports=True)
    run_once(operator, cluster)
    assert "is not this controller's" in event(cluster, "a", "NameTaken")
    assert cluster.get(Thing, "a").status.errors == {"x": "NameTaken"}
    assert names(cluster) == ["x", "y"]
    assert [write.code for write in run_once(operator, cluster)] == [409]
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        assert cluster.get(CONFIG_MAP, "x") == stranger
        cluster.delete(CONFIG_MAP, "x")
        cluster.wait(lambda: cluster.get(CONFIG_MAP, "x")["data"] == {"key": "value"})
        cluster.wait(lambda: not cluster.get(Thing, "a").status.errors)


def test_a_stranger_outlasts_the_claim_on_its_name(cluster):
    stranger = cluster.create(config_map("x"))
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), cluster.kubeconfig) as running:
        running.settle()
        cluster.delete(Thing, "a")
        running.settle()
    assert cluster.get(CONFIG_MAP, "x") == stranger


def test_adopt_takes_a_stranger_but_not_another_operators_child(cluster):
    first = cluster.create(config_map("x", mine="yes"))["metadata"]["uid"]
    cluster.apply(thing("a", config_map("x"), options={"adopt": True}))
    run_once(maker(), cluster)
    adopted = cluster.get(CONFIG_MAP, "x")
    assert (adopted["metadata"]["uid"], adopted["data"]) == (first, {"key": "value", "mine": "yes"})
    run_once(maker(name="rival"), cluster)
    assert cluster.get(CONFIG_MAP, "x") == adopted


def test_a_copy_of_a_childs_metadata_confers_nothing(cluster):
    cluster.apply(thing("a", config_map("x")))
    run_once(maker(), cluster)
    copy = cluster.create(copy_of(cluster.get(CONFIG_MAP, "x"), "copy"))
    cluster.apply(thing("a"))
    run_once(maker(), cluster)
    assert cluster.list(CONFIG_MAP)[0]["metadata"] == copy["metadata"]
    assert names(cluster) == ["copy"]


def test_a_restored_child_is_reported_with_the_step_that_adopts_it(cluster):
    cluster.apply(thing("a", config_map("x")))
    run_once(maker(), cluster)
    backup = copy_of(cluster.get(CONFIG_MAP, "x"), "x")
    del backup["metadata"]["managedFields"]
    cluster.delete(CONFIG_MAP, "x")
    restored = cluster.create(backup)
    with Running(maker(), cluster.kubeconfig):
        command = shlex.split(event(cluster, "a", "NameTaken").partition("run: ")[2])
        assert (
            command[:-1]
            == f"kubectl annotate --overwrite configmaps x -n {cluster.namespace}".split()
        )
        assert cluster.get(CONFIG_MAP, "x") == restored
        cluster.patch(
            CONFIG_MAP, "x", {"metadata": {"annotations": dict([command[-1].split("=")])}}
        )
        cluster.wait(lambda: references(cluster, "x") == {"a": True})
    assert uid(cluster, CONFIG_MAP, "x") == restored["metadata"]["uid"]


@pytest.mark.parametrize("while_down", [False, True], ids=["running", "down"])
def test_children_in_any_scope_go_with_their_owner(cluster, other, while_down):
    role = manifest(CLUSTER_ROLE, cluster.namespace)
    operator = maker(CONFIG_MAP, CLUSTER_ROLE)
    cluster.apply(thing("a", config_map("x"), config_map("x", other), role))
    with Running(operator, cluster.kubeconfig) as running:
        running.settle()
        assert (references(cluster, "x"), references(cluster, "x", other)) == ({"a": True}, {})
        assert "ownerReferences" not in cluster.get(CLUSTER_ROLE, cluster.namespace)["metadata"]
        if not while_down:
            cluster.delete(Thing, "a")
            running.settle()
    if while_down:
        cluster.delete(Thing, "a")
        run_once(operator, cluster)
    assert names(cluster) + names(cluster, namespace=other) == []
    assert cluster.get(CLUSTER_ROLE, cluster.namespace) is None


def test_a_cluster_scoped_owner_is_referred_to_everywhere(cluster, other):
    spec = ThingSpec(children=[config_map("x", cluster.namespace), config_map("x", other)])
    cluster.apply(World(metadata=ObjectMeta(name=other), spec=spec))
    try:
        run_once(maker(subject=World), cluster)
        assert references(cluster, "x") == references(cluster, "x", other) == {other: True}
    finally:
        cluster.delete(World, other)


def test_an_outliving_child_stays_when_its_owner_goes_but_not_when_undeclared(cluster):
    options = {"outlive": True}
    cluster.apply(thing("a", config_map("x"), config_map("y"), options=options))
    with Running(maker(), cluster.kubeconfig) as running:
        running.settle()
        cluster.apply(thing("a", config_map("x"), options=options))
        running.settle()
        cluster.delete(Thing, "a")
        running.settle()
    assert_quiet(maker(), cluster)
    assert (names(cluster), references(cluster, "x")) == (["x"], {})


def test_orphaning_spares_the_children_that_had_a_reference(cluster, other, relay):
    cluster.apply(thing("a", config_map("x"), config_map("x", other)))
    with Running(maker(), relay.kubeconfig) as running:
        running.settle()
        with relay.stall(resource="things"):  # it sees the reference go before the owner does
            cluster.delete(Thing, "a", propagation="Orphan")
            cluster.wait(lambda: any(r.verb == "get" and r.name == "a" for r in relay.requests))
        cluster.wait(lambda: names(cluster, namespace=other) == [])
    assert_quiet(maker(), cluster)
    assert references(cluster, "x") == {}


def test_a_terminating_subject_gets_no_new_children_and_loses_none(cluster, other):
    cluster.apply(thing("a", config_map("x"), config_map("y", other)))
    cluster.patch(Thing, "a", HOLD)
    with Running(maker(), cluster.kubeconfig) as running:
        running.settle()
        cluster.delete(Thing, "a", propagation="Foreground")
        cluster.wait(lambda: names(cluster) == [])
        running.settle()
    assert [write.code for write in writes_to(cluster, "configmaps")] == [201, 201]
    assert_quiet(maker(), cluster)
    assert (names(cluster), names(cluster, namespace=other)) == ([], ["y"])


def test_the_first_owner_keeps_a_name_and_hands_it_over_in_place(cluster):
    operator = maker(reports=True)
    cluster.apply(thing("b", config_map("x", by="b")))
    run_once(operator, cluster)
    first = uid(cluster, CONFIG_MAP, "x")
    cluster.apply(thing("a", config_map("x", by="a")))
    with Running(operator, cluster.kubeconfig) as running:
        assert f"held by Thing {cluster.namespace}/b" in event(cluster, "a", "NameTaken")
        running.settle()
        assert cluster.get(Thing, "a").status.errors == {"x": "NameTaken"}
        assert cluster.get(CONFIG_MAP, "x")["data"] == {"by": "b"}
        cluster.apply(thing("b"))
        running.settle()
    assert cluster.get(CONFIG_MAP, "x")["data"] == {"by": "a"}
    assert (uid(cluster, CONFIG_MAP, "x"), references(cluster, "x")) == (first, {"a": True})
    assert not cluster.get(Thing, "a").status.errors


def test_a_holder_that_raises_after_a_restart_keeps_its_child(cluster):
    cluster.apply(thing("b", config_map("x", by="b")))
    run_once(maker(), cluster)
    cluster.apply(thing("b", fail=True))
    cluster.apply(thing("a", config_map("x", by="a")))
    assert run_once(maker(), cluster) == []


def test_one_change_moves_a_child_between_subjects_in_place(cluster):
    operator = Operator("mover")

    @operator.controller(Thing, reads=[CONFIG_MAP], owns=[CONFIG_MAP])
    def make(obj, ctx):
        if ctx.require(CONFIG_MAP, "switch")["data"]["to"] == obj.metadata.name:
            ctx.own(config_map("x", by=obj.metadata.name))

    cluster.apply(config_map("switch", to="a"))
    cluster.apply(thing("a"))
    cluster.apply(thing("b"))
    with Running(operator, cluster.kubeconfig) as running:
        for name in "aba":
            cluster.apply(config_map("switch", to=name))
            running.settle()
            assert references(cluster, "x") == {name: True}
    assert [write.code for write in cluster.writes()] == [201, 200, 200]


def test_a_shared_child_refers_to_every_claimant_or_to_none(cluster, other):
    shared = config_map("x", cluster.namespace)
    with Running(maker(), cluster.kubeconfig) as running:
        for name in "ab":
            cluster.apply(thing(name, shared))
        running.settle()
        first = uid(cluster, CONFIG_MAP, "x")
        assert references(cluster, "x") == {"a": False, "b": False}
        cluster.apply(thing("c", shared, namespace=other))
        running.settle()
        assert references(cluster, "x") == {}
        cluster.delete(Thing, "c", namespace=other)
        cluster.apply(thing("a"))
        running.settle()
        assert (uid(cluster, CONFIG_MAP, "x"), references(cluster, "x")) == (first, {"b": True})
        cluster.apply(thing("b"))
        running.settle()
    assert names(cluster) == []


def test_a_sharer_that_left_while_down_loses_its_reference(cluster):
    for name in "abc":
        cluster.apply(thing(name, config_map("x")))
    run_once(maker(), cluster)
    assert_quiet(maker(), cluster)
    cluster.apply(thing("c"))
    run_once(maker(), cluster)
    assert references(cluster, "x") == {"a": False, "b": False}


@pytest.mark.parametrize("far", [False, True], ids=["references", "labels"])
@pytest.mark.parametrize("second_raises", [False, True])
def test_a_shared_child_stays_when_its_holder_went_while_down(cluster, other, far, second_raises):
    where = other if far else cluster.namespace
    for name in "ab":
        cluster.apply(thing(name, config_map("x", where)))
    run_once(maker(), cluster)
    first = uid(cluster, CONFIG_MAP, "x", where)
    cluster.delete(Thing, "a")
    cluster.patch(Thing, "b", {"spec": {"fail": second_raises}})
    run_once(maker(), cluster)
    assert uid(cluster, CONFIG_MAP, "x", where) == first


def test_a_sharer_that_raises_after_a_restart_keeps_its_reference(cluster):
    for name in "ab":
        cluster.apply(thing(name, config_map("x")))
    run_once(maker(), cluster)
    cluster.patch(Thing, "b", {"spec": {"fail": True}})
    cluster.apply(thing("a", config_map("x", new="content")))
    run_once(maker(), cluster)
    assert references(cluster, "x") == {"a": False, "b": False}


def test_a_subject_made_again_takes_over_its_namesakes_child(cluster, other):
    cluster.apply(thing("a", config_map("x", other), config_map("y", other)))
    run_once(maker(), cluster)
    first = uid(cluster, CONFIG_MAP, "x", other)
    cluster.delete(Thing, "a")
    cluster.apply(thing("a", config_map("x", other)))
    run_once(maker(), cluster)
    (child,) = cluster.list(CONFIG_MAP, namespace=other)
    assert child["metadata"]["uid"] == first
    assert child["metadata"]["labels"]["kubekin.dev/owner"] == uid(cluster, THING, "a")


def test_index_keys_and_the_single_key_own_children(cluster):
    operator = Operator("keys")
    by_value = index(Thing)(lambda obj: obj.spec.value)

    @operator.controller(by_value, owns=[CONFIG_MAP])
    def group(key, ctx):
        members = ",".join(obj.metadata.name for obj in ctx.lookup(by_value, key))
        ctx.own(config_map(key, cluster.namespace, members=members))

    @operator.controller(reads=[Watch(Thing, namespaces=[cluster.namespace])], owns=[CONFIG_MAP])
    def total(ctx):
        ctx.own(config_map("total", cluster.namespace, members=str(len(ctx.list(Thing)))))

    def members():
        return {c["metadata"]["name"]: c["data"]["members"] for c in cluster.list(CONFIG_MAP)}

    with Running(operator, cluster.kubeconfig) as running:
        cluster.apply(thing("a", value=["red", "blue"]))
        cluster.apply(thing("b", value=["red", "green"]))
        running.settle()
        assert members() == {"red": "a,b", "blue": "a", "green": "b", "total": "2"}
        cluster.apply(thing("a", value=["red"]))
        running.settle()
        assert members() == {"red": "a,b", "green": "b", "total": "2"}
    assert_quiet(operator, cluster)
    cluster.delete(Thing, "b")
    run_once(operator, cluster)
    assert members() == {"red": "a", "total": "1"}


def test_a_new_sharer_gets_a_reference_while_others_are_unheard(cluster):
    cluster.apply(thing("a", config_map("x")))
    run_once(maker(), cluster)
    cluster.patch(Thing, "a", {"spec": {"fail": True}})
    for name in "bc":
        cluster.apply(thing(name, config_map("x")))
        run_once(maker(), cluster)
    assert references(cluster, "x") == {"a": False, "b": False, "c": False}
    assert run_once(maker(), cluster) == []


def test_a_child_is_not_shared_between_partitions(cluster):
    for team in "ab":
        cluster.apply(thing(team, config_map("x"), labels={"team": team}))
        run_once(maker(), cluster, selector={"team": team})
    assert "is held by" in event(cluster, "b", "NameTaken")


def test_recreate_never_deletes_what_adopt_could_not_take(cluster):
    reference = {"apiVersion": THING.api_version, "kind": "Thing", "name": "boss"}
    reference |= {"uid": cluster.apply(thing("boss")).metadata.uid, "controller": True}
    stranger = cluster.create(manifest(CONFIG_MAP, "x", metadata={"ownerReferences": [reference]}))
    cluster.apply(thing("a", config_map("x"), options={"adopt": True, "recreate": True}))
    run_once(maker(), cluster)
    assert cluster.get(CONFIG_MAP, "x") == stranger


def test_copied_metadata_brings_no_owners_or_finalizers(cluster, other):
    operator = Operator("copier")

    @operator.controller(Thing, owns=[CONFIG_MAP])
    def copy(obj, ctx):
        ctx.own(ConfigMap(metadata=msgspec.structs.replace(obj.metadata, namespace=other)))

    owner = cluster.create(config_map("owner"))["metadata"]
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["uid"]}
    cluster.apply(thing("a"))
    cluster.patch(Thing, "a", {"metadata": {**HOLD["metadata"], "ownerReferences": [reference]}})
    run_once(operator, cluster)
    copied = cluster.get(ConfigMap, "a", namespace=other).metadata
    assert (copied.owner_references, copied.finalizers) == (None, None)


def test_a_terminating_child_without_our_label_is_still_made_again(cluster):
    cluster.apply(thing("a", config_map("x")))
    with Running(maker(), cluster.kubeconfig) as running:
        running.settle()
        cluster.patch(CONFIG_MAP, "x", HOLD)
        cluster.delete(CONFIG_MAP, "x")
        cluster.patch(CONFIG_MAP, "x", {"metadata": {"labels": None}})
        running.settle()
        cluster.patch(CONFIG_MAP, "x", {"metadata": {"finalizers": None}})
        cluster.wait(lambda: names(cluster) == ["x"])
