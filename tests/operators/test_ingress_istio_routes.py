"""The Ingress operator's paths and backends."""

import re

import pytest

from kubekin.operators.ingress_istio._hosts import object_name
from operators.ingress_istio_support import (
    INGRESS,
    SERVICE,
    backend,
    next_second,
    path,
    rule,
    running_world,
    uid,
)


@pytest.fixture
def world(cluster):
    with running_world(cluster) as world:
        yield world


def test_routes_are_ordered_by_length_and_then_exactness(world):
    paths = path("/"), path("/a"), path("/a", type="Exact"), path("/a/b")
    world.ingress("a", rule(*paths))
    assert world.routes() == [
        "=/a/b /a/b/* -> web:8080",
        "=/a -> web:8080",
        "=/a /a/* -> web:8080",
        "/* -> web:8080",
    ]


def test_equal_lengths_go_by_age_and_then_position(world):
    older = world.ingress("z", rule(path("/d"), path("/b")), rule(path("/c")))
    next_second(older)
    world.ingress("a", rule(path("/a"), path("/e", type="Exact")))
    assert [route.split()[0] for route in world.routes()] == ["=/e", "=/d", "=/b", "=/c", "=/a"]


def test_each_type_of_path(world):
    cases = [
        ("Exact", "/A/", "=/A/"),
        ("Exact", "/", "=/"),
        ("Exact", "/a/*", "=/a/*"),
        ("Prefix", "/A/", "=/A /A/*"),
        ("Prefix", "/", "/*"),
        ("Prefix", "/a/*", "=/a/* /a/*/*"),
        ("ImplementationSpecific", "/a", "=/a /a/*"),
        ("ImplementationSpecific", "/a//", "=/a /a/*"),
        ("ImplementationSpecific", "/a/*", "=/a /a/*"),
        ("ImplementationSpecific", "/a.*", "=/a /a/*"),
        ("ImplementationSpecific", "/a/.*", "=/a /a/*"),
        ("ImplementationSpecific", "/a/*/*", "=/a/* /a/*/*"),
        ("ImplementationSpecific", "/(a|b)+", "=/(a|b)+ /(a|b)+/*"),
        ("ImplementationSpecific", "/*", "/*"),
        ("ImplementationSpecific", "", "/*"),
    ]
    rules = [
        rule(path(text, type=type), host=f"h{n}.test") for n, (type, text, _) in enumerate(cases)
    ]
    world.ingress("a", *rules)
    world.settle()
    world.stop()
    for n, (type, text, matches) in enumerate(cases):
        assert world.routes(object_name(f"h{n}.test")) == [f"{matches} -> web:8080"], (type, text)


def test_the_older_ingress_gets_a_path_and_the_newer_inherits_it(world):
    world.ingress("a", rule(path("/x", "old"), path("/a", "old")))
    world.ingress("b", rule(path("/x/", "new"), path("/b", "new")))
    assert world.routes() == [
        "=/x /x/* -> old:8080",
        "=/a /a/* -> old:8080",
        "=/b /b/* -> new:8080",
    ]
    assert (world.warnings("a"), world.warnings("b")) == (set(), {"PathConflict"})
    before = uid(world.gateway()), uid(world.virtual_service())

    world.cluster.delete(INGRESS, "a")
    assert world.routes() == ["=/x /x/* -> new:8080", "=/b /b/* -> new:8080"]
    assert (uid(world.gateway()), uid(world.virtual_service())) == before


def test_a_repeat_within_an_ingress_and_another_type_are_no_conflict(world):
    repeat = path("/x/*", "second", "missing", type="ImplementationSpecific")
    world.ingress("a", rule(path("/x", "first"), repeat))
    world.ingress("b", rule(path("/x", "exact", type="Exact")))
    assert world.routes() == ["=/x -> exact:8080", "=/x /x/* -> first:8080"]
    assert world.warnings() == set()


def test_a_wildcard_covers_one_label_and_no_host_means_any(world):
    wildcard, anything = "wildcard-example-com-47287a8f16", "any-684888c0eb"
    rules = rule(path("/a"), host="*.example.com"), rule(path("/b"), host=None)
    world.ingress("a", *rules, defaultBackend=backend())
    assert world.children() == world.pair(wildcard) | world.pair(anything)

    def matches(name):
        routes = world.virtual_service(name)["spec"]["http"]
        return [match for route in routes for match in route["match"]]

    regex = r"(?i)[^.]+\.example\.com(:[0-9]+)?"
    assert [match["authority"] for match in matches(wildcard)] == [{"regex": regex}] * 3
    hosts = ["a.example.com:8443", "A.Example.com", "a.b.example.com", "example.com"]
    assert [host for host in hosts if re.fullmatch(regex, host)] == hosts[:2]
    assert [set(match) for match in matches(anything)] == [{"uri"}] * 3
    for name, host in [(wildcard, "*.example.com"), (anything, "*")]:
        assert world.virtual_service(name)["spec"]["hosts"] == [host]
        assert world.gateway(name)["spec"]["servers"][0]["hosts"] == [f"{world.shop}/{host}"]


def test_the_default_backend_ends_each_host_or_serves_any(world):
    bare = object_name("bare.example.com")
    world.ingress(
        "a", rule(path("/api")), rule(host="bare.example.com"), defaultBackend=backend("rest")
    )
    assert world.children() == world.pair() | world.pair(bare)
    assert world.routes() == ["=/api /api/* -> web:8080", "/* -> rest:8080"]
    assert world.routes(bare) == ["/* -> rest:8080"]

    world.ingress("a", defaultBackend=backend("rest"))
    assert world.children() == world.pair("any-684888c0eb")
    assert world.routes("any-684888c0eb") == ["/* -> rest:8080"]


def test_the_oldest_default_backend_wins_unless_a_path_takes_everything(world):
    world.ingress("a", rule(path("/", type="Exact")), defaultBackend=backend("old"))
    world.ingress("b", rule(path("/b")), defaultBackend=backend("new", "missing"))
    first = ["=/b /b/* -> web:8080", "=/ -> web:8080"]
    assert world.routes() == [*first, "/* -> old:8080"]

    world.ingress("c", rule(path("/", "root")))
    assert world.routes() == [*first, "/* -> root:8080"]
    assert world.warnings() == set()


def test_a_named_port_answers_503_until_it_exists_and_then_is_followed(world):
    world.service("web", world.blog, http=1)
    world.ingress("a", rule(path("/"), path("/api", port="http")))
    assert world.routes() == ["=/api /api/* -> 503", "/* -> web:8080"]
    assert world.warnings("a") == {"BackendUnresolved"}

    for ports, target in [
        ({"admin": 9, "http": 80}, "web:80"),
        ({"admin": 9, "http": 81}, "web:81"),
        ({"admin": 9}, "503"),
        ({"http": 82}, "web:82"),
    ]:
        world.service("web", **ports)
        assert world.routes() == [f"=/api /api/* -> {target}", "/* -> web:8080"]
    world.cluster.delete(SERVICE, "web")
    assert world.routes()[0] == "=/api /api/* -> 503"
    assert world.get(INGRESS, "a")["metadata"]["generation"] == 1


def test_a_resource_backend_answers_503(world):
    bucket = {"resource": {"apiGroup": "example.com", "kind": "Bucket", "name": "icons"}}
    world.ingress("a", rule(path("/icons") | {"backend": bucket}), defaultBackend=bucket)
    assert world.routes() == ["=/icons /icons/* -> 503", "/* -> 503"]
    assert world.warnings("a") == {"BackendUnresolved"}
