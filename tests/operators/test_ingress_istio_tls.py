"""The Ingress operator's certificates."""

import logging

import pytest

from kubekin.operators.ingress_istio._hosts import object_name
from operators.ingress_istio_support import (
    HOST,
    INGRESS,
    SECRET,
    encoded,
    path,
    rule,
    running_world,
    uid,
)


@pytest.fixture
def world(cluster):
    with running_world(cluster) as world:
        yield world


def tls(secret, *hosts):
    return {"secretName": secret} | ({"hosts": list(hosts)} if hosts else {})


def test_the_gateway_gets_a_bare_copy_that_follows_rotation(world, caplog):
    caplog.set_level(logging.DEBUG)
    world.cluster._make_namespace("shop")
    world.certificate(namespace="shop")
    extras = {"labels": {"theirs": "1"}, "annotations": {"theirs": "2"}}
    patch = {"metadata": extras, "data": encoded({"ca.crt": "authority"})}
    world.cluster.patch(SECRET, "cert", patch, namespace="shop")
    world.ingress("a", rule(path("/")), namespace="shop", tls=[tls("cert", HOST)])

    http, https = world.gateway()["spec"]["servers"]
    assert http == {
        "port": {"number": 80, "name": "http", "protocol": "HTTP"},
        "hosts": [f"shop/{HOST}"],
    }
    assert https == {
        "port": {"number": 443, "name": "https", "protocol": "HTTPS"},
        "hosts": [f"shop/{HOST}"],
        "tls": {"mode": "SIMPLE", "credentialName": "kubekin-tls-41ea69e4cb"},
    }
    told = []
    for version in "12":
        world.certificate(namespace="shop", version=version)
        copy = world.get(SECRET, "kubekin-tls-41ea69e4cb", world.edge)
        assert copy["type"] == "kubernetes.io/tls"
        data = {"tls.crt": f"certificate-{version}", "tls.key": f"private-key-{version}"}
        assert copy["data"] == encoded(data)
        assert "theirs" not in str(copy["metadata"])
        assert "ownerReferences" not in copy["metadata"]
        told.append(copy["metadata"])

    world.cluster.delete(SECRET, "cert", namespace="shop")
    assert world.credential() is None
    assert world.children() == world.pair(namespace="shop")
    assert world.warnings("a", "shop") == {"TLSSecretInvalid"}
    public = f"{told} {world.cluster.events(namespace='*')} {caplog.text}"
    assert "private-key" not in public
    assert encoded({"key": "private-k"})["key"] not in public


def test_a_secret_in_the_gateways_namespace_cannot_be_borrowed(world):
    world.certificate(namespace=world.edge)
    world.ingress("a", rule(path("/")), tls=[tls("cert")])
    assert world.credential() is None
    assert world.children() == world.pair()
    assert world.warnings("a") == {"TLSSecretInvalid"}


@pytest.mark.parametrize(
    ("type", "data"),
    [
        ("Opaque", {"tls.crt": "certificate", "tls.key": "private-key"}),
        ("kubernetes.io/tls", {"tls.crt": "", "tls.key": "private-key"}),
        ("kubernetes.io/tls", {"tls.crt": "certificate", "tls.key": ""}),
    ],
)
def test_an_invalid_secret_leaves_http_working(world, type, data):
    world.certificate("good")
    world.put(SECRET, "bad", type=type, data=encoded(data))
    world.ingress("a", rule(path("/")), tls=[tls("good")])
    assert world.credential() == world.copy_name("good")

    world.ingress("a", rule(path("/")), tls=[tls("bad")])
    assert world.credential() is None
    assert world.children() == world.pair()
    assert world.routes() == ["/* -> web:8080"]
    assert world.warnings("a") == {"TLSSecretInvalid"}


def test_an_entry_without_a_secret_gives_no_https(world):
    world.certificate()
    world.ingress("a", rule(path("/")), tls=[{"hosts": [HOST]}, tls("cert")])
    assert world.children() == world.pair()
    assert world.credential() is None
    assert world.warnings("a") == {"TLSSecretInvalid"}


def test_the_most_precise_entry_covers_a_host(world):
    for name in ("rest", "wild", "exact", "late"):
        world.certificate(name)
    entries = [
        tls("rest"),
        tls("wild", "*.example.com"),
        tls("exact", "unused.example.com", HOST),
        tls("late", HOST, "*.example.com"),
        tls("late"),
    ]
    expected = {
        HOST: "exact",
        "blog.example.com": "wild",
        "*.example.com": "wild",
        "a.b.example.com": "rest",
        "*.b.example.com": "rest",
        "example.com": "rest",
        "*": "rest",
    }
    rules = [rule(path("/"), host=None if host == "*" else host) for host in expected]

    def credentials():
        return {host: world.credential(object_name(host)) for host in expected}

    world.ingress("a", *rules, tls=entries)
    assert credentials() == {host: world.copy_name(name) for host, name in expected.items()}
    world.ingress("a", *rules, tls=entries[1:-1])
    assert credentials() == {
        host: None if name == "rest" else world.copy_name(name) for host, name in expected.items()
    }
    copies = {name for kind, _, name in world.children() if kind == "Secret"}
    assert copies == {world.copy_name("exact"), world.copy_name("wild")}
    assert world.warnings() == set()


def test_the_oldest_ingress_that_asks_chooses_the_certificate(world):
    world.certificate("first")
    world.certificate("second")
    world.ingress("a", rule(path("/a")))
    world.ingress("a-elsewhere", rule(host="other.example.com"), tls=[tls("second", HOST)])
    for name, secret in [("b", "first"), ("c", "second"), ("d", "first")]:
        world.ingress(name, rule(path(f"/{name}")), tls=[tls(secret, HOST)])
    assert world.credential() == world.copy_name("first")
    assert [world.warnings(name) for name in "abcd"] == [set(), set(), {"TLSConflict"}, set()]

    world.cluster.delete(INGRESS, "b")
    assert world.credential() == world.copy_name("second")
    assert world.children() == world.pair() | {("Secret", world.edge, world.copy_name("second"))}


def test_a_guest_namespace_cannot_choose_the_certificate(world):
    world.start(cross_namespace_hosts=True)
    world.certificate()
    world.certificate(namespace=world.blog)
    world.ingress("a", rule(path("/")))
    world.ingress("b", rule(path("/b")), namespace=world.blog, tls=[tls("cert")])
    assert world.credential() is None
    assert world.children() == world.pair()
    assert world.warnings("b", world.blog) == {"TLSConflict"}


def test_hosts_share_a_copy_until_the_last_one_goes(world):
    def copy():
        return world.get(SECRET, world.copy_name(), world.edge)

    world.certificate()
    for name in "abc":
        world.ingress(name, rule(path("/"), host=f"{name}.example.com"), tls=[tls("cert")])
    first = copy()

    before = len(world.writes())
    rotated = world.certificate(version="2")
    assert copy()["data"] == rotated["data"]
    world.start()
    assert [w.resource for w in world.writes()[before:]] == ["secrets"]

    world.cluster.delete(INGRESS, "a")
    assert uid(copy()) == uid(first)
    world.stop()
    world.cluster.delete(INGRESS, "b")
    world.start()
    assert uid(copy()) == uid(first)
    world.cluster.delete(INGRESS, "c")
    assert world.children() == set()
    assert world.warnings() == set()
    assert world.get(SECRET, "cert") == rotated


def test_other_secrets_are_read_only_in_the_gateways_namespace(world, relay):
    world.start(relay.kubeconfig)
    world.stop()
    assert {
        (request.namespace, request.query.get("fieldSelector", ""), request.labels)
        for request in relay.requests
        if request.resource == "secrets"
    } == {
        ("", "type=kubernetes.io/tls", ""),
        ("", "", "kubekin.dev/controller=kubekin-ingress.host"),
        (world.edge, "", ""),
    }
