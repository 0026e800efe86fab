"""Locators, sets of nodes, custom links, paths and orphans."""

import itertools
import json

import pytest

from kubekin import Kind, KubekinError, Resource, resource
from kubekin.models.core_v1 import ConfigMap, Namespace
from kubekin.models.gateway_v1 import Gateway
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.topology import Link, Locator, PolicyKind, Sections, Topology
from topology.support import (
    GATEWAY,
    HTTP,
    POLICY,
    UNTYPED,
    at,
    gateway,
    listener,
    manifest,
    namespace,
    policy,
    reasons,
    route,
    short,
    target,
)

ITEM = Kind("topology.test/v1", "Item")
CHAINS = Topology(
    targetables=[ITEM], links=[Link(ITEM, ITEM, parents=lambda item: item["spec"]["after"])]
)


def chain(**parents):
    return CHAINS.of(manifest(ITEM, name, after=list(above)) for name, above in parents.items())


def spelt(paths):
    return ["".join(short(path)) for path in paths]


def item(name):
    return at(ITEM, name)


@pytest.mark.parametrize(
    ("locator", "text"),
    [
        (at(GATEWAY, "gw", "api"), "gateway.gateway.networking.k8s.io:shop/gw#api"),
        (Locator.of(ConfigMap(metadata=ObjectMeta(name="a", namespace="b"))), "configmap:b/a"),
        (Locator.of(namespace("shop")), "namespace:shop"),
        (Locator.named(Namespace, "shop", namespace="ignored"), "namespace:shop"),
        (at(ITEM, "system:a#b/c%", namespace=""), "item.topology.test:system:a%23b%2Fc%25"),
    ],
)
def test_a_locator_and_its_text(locator, text):
    assert str(locator) == text
    assert Locator.of(text) == locator


def test_each_set_keeps_to_itself():
    def beneath(config):
        return at(GATEWAY, "gw", config.data["listener"])

    topology = Topology(
        targetables=UNTYPED,
        policies=[POLICY],
        objects=[ConfigMap],
        links=[Link(GATEWAY, ConfigMap, parents=beneath)],
    )
    config = ConfigMap(metadata=ObjectMeta(name="c", namespace="shop"), data={"listener": "b"})
    gw, p = gateway(listener("b"), listener("a")), policy("p", target(GATEWAY, "gw"))
    graph = topology.of([route(), p, config, gw, manifest(ITEM, "of-another-kind")])

    assert short(graph.nodes()) == ["p", "c", "gw", "gw#a", "gw#b", "r", "r#rule-1"]
    assert short(graph.nodes(GATEWAY)) == ["gw", "gw#a", "gw#b"]
    assert short(graph.nodes(sections=False)) == ["p", "c", "gw", "r"]
    assert graph.nodes(namespace="other") == graph.policies.nodes(GATEWAY) == []
    sets = graph, graph.targetables, graph.policies, graph.objects
    assert [short(each.roots()) for each in sets] == [["p"], ["gw"], ["p"], ["c"]]
    assert [short(each.children(at(GATEWAY, "gw", "b"))) for each in sets] == [
        ["c", "r"],
        ["r"],
        [],
        [],
    ]
    assert [short(each.parents(gw)) for each in sets] == [["p"], [], [], []]
    assert [len(list(each.paths(p, config))) for each in sets] == [1, 0, 0, 0]
    assert [config in each for each in sets] == [True, False, False, True]
    assert short(graph.children(at(GATEWAY, "gw", "b"), kind=HTTP)) == ["r"]
    assert graph.get(ConfigMap, config) is config


def test_paths():
    graph = chain(a="", b="a", c="ab", d="bc", x="")
    assert spelt(graph.paths(item("a"), item("d"))) == ["abcd", "abd", "acd"]
    assert spelt(graph.paths(item("b"), item("b"))) == ["b"]
    assert sorted(spelt(graph.paths_to(item("c")))) == ["abc", "ac"]
    assert sorted(spelt(graph.paths_through(item("b")))) == ["abcd", "abd"]
    for start, end in ["da", "xd", "zz", "az"]:
        assert list(graph.paths(item(start), item(end))) == []
    assert list(graph.paths_to(item("z"))) == list(graph.paths_through(item("z"))) == []


def test_every_query_ends_on_a_cycle():
    graph = chain(a="ca", b="a", c="b", d="c")
    assert spelt(graph.paths(item("b"), item("a"))) == ["bca"]
    assert spelt(graph.paths(item("a"), item("a"))) == ["a"]
    assert spelt(graph.paths_to(item("d"))) == ["abcd"]
    assert graph.roots() == graph.orphans(ITEM, roots=[item("b")]) == []


def test_paths_are_lazy_and_may_be_long():
    rungs = 1500  # 2**1500 paths, each longer than Python's stack is deep
    sides = {f"{s}{n}": [f"l{n - 1}", f"r{n - 1}"] for n in range(1, rungs) for s in "lr"}
    graph = chain(l0=[], r0=[], **sides)
    top, bottom = item("l0"), item(f"l{rungs - 1}")
    for paths in graph.paths(top, bottom), graph.paths_to(bottom), graph.paths_through(top):
        first = list(itertools.islice(paths, 3))
        assert len(set(first)) == 3
        assert {len(path) for path in first} == {rungs}


def test_orphans_are_what_the_roots_do_not_reach():
    graph = chain(a="", b="a", c="z", d="c")
    assert short(graph.orphans(ITEM, roots=[item("a"), item("z")])) == ["c", "d"]


def test_a_link_to_nothing_has_a_reason():
    graph = chain(a="", b=["a", "a", "gone", None, at(GATEWAY, "gw"), 7, at(ITEM, "a", "part")])
    assert short(graph.parents(item("b"))) == ["a"]
    assert reasons(graph) == ["ParentNotFound", "InvalidKind", "Malformed", "ParentNotFound"]


@resource("v1", kind="Node")
class NodeOfUnstatedScope(Resource):
    pass


@pytest.mark.parametrize("model", [Kind("v1", "Node"), NodeOfUnstatedScope])
def test_a_bare_name_may_be_cluster_scoped(model):
    link = Link(model, ITEM, parents=lambda _: "n")
    topology = Topology(targetables=[], objects=[model, ITEM], links=[link])
    graph = topology.of([manifest(Kind("v1", "Node"), "n", None), manifest(ITEM, "a")])
    assert graph.children("node:n") == [item("a")]


def test_sections_of_an_authors_kind_take_policies():
    parts = Sections(ITEM, lambda obj: obj["spec"], label="Slot")
    topology = Topology(targetables=[ITEM], policies=[POLICY], sections=[parts])
    graph = topology.of([manifest(ITEM, "i", x=1, y=2), policy("p", target(ITEM, "i", "y"))])
    assert [short(graph.attached(node)) for node in graph.children(item("i"))] == [[], ["p"]]
    assert graph.section(at(ITEM, "i", "y")) == 2
    assert r'"Slot\nshop/i#y"' in graph.to_dot()


OWNER = {"apiVersion": "topology.test/v2", "kind": "Item", "name": "owner"}
MARK = {"kubekin.dev/owner": json.dumps(OWNER | {"namespace": "shop"})}
LABEL = {"kubekin.dev/owner": "1"}


@pytest.mark.parametrize(
    ("namespace", "meta", "linked", "why"),
    [
        ("shop", {"ownerReferences": [OWNER | {"uid": "1"}]}, True, []),
        ("shop", {"ownerReferences": [OWNER | {"uid": "2"}]}, False, ["ParentNotFound"]),
        ("far", {"ownerReferences": [OWNER | {"uid": "1"}]}, False, ["ParentNotFound"]),
        ("shop", {"ownerReferences": [OWNER | {"kind": "Other", "uid": "1"}]}, False, []),
        ("shop", {"ownerReferences": [{"name": "owner"}]}, False, ["Malformed"]),
        ("far", {"labels": LABEL, "annotations": MARK}, True, []),
        ("far", {"annotations": MARK}, False, []),
        ("far", {"labels": LABEL, "annotations": {"kubekin.dev/owner": "{"}}, False, ["Malformed"]),
    ],
)
def test_ownership_links_without_a_function(namespace, meta, linked, why):
    topology = Topology(targetables=[], objects=[ITEM], links=[Link(ITEM, ITEM)])
    child = manifest(ITEM, "child", namespace, meta=meta)
    graph = topology.of([manifest(ITEM, "owner", meta={"uid": "1"}), child])
    assert short(graph.children(item("owner"))) == ["child"] * linked
    assert short(graph.parents(child)) == ["owner"] * linked
    assert reasons(graph) == why


TYPED = Topology(
    targetables=[Gateway], links=[Link(Gateway, Gateway, parents=lambda gateway: None)]
)
LISTED = Topology(targetables=[ITEM], sections=[Sections(ITEM, list)])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Topology(objects=[GATEWAY]), "Gateway is in the topology twice"),
        (lambda: Topology(links=[Link(Gateway, ITEM)]), "Item is not in this topology"),
        (
            lambda: Topology(links=[Link(Gateway, GATEWAY, parents=list)]),
            "another model of Gateway",
        ),
        (lambda: Topology(sections=[Sections(Gateway, vars)]), "already has sections"),
        (lambda: PolicyKind(POLICY, direct=True, strategies={"x": max}), "is direct"),
        (lambda: CHAINS.read([]), r"use of\(\)"),
        (lambda: CHAINS.of([{"metadata": {}}]), "needs 'apiVersion' and 'kind'"),
        (lambda: CHAINS.of([manifest(ITEM, "")]), "has no name"),
        (lambda: CHAINS.of([manifest(ITEM, "a"), manifest(ITEM, "a", x=1)]), "listed twice"),
        (lambda: TYPED.of([gateway({"name": "a"})]), "shop/gw does not fit its model"),
        (lambda: TYPED.of([]).get(GATEWAY, gateway()), "another model of Gateway"),
        (lambda: Topology(objects=ITEM), "objects takes a list"),
        (lambda: Topology(links=[(Gateway, ITEM)]), r"as in links=\[Link"),
        (lambda: CHAINS.of(manifest(ITEM, "a")), "takes a list of objects"),
        (lambda: chain().orphans(ITEM, roots=item("a")), "roots takes a list"),
        (lambda: Locator.named(Gateway, "gw"), "needs a namespace"),
        (lambda: LISTED.of([manifest(ITEM, "a")]).nodes(), "must be a dict by name"),
        (lambda: TYPED.of([]).children(Gateway), "not the class Gateway"),
        (lambda: chain().children("shop/a"), "is not a locator"),
        (lambda: chain().attached(item("a"), kind=ITEM), "Item is no policy here"),
    ],
)
def test_a_mistake_gets_one_line(mistake, message):
    with pytest.raises(KubekinError, match=message):
        mistake()
