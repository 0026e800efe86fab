"""Inside a controller: the graph follows every change, and wakes only whom it concerns."""

import random
from collections import Counter

import pytest

from kubekin import Kind, Operator, Watch, index
from kubekin.topology import Link, Locator, PolicyKind, Topology
from topology.support import (
    CLASS,
    GATEWAY,
    GROUP,
    GRPC,
    HTTP,
    POLICY,
    SERVICE,
    UNTYPED,
    Feed,
    at,
    benchmark,
    edges,
    gateway,
    gateway_class,
    grant,
    listener,
    manifest,
    namespace,
    policy,
    reasons,
    route,
    service,
    short,
    target,
    watching,
)

PLAIN = Topology(policies=[POLICY])
NOTE = Kind("topology.test/v1", "Note")


def play(feed, *objects, deleted=False):
    for obj in objects:
        feed.send(obj, deleted=deleted)
        feed.settle()


def test_a_reader_of_one_gateways_listeners_sleeps_through_the_rest():
    feed, answers = watching(PLAIN, lambda g: short(g.children(at(GATEWAY, "gw"))), [gateway()])
    on_it = policy("p", target(GATEWAY, "gw"))
    play(feed, service(), gateway(name="other"), route(), on_it, gateway(listener("a", 81)))
    assert answers == [["gw#a"]]
    play(feed, gateway(listener("a"), listener("b")))
    assert answers[1:] == [["gw#a", "gw#b"]]


def test_a_reader_of_paths_sleeps_through_other_users_of_its_service():
    web = [{"name": "web", "port": 80}]
    ends = at(GATEWAY, "gw"), at(SERVICE, "web", "http")
    objects = [gateway(), gateway(name="other"), service(), route(backends=web)]
    feed, answers = watching(PLAIN, lambda graph: len(list(graph.paths(*ends))), objects)
    play(feed, route({"name": "other"}, name="theirs", backends=web))
    play(feed, route(name="ours", backends=web))
    assert answers == [1, 2]


def test_an_edge_follows_a_namespaces_labels():
    allowed = {"namespaces": {"from": "Selector", "selector": {"matchLabels": {"in": "yes"}}}}
    visitor = route({"name": "gw", "namespace": "shop"}, namespace="team")
    objects = [gateway(listener("a", allowedRoutes=allowed)), visitor, namespace("team")]
    feed, answers = watching(PLAIN, lambda g: short(g.parents(visitor)), objects)
    play(feed, namespace("team", unrelated="label"), namespace("team", **{"in": "yes"}))
    assert answers == [[], ["gw#a"]]


def test_an_edge_comes_and_goes_with_a_grant():
    rule = at(HTTP, "r", "rule-1")
    far = route(backends=[{"name": "web", "namespace": "db", "port": 80}])
    objects = [far, service(namespace="db")]
    feed, answers = watching(PLAIN, lambda g: short(g.children(rule)) or reasons(g, rule), objects)
    play(feed, grant(name="grpc", kind="GRPCRoute"), grant())
    play(feed, grant(), deleted=True)
    assert answers == [["RefNotPermitted"], ["web#http"], ["RefNotPermitted"]]


def test_a_reference_beyond_the_watch_is_merely_unresolved():
    topology = Topology(targetables=[Watch(GATEWAY, namespaces=["shop"]), HTTP])
    both = route({"name": "gw", "namespace": "far"}, {"name": "gw"})
    objects = [gateway(), both]
    _, answers = watching(topology, lambda g: (short(g.parents(both)), reasons(g)), objects)
    assert answers == [(["gw#a"], ["NoMatchingParent"])]


def test_get_gives_none_until_the_object_is_there():
    node, topology = at(GATEWAY, "gw", "a"), Topology(targetables=[GATEWAY, HTTP])
    feed, answers = watching(topology, lambda g: (bool(g.get(GATEWAY, node)), g.get(HTTP, node)))
    play(feed, gateway())
    assert answers == [(False, None), (True, None)]


def test_owned_kinds_are_not_among_the_reads():
    assert Topology(targetables=[GATEWAY], owned=[NOTE]).reads == [GATEWAY]


@pytest.mark.parametrize("gateways", [3, 30])
def test_an_edit_reruns_only_the_subjects_on_its_paths(gateways):
    ran = []
    feed = Feed(benchmark.observer(ran), benchmark.world(gateways))
    assert len(ran) == 12 * gateways
    woken = {}
    for name, edit in benchmark.EDITS.items():
        ran.clear()
        play(feed, edit(1, True))
        woken[name] = sorted(ran)
        play(feed, edit(1, False))
    assert woken == {
        "a route's hostname": ["route-1-0"],
        "a route's listener": ["gw-1", "route-1-0"],
        "a listener's protocol": ["gw-1", *(f"route-1-{place}" for place in range(0, 10, 2))],
    }


def random_object(rng):
    """Few names, so that references often meet their objects, and as often just miss them."""

    def one(*options):
        return rng.choice(options)

    def some(make, most=2):
        return [make() for _ in range(rng.randint(0, most))]

    def maybe(**fields):
        return {name: value for name, value in fields.items() if rng.random() < 0.3}

    def a_listener():
        selector = {"matchLabels": {"in": "yes"}}
        namespaces = {"from": one("All", "Selector", "Same"), "selector": selector}
        allowed = {"namespaces": namespaces, **maybe(kinds=[{"kind": "GRPCRoute"}])}
        more = maybe(hostname=one("*.x.com", "a.x.com"), protocol="TCP")
        return listener(one(*"ab"), one(80, 81), allowedRoutes=allowed) | more

    def a_parent():
        return {"name": name()} | maybe(namespace=place(), sectionName=one(*"ab"), port=80)

    def a_rule():
        backends = some(lambda: {"name": name(), "port": one(80, 81), "namespace": place()})
        return {"backendRefs": backends} | maybe(name=one("a", "rule-1"))

    def a_target():
        return target(one(*UNTYPED, GATEWAY, HTTP), name(), one(None, None, "a", "rule-1"))

    def a_policy():
        content = {
            one("defaults", "overrides"): {"strategy": one("atomic", "merge", "merge", "bad")}
        }
        next(iter(content.values())).update({one(*"kl"): rng.randint(0, 2)})
        dying = maybe(deletionTimestamp="2024-02-01T00:00:00Z") if rng.random() < 0.3 else {}
        targets = a_target(), *some(a_target)
        return policy(name() + one(*"12"), *targets, day=one(1, 2), meta=dying, **content)

    def a_route():
        more = {"hostnames": some(lambda: one("a.x.com", "*.com", "b.org"), 1)}
        named = {"name": name(), "namespace": place(), "kind": one(HTTP, HTTP, GRPC)}
        return route(a_parent(), *some(a_parent), rules=some(a_rule), **named, **more)

    def a_gateway():
        made = gateway(a_listener(), *some(a_listener), name=name(), namespace=place())
        made["spec"]["gatewayClassName"] = name()
        return made

    def a_note():
        owner = {"apiVersion": "v1", "kind": "Service", "name": name(), "uid": ""}
        return manifest(NOTE, name(), meta=maybe(ownerReferences=[owner]), after=some(name))

    def name():
        return one(*"xy")

    def place():
        return one("shop", "shop", "db")

    return one(
        *(a_gateway, a_route, a_policy) * 2,
        a_note,
        lambda: gateway_class(name()),
        lambda: service({"name": "a", "port": one(80, 81)}, name=name(), namespace=place()),
        lambda: namespace(place(), **{"in": one("yes", "no")}),
        lambda: grant(namespace=place(), source=place(), to=maybe(name=name())),
    )()


def about(graph, node, direct=False):
    """Every answer that the graph has about one node."""
    answers = {
        "parents": graph.parents(node),
        "children": graph.children(node),
        "hostnames": [graph.hostnames(parent, node) for parent in graph.parents(node)],
        "unresolved": graph.unresolved(node),
        "attached": graph.attached(node),
        "affecting": graph.affecting(node, POLICY),
        "effective": {p: graph.effective(p, POLICY) for p in graph.targetables.paths_to(node)},
        "from a class": list(graph.paths(at(CLASS, "x", namespace=""), node)),
    }
    if node in graph.policies:
        answers |= {"accepted": graph.acceptance(node), "status": graph.ancestor_status(node)}
    if direct:
        answers["governor"] = graph.governor(node, POLICY)
        answers["governed"] = node in graph.policies and graph.governed(node)
    return answers


def test_after_any_changes_the_incremental_graph_equals_a_fresh_one():
    met = Counter()
    for seed in range(4):
        check_a_history(seed, met)
    # Histories in which nothing links would prove nothing.
    routes = [f"httproute.{GROUP}", f"grpcroute.{GROUP}"]
    assert met.keys() >= {
        *((f"gateway.{GROUP}", kind) for kind in routes),
        *((kind, "service") for kind in routes),
        ("note.topology.test", "note.topology.test"),
        ("service", "note.topology.test"),
        *("NoMatchingParent", "NotAllowedByListeners", "NoMatchingListenerHostname"),
        *("RefNotPermitted", "BackendNotFound", "TargetNotFound", "Invalid"),
        *("Programmed", "PartiallyProgrammed", "Overridden"),
    }


def check_a_history(seed, met):
    rng, direct = random.Random(seed), seed % 4 == 3
    topology = Topology(
        **({"targetables": UNTYPED} if seed % 2 else {}),
        policies=[PolicyKind(POLICY, direct=direct, controller_name="example.com/c")],
        objects=[NOTE],
        links=[Link(NOTE, NOTE, parents=lambda note: note["spec"]["after"]), Link(SERVICE, NOTE)],
    )
    # One subject for each object, so that a missed wake-up cannot hide behind another's.
    operator, seen = Operator("mirror"), {}

    def mirror(key, ctx):
        graph, node = topology.read(ctx), Locator.of(key)
        parts = [child for child in graph.children(node) if child.whole == node]
        seen[node] = {each: about(graph, each, direct) for each in (node, *parts)}

    def whole(ctx):
        seen["dot"] = topology.read(ctx).to_dot()

    for kind in (*UNTYPED, POLICY, NOTE):
        # By key, because an object that is being deleted is no longer run as a subject.
        keys = index(kind)(lambda obj: [str(Locator.of(obj))])
        operator.controller(keys, name=kind.kind, reads=topology.reads)(mirror)
    operator.controller(reads=topology.reads)(whole)

    world = {Locator.of(obj): obj for obj in (random_object(rng) for _ in range(30))}
    feed = Feed(operator, world.values())
    for step in range(60):
        for _ in range(rng.randint(1, 3)):
            if rng.random() < 0.25:
                feed.send(world.pop(rng.choice(sorted(world))), deleted=True)
            else:
                obj = random_object(rng)
                world[Locator.of(obj)] = obj
                feed.send(obj)
        feed.settle()

        fresh = topology.of(world.values())
        expected = {node: about(fresh, node, direct) for node in fresh.nodes()}
        kept = {k: v for node in fresh.nodes(sections=False) for k, v in seen[node].items()}
        assert kept == expected, f"seed {seed}, step {step}"
        assert seen["dot"] == fresh.to_dot()
        upwards = {(above, node) for node, each in expected.items() for above in each["parents"]}
        assert upwards == set(edges(fresh))
        met.update((parent.kind, child.kind) for parent, child in upwards)
        met.update(reasons(fresh))
        for each in expected.values():
            met.update(c.reason for entry in each.get("status", ()) for c in entry.conditions)

    play(feed, *world.values(), deleted=True)
    assert [c.name for c in feed.engine.controllers if c.nodes] == ["whole"]


JUNK = [None, 0, True, 1.5, "", "a/b#c", [], {}, [None], [[]], {"name": []}, [{"name": {}}]]


def test_no_shape_of_a_spec_raises():
    rng = random.Random(0)
    kind = PolicyKind(POLICY, controller_name="example.com/c")
    typed, untyped = Topology(policies=[kind]), Topology(targetables=UNTYPED, policies=[kind])

    def spoilt(value):
        if rng.random() < 0.06:
            return rng.choice(JUNK)
        if isinstance(value, dict):
            return {name: spoilt(item) for name, item in value.items()}
        return [spoilt(item) for item in value] if isinstance(value, list) else value

    met = set()
    for _ in range(60):
        world = {Locator.of(obj): obj for obj in (random_object(rng) for _ in range(30))}
        status = {"ancestors": [{"ancestorRef": {"name": "x"}, "controllerName": "example.com/c"}]}
        objects = [
            o | {"spec": spoilt(o["spec"]), "status": spoilt(status)} for o in world.values()
        ]

        def everything(graph):
            return graph.to_dot(), [about(graph, node) for node in graph.nodes()]

        expected = everything(untyped.of(objects))
        assert watching(untyped, everything, objects)[1] == [expected]
        assert typed.of(objects).to_dot() == expected[0]
        met.update(reasons(untyped.of(objects)))
    assert "Malformed" in met
