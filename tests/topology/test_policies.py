"""Attachment, effective policies and ancestor status, on plain lists."""

from copy import deepcopy

import pytest

from kubekin import KubekinError
from kubekin.topology import PolicyKind, Topology
from topology.support import (
    CLASS,
    GATEWAY,
    GROUP,
    HTTP,
    POLICY,
    SERVICE,
    at,
    gateway,
    gateway_class,
    listener,
    manifest,
    policy,
    reasons,
    route,
    service,
    short,
    target,
)

OURS = "topology.test/colours"
ON_CLASS, ON_GATEWAY = target(CLASS, "edge"), target(GATEWAY, "gw")
ON_LISTENER, ON_ROUTE = target(GATEWAY, "gw", "a"), target(HTTP, "r")
ON_RULE = target(HTTP, "r", "rule-1")
ON_SERVICE, ON_PORT = target(SERVICE, "web"), target(SERVICE, "web", "http")
WORLD = [gateway_class(), gateway(), route(backends=[{"name": "web", "port": 80}]), service()]
P = at(POLICY, "p")


def build(*objects, world=WORLD, **options):
    kind = PolicyKind(POLICY, **{"controller_name": OURS, **options})
    return Topology(policies=[kind]).of([*world, *objects])


def effective(graph):
    [path] = graph.targetables.paths_through(at(HTTP, "r"))
    return graph.effective(path, POLICY)


def reported(graph, name="p", **options):
    """Each ancestor's name, and the reasons of its conditions."""
    return {
        entry.ancestor_ref.name: [condition.reason for condition in entry.conditions]
        for entry in graph.ancestor_status(at(POLICY, name), **options)
    }


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        (ON_CLASS, "edge"),
        (ON_LISTENER, "gw#a"),
        (ON_RULE, "r#rule-1"),
        (ON_PORT, "web#http"),
        (target(GATEWAY, "gw", "unknown"), "TargetNotFound"),
        (target(GATEWAY, "gw#a"), "TargetNotFound"),
        (target(GATEWAY, "far"), "TargetNotFound"),
        (ON_GATEWAY | {"namespace": "other"}, "RefNotPermitted"),
        (ON_GATEWAY | {"group": ""}, "InvalidKind"),
        (ON_GATEWAY | {"kind": "GATEWAY"}, "InvalidKind"),
        (target(POLICY, "p"), "InvalidKind"),
        ({"name": "gw"}, "Malformed"),
        ("gw", "Malformed"),
    ],
)
def test_a_reference_attaches_or_has_a_reason(ref, expected):
    for p in policy("p", ref), manifest(POLICY, "p", targetRef=ref):
        graph = build(p, gateway(name="far", namespace="other"))
        assert (short(graph.children(P)) or reasons(graph, P)) == [expected]
        assert [node for node in graph.nodes() if graph.attached(node)] == graph.children(P)
        assert graph.acceptance(P).reason == ("Accepted" if graph.children(P) else "TargetNotFound")
        assert graph.policies.nodes() == [P]


@pytest.mark.parametrize(
    ("mode", "strategy", "result"),
    [
        ("defaults", "atomic", {"b": 2, "c": 2}),
        ("defaults", None, {"b": 2, "c": 2}),
        ("defaults", "merge", {"a": 1, "b": 2, "c": 2}),
        ("overrides", "atomic", {"a": 1, "b": 1}),
        ("overrides", "merge", {"a": 1, "b": 1, "c": 2}),
    ],
)
def test_the_established_policy_says_how_to_combine(mode, strategy, result):
    above = policy("g", ON_GATEWAY, **{mode: {"strategy": strategy, "a": 1, "b": 1}})
    found = effective(build(above, policy("r", ON_ROUTE, b=2, c=2)))
    assert found.rules == result
    assert {name: source.name for name, source in found.sources.items()} == {
        name: "g" if value == 1 else "r" for name, value in result.items()
    }


def test_three_levels():
    graph = build(
        policy("g", ON_GATEWAY, overrides={"strategy": "merge", "a": 0}),
        policy("l", ON_LISTENER, defaults={"a": 1, "b": 1}),
        policy("r", ON_ROUTE, c=2),
    )
    assert effective(graph).rules == {"a": 0, "c": 2}
    assert [reported(graph, name)["gw"][1] for name in "glr"] == [
        "Programmed",
        "Overridden",
        "Programmed",
    ]
    verdict = graph.ancestor_status(at(POLICY, "l"))[0].conditions[1]
    assert (verdict.status, verdict.message[-14:]) == ("False", "shop/g, shop/r")


@pytest.mark.parametrize(
    ("mode", "day_of_x", "winner"),
    [("defaults", 1, "y"), ("overrides", 1, "x"), ("defaults", 2, "x"), ("overrides", 2, "y")],
)
def test_on_one_node_the_newer_default_wins_and_the_older_override(mode, day_of_x, winner):
    x = policy("x", ON_GATEWAY, day=day_of_x, **{mode: {"by": "x"}})
    y = policy("y", ON_GATEWAY, **{mode: {"by": "y"}})
    assert effective(build(y, x)).rules == {"by": winner}


def test_the_order_of_specificity():
    levels = [ON_CLASS, ON_GATEWAY, ON_LISTENER, ON_ROUTE, ON_RULE, ON_SERVICE, ON_PORT]
    graph = build(*(policy(f"p{9 - n}", ref, day=9 - n, n=n) for n, ref in enumerate(levels)))
    assert short(effective(graph).policies) == [f"p{9 - n}" for n in range(7)]
    direct = [at(SERVICE, "web"), at(SERVICE, "web", "http")]
    assert short(graph.effective(direct, POLICY).policies) == ["p4", "p3"]


def test_a_policy_without_rules_leaves_the_default():
    graph = build(policy("g", ON_GATEWAY, a=1), policy("r", ON_ROUTE))
    assert effective(graph).rules == {"a": 1}


def test_each_path_has_its_own_effective_policy():
    world = [gateway(listener("a"), listener("b")), route()]
    graph = build(policy("p", ON_GATEWAY, x=1), policy("q", ON_LISTENER, x=2), world=world)
    paths = graph.targetables.paths_to(at(HTTP, "r"))
    assert [graph.effective(path, POLICY).rules for path in paths] == [{"x": 2}, {"x": 1}]
    assert reported(graph) == {"gw": ["Accepted", "PartiallyProgrammed"]}
    assert reported(graph, in_effect=False) == {"gw": ["Accepted", "Reconciling"]}
    assert short(graph.affecting(at(GATEWAY, "gw", "b"), POLICY)) == ["p"]
    assert short(graph.affecting(at(HTTP, "r"), POLICY)) == ["p", "q"]


@pytest.mark.parametrize(
    ("spec", "reason", "message"),
    [
        ({"meta": {"deletionTimestamp": "2024-02-01T00:00:00Z"}}, "Deleted", "deleted"),
        ({"defaults": {}, "overrides": {}}, "Invalid", "both defaults and overrides"),
        ({"defaults": {"strategy": "blend"}}, "Invalid", "use one of atomic, merge"),
        ({"defaults": {"strategy": ["merge"]}}, "Invalid", "use one of atomic, merge"),
        ({"overrides": [1]}, "Invalid", "spec.overrides must be a map"),
        ({"colour": "plaid"}, "Invalid", "no such colour"),
    ],
)
def test_a_policy_that_is_not_accepted_takes_no_part(spec, reason, message):
    def validate(p):
        return "no such colour" if "colour" in p["spec"] else None

    graph = build(policy("p", ON_GATEWAY, **spec), validate=validate)
    assert graph.acceptance(P).reason == reason
    assert message in graph.acceptance(P).message
    assert effective(graph) is None
    assert graph.affecting(at(HTTP, "r"), POLICY) == []
    assert reported(graph) == ({} if reason == "Deleted" else {"gw": [reason]})


def test_the_oldest_direct_policy_wins_and_nothing_is_combined():
    graph = build(
        policy("new", ON_GATEWAY, day=2, a=1),
        policy("old", ON_GATEWAY, b=1),
        policy("both", ON_GATEWAY, ON_LISTENER, day=3, c=1),
        direct=True,
    )
    verdicts = [graph.acceptance(at(POLICY, name)) for name in ("new", "old", "both")]
    assert [bool(each) for each in verdicts] == [False, True, True]
    assert verdicts[0].reason == "Conflicted"
    assert "shop/old" in verdicts[0].message
    assert graph.governor(at(GATEWAY, "gw"), POLICY).name == "old"
    assert graph.effective([at(GATEWAY, "gw")], POLICY).rules == {"b": 1}
    assert effective(graph).rules == {"c": 1}
    assert reported(graph, "old") == {"gw": ["Accepted", "Overridden"]}


def test_a_section_is_governed_by_its_oldest_policy_or_else_by_its_objects():
    dying = {"deletionTimestamp": "2024-02-01T00:00:00Z"}
    graph = build(
        policy("whole", ON_GATEWAY),
        policy("newer", ON_GATEWAY, ON_LISTENER, day=3),
        policy("invalid", ON_LISTENER, day=2, defaults=7),
        policy("dying", target(GATEWAY, "gw", "b"), meta=dying),
        world=[gateway(listener("a"), listener("b")), route()],
        direct=True,
    )
    assert {each.name: short(graph.governed(each)) for each in graph.policies.nodes()} == {
        "whole": ["gw", "gw#b"],
        "invalid": ["gw#a"],
        "newer": [],
        "dying": [],
    }
    assert graph.governor(at(GATEWAY, "gw", "b"), POLICY) == at(POLICY, "whole")
    assert graph.governor(at(GATEWAY, "gw", "gone"), POLICY) is None
    assert graph.governor(at(HTTP, "r"), POLICY) is None


def test_effective_rules_are_copies():
    graph = build(policy("p", ON_GATEWAY, limit={"rate": 1}))
    effective(graph).rules["limit"]["rate"] = 2
    assert effective(graph).rules == {"limit": {"rate": 1}}


def test_a_kinds_own_strategy_works_on_copies():
    def patch(winner, loser):
        for name, value in winner.items():
            if value is None:
                loser.pop(name, None)
            else:
                nested = isinstance(value, dict) and isinstance(loser.get(name), dict)
                loser[name] = patch(value, loser[name]) if nested else value
        return loser

    below = {"x": {"rate": 2, "burst": None}}
    objects = [
        policy(
            "p",
            ON_GATEWAY,
            defaults={"strategy": "patch", "limits": {"x": {"unit": "s", "burst": 9}}},
        ),
        policy("r", ON_ROUTE, limits=below, note="not a rule"),
    ]
    before = deepcopy(objects)
    graph = build(*objects, rules="limits", strategies={"patch": patch})
    found = effective(graph)
    assert found.rules == {"x": {"unit": "s", "rate": 2}}
    assert found.sources == {"x": at(POLICY, "r")}
    assert reported(graph) == {"gw": ["Accepted", "PartiallyProgrammed"]}
    assert objects == before


def test_ancestors_are_the_gateways_above_or_else_the_reference():
    second = route({"name": "gw2"}, name="r2", backends=[{"name": "web", "port": 80}])
    lonely = route({"name": "nowhere"}, name="lonely")
    refs = ON_SERVICE, ON_LISTENER, ON_CLASS, target(HTTP, "lonely"), target(GATEWAY, "gw", "x")
    graph = build(policy("p", *refs, a=1), gateway(name="gw2"), second, lonely)
    entries = graph.ancestor_status(P)
    assert {entry.controller_name for entry in entries} == {OURS}
    assert [
        (ref.group, ref.kind, ref.namespace, ref.name, ref.section_name, entry.conditions[0].reason)
        for entry in entries
        if (ref := entry.ancestor_ref)
    ] == [
        (GROUP, "Gateway", "shop", "gw", None, "Accepted"),
        (GROUP, "Gateway", "shop", "gw", "x", "TargetNotFound"),
        (GROUP, "Gateway", "shop", "gw2", None, "Accepted"),
        (GROUP, "GatewayClass", None, "edge", None, "Accepted"),
        (GROUP, "HTTPRoute", "shop", "lonely", None, "Accepted"),
    ]


def test_each_ancestor_is_judged_by_its_own_paths():
    world = [gateway(), gateway(name="gw2"), route({"name": "gw"}, {"name": "gw2"})]
    graph = build(
        policy("p", ON_ROUTE, a=1), policy("g", ON_GATEWAY, overrides={"a": 0}), world=world
    )
    assert reported(graph) == {"gw": ["Accepted", "Overridden"], "gw2": ["Accepted", "Programmed"]}


def test_a_policy_does_not_take_effect_past_sixteen_ancestors():
    names = [f"gw{n:02}" for n in range(17)]
    world = [*(gateway(name=name) for name in names), route(*({"name": name} for name in names))]
    entries = [
        {"ancestorRef": {"name": "gw00"}, "controllerName": "example.com/other"},
        {"ancestorRef": {"name": "gw16"}, "controllerName": OURS},
        {"ancestorRef": {"name": "stale"}, "controllerName": OURS},
    ]
    graph = build(policy("p", ON_ROUTE, status={"ancestors": entries}, a=1), world=world)
    assert list(reported(graph)) == [*names[:14], "gw16"]
    left_out = ["gw14", "gw15"]
    paths = graph.targetables.paths_to(at(HTTP, "r"))
    assert [path[0].name for path in paths if graph.effective(path, POLICY) is None] == left_out


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda: build(controller_name=None).ancestor_status(P),
            r"PolicyKind\(ColourPolicy, controller_name",
        ),
        (lambda: build().governed(P), r"PolicyKind\(ColourPolicy, direct=True"),
        (lambda: build().governor(at(HTTP, "r"), POLICY), "none governs"),
        (lambda: build().effective(at(HTTP, "r"), POLICY), "path takes a list"),
        (lambda: build(policy("p", ON_ROUTE), validate=bool).acceptance(P), "not a bool"),
    ],
)
def test_a_mistake_gets_one_line(mistake, message):
    with pytest.raises(KubekinError, match=message):
        mistake()
