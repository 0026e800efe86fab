"""Gateway API's links, read from dicts, from the generated models and from small projections."""

from typing import Any

import msgspec
import pytest

from kubekin import Resource, Struct, resource
from kubekin.models import gateway_v1
from kubekin.topology import Topology
from topology.support import (
    CLASS,
    GATEWAY,
    GROUP,
    GRPC,
    HTTP,
    SERVICE,
    UNTYPED,
    at,
    edges,
    gateway,
    gateway_class,
    grant,
    listener,
    namespace,
    reasons,
    route,
    service,
    short,
)

WEB = {"name": "web", "port": 80}


class SlimListener(Struct):
    name: str
    port: int
    protocol: str
    hostname: str | None = None
    allowed_routes: dict[str, Any] | None = None


class SlimGatewaySpec(Struct):
    class_name: str = msgspec.field(name="gatewayClassName")
    listeners: tuple[SlimListener, ...]


@resource(f"{GROUP}/v1beta1", kind="Gateway")
class SlimGateway(Resource):
    spec: SlimGatewaySpec


class SlimRouteSpec(Struct):
    parent_refs: list[gateway_v1.ParentReference] = []
    hostnames: list[str] | msgspec.UnsetType = msgspec.UNSET
    rules: list[dict[str, Any]] = []


@resource(f"{GROUP}/v1", kind="HTTPRoute")
class SlimRoute(Resource):
    spec: SlimRouteSpec


FORMS = {
    "dicts": Topology(targetables=UNTYPED),
    "models": Topology(),
    "projections": Topology(targetables=[CLASS, SlimGateway, SlimRoute, GRPC, SERVICE]),
}


@pytest.fixture(params=FORMS)
def build(request):
    return lambda *objects: FORMS[request.param].of(objects)


def outcome(build, *objects):
    """The listeners that the last object attaches to, or why there are none."""
    graph = build(*objects)
    return short(graph.parents(objects[-1])) or reasons(graph, objects[-1])


def backend_outcome(build, backend, *objects):
    graph = build(gateway(), route(backends=[backend]), *objects)
    rule = at(HTTP, "r", "rule-1")
    return short(graph.children(rule)) or reasons(graph, rule)


def test_two_listeners_give_two_paths_from_class_to_port(build):
    listeners = listener("a"), listener("b", 8080)
    graph = build(gateway_class(), gateway(*listeners), route(backends=[WEB]), service())
    paths = graph.paths(f"gatewayclass.{GROUP}:edge", "service:shop/web#http")
    assert [list(map(str, path)) for path in paths] == [
        [
            f"gatewayclass.{GROUP}:edge",
            f"gateway.{GROUP}:shop/gw",
            f"gateway.{GROUP}:shop/gw#{name}",
            f"httproute.{GROUP}:shop/r",
            f"httproute.{GROUP}:shop/r#rule-1",
            "service:shop/web#http",
        ]
        for name in "ab"
    ]
    assert graph.unresolved() == []
    assert short(graph.roots()) == ["edge", "web"]


def test_a_service_whose_port_is_reached_is_no_orphan(build):
    graph = build(gateway(), route(backends=[WEB]), service(), service(name="idle"))
    assert short(graph.orphans(SERVICE, roots=graph.nodes(GATEWAY))) == ["idle"]


def test_a_gateway_without_its_class_is_a_root(build):
    graph = build(gateway())
    assert short(graph.roots()) == ["gw"]
    assert reasons(graph) == ["ParentNotFound"]


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        ({}, ["gw#a", "gw#b"]),
        ({"port": 8080}, ["gw#b"]),
        ({"sectionName": "a"}, ["gw#a"]),
        ({"port": 8080, "sectionName": "a"}, ["NoMatchingParent"]),
        ({"sectionName": "tcp"}, ["NotAllowedByListeners"]),
        ({"name": "other"}, ["NoMatchingParent"]),
        ({"name": "gw#a"}, ["NoMatchingParent"]),
        ({"namespace": "elsewhere"}, ["NoMatchingParent"]),
        ({"group": GROUP, "kind": "Gateway", "namespace": "shop", "port": 80}, ["gw#a"]),
        ({"group": ""}, ["InvalidKind"]),
        ({"kind": "Service"}, ["InvalidKind"]),
        ({"kind": "gateway"}, ["InvalidKind"]),
    ],
)
def test_a_parent_reference_narrows_the_listeners(build, ref, expected):
    gw = gateway(listener("a"), listener("b", 8080, "HTTPS"), listener("tcp", 53, "TCP"))
    assert outcome(build, gw, route({"name": "gw", **ref})) == expected


def selecting(selector):
    return {"from": "Selector", "selector": selector}


def expression(operator, *values):
    return selecting(
        {"matchExpressions": [{"key": "tier", "operator": operator, "values": values}]}
    )


@pytest.mark.parametrize(
    ("allowed", "labels", "admitted"),
    [
        (None, {}, False),
        ({"from": "Same"}, {}, False),
        ({"from": "All"}, {}, True),
        ({"from": "None"}, {}, False),
        ({"from": "Selector"}, {"tier": "a"}, False),
        (selecting({}), {}, True),
        (selecting({"matchLabels": {"tier": "a"}}), {}, False),
        (selecting({"matchLabels": {"tier": "a"}}), {"tier": "a"}, True),
        (selecting({"matchLabels": {"kubernetes.io/metadata.name": "team"}}), {}, True),
        (expression("In", "a", "b"), {"tier": "b"}, True),
        (expression("NotIn", "a"), {"tier": "a"}, False),
        (expression("DoesNotExist"), {}, True),
        (expression("Resembles", "a"), {"tier": "a"}, False),
        (expression("NotIn", "a, b"), {"tier": "a"}, False),
    ],
)
def test_allowed_namespaces(build, allowed, labels, admitted):
    gw = gateway(listener("a", allowedRoutes={"namespaces": allowed}))
    visitor = route({"name": "gw", "namespace": "shop"}, namespace="team")
    expected = ["gw#a"] if admitted else ["NotAllowedByListeners"]
    assert outcome(build, gw, namespace("team", **labels), visitor) == expected


@pytest.mark.parametrize(
    ("kinds", "linked"),
    [
        ([{"kind": "GRPCRoute"}], [GRPC]),
        ([{"group": GROUP, "kind": "HTTPRoute"}], [HTTP]),
        ([{"group": "", "kind": "HTTPRoute"}], []),
        ([], [GRPC, HTTP]),
    ],
)
def test_allowed_kinds(build, kinds, linked):
    graph = build(gateway(listener("a", allowedRoutes={"kinds": kinds})), route(), route(kind=GRPC))
    assert graph.children(at(GATEWAY, "gw", "a")) == [at(kind, "r") for kind in linked]
    assert reasons(graph).count("NotAllowedByListeners") == 2 - len(linked)


@pytest.mark.parametrize(
    ("served", "wanted", "shared"),
    [
        ("*.example.com", ["a.b.example.com", "a.example.net"], {"a.b.example.com"}),
        ("*.example.com", ["example.com"], None),
        ("*.example.com", ["badexample.com"], None),
        ("*.example.com", ["*.a.example.com"], {"*.a.example.com"}),
        ("*.example.com", ["*.com", "*.example.com"], {"*.example.com"}),
        ("*.example.com", [], {"*.example.com"}),
        ("a.example.com", ["*.example.com", "b.example.com"], {"a.example.com"}),
        ("example.com", ["*.example.com"], None),
        (None, ["a.com", "*.b.com"], {"a.com", "*.b.com"}),
        (None, [], {"*"}),
    ],
)
def test_an_edge_carries_the_shared_hostnames(build, served, wanted, shared):
    graph = build(gateway(listener("a", hostname=served)), route(hostnames=wanted))
    assert graph.hostnames(at(GATEWAY, "gw", "a"), at(HTTP, "r")) == sorted(shared or ())
    assert reasons(graph, at(HTTP, "r")) == ([] if shared else ["NoMatchingListenerHostname"])


def test_the_check_that_leaves_no_listener_gives_the_reason(build):
    gw = gateway(listener("a", protocol="TCP"), listener("b", hostname="b.com"))
    assert outcome(build, gw, route(hostnames=["a.com"])) == ["NoMatchingListenerHostname"]


def test_an_edge_exists_once_and_filters_make_none(build):
    mirror = {"type": "RequestMirror", "requestMirror": {"backendRef": {"name": "m", "port": 80}}}
    rules = [{"backendRefs": [WEB | {"weight": 0}, WEB | {"weight": 0}], "filters": [mirror]}]
    twice = route({"name": "gw"}, {"name": "gw", "sectionName": "a"}, rules=rules)
    graph = build(gateway(), twice, service(), service(name="m"))
    assert [short(edge) for edge in edges(graph)] == [
        ["gw", "gw#a"],
        ["gw#a", "r"],
        ["r", "r#rule-1"],
        ["r#rule-1", "web#http"],
        ["m", "m#http"],
        ["web", "web#http"],
    ]
    assert graph.to_dot().count(" -> ") == 6


def test_section_names(build):
    rules = [{}, {"name": "x"}, {"name": "rule-1"}, {"name": "x"}, {}]
    graph = build(route(rules=rules), service({"port": 80}))
    assert [node.section for node in graph.children(at(HTTP, "r"))] == [
        "rule-1",
        "rule-1~1",
        "rule-5",
        "x",
        "x~4",
    ]
    assert short(graph.children(at(SERVICE, "web"))) == ["web#80"]


def test_a_section_is_given_in_the_declared_model():
    objects = [gateway(listener("a", 81))]
    sections = [form.of(objects).section(at(GATEWAY, "gw", "a")) for form in FORMS.values()]
    fields = {"name": "a", "port": 81, "protocol": "HTTP"}
    assert sections == [fields, gateway_v1.Listener(**fields), SlimListener(**fields)]


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        ({"port": 53}, "web#tcp"),
        ({"port": 53, "group": "", "kind": "Service", "namespace": "shop"}, "web#tcp"),
        ({"port": 123}, "BackendNotFound"),
        ({"port": 81}, "BackendNotFound"),
        ({}, "BackendNotFound"),
        ({"port": 53, "name": "other"}, "BackendNotFound"),
        ({"port": 53, "kind": "Bucket", "namespace": "db"}, "InvalidKind"),
        ({"port": 53, "group": "example.com"}, "InvalidKind"),
        ({"port": 53, "namespace": "nowhere"}, "RefNotPermitted"),
    ],
)
def test_a_backend_is_a_tcp_port(build, backend, expected):
    ports = [
        {"name": "udp", "port": 53, "protocol": "UDP"},
        {"name": "tcp", "port": 53, "protocol": "TCP"},
        {"name": "ntp", "port": 123, "protocol": "UDP"},
    ]
    assert backend_outcome(build, {"name": "web", **backend}, service(*ports)) == [expected]


@pytest.mark.parametrize(
    ("grants", "permitted"),
    [
        ([], False),
        ([grant()], True),
        ([grant(apiVersion=f"{GROUP}/v1beta1")], True),
        ([grant(), grant(apiVersion=f"{GROUP}/v1beta1")], True),
        ([grant(to={"name": "web"})], True),
        ([grant(to={"name": "other"})], False),
        ([grant(to={"kind": "Secret"})], False),
        ([grant(kind="GRPCRoute")], False),
        ([grant(source="other")], False),
        ([grant(namespace="shop")], False),
        ([grant(to={"name": "other"}), grant(name="half", source="other")], False),
    ],
)
def test_another_namespace_needs_one_fitting_grant(build, grants, permitted):
    found = backend_outcome(build, WEB | {"namespace": "db"}, service(namespace="db"), *grants)
    assert found == ["web#http" if permitted else "RefNotPermitted"]


@pytest.mark.parametrize("bad", [None, 7, "gw", [], {}, {"name": 7}, {"name": "gw", "port": "80"}])
def test_a_malformed_reference_spoils_no_other(build, bad):
    graph = build(gateway(), service(), route(bad, {"name": "gw"}, backends=[bad, WEB]))
    assert len(list(graph.paths(at(GATEWAY, "gw"), at(SERVICE, "web", "http")))) == 1
    assert [(each.field, each.reason) for each in graph.unresolved(at(HTTP, "r"))] == [
        ("spec.parentRefs[0]", "Malformed"),
        ("spec.rules[0].backendRefs[0]", "Malformed"),
    ]


def test_what_cannot_be_understood_admits_nothing(build):
    assert outcome(build, gateway(), route(hostnames="a.com")) == ["Malformed"]
    broken = gateway(listener("a", allowedRoutes={"namespaces": "All"}))
    assert outcome(build, broken, route()) == ["NotAllowedByListeners"]
