"""The address that the Ingress operator publishes."""

import pytest

from kubekin.operators.ingress_istio._hosts import object_name
from operators.ingress_istio_support import (
    ADDRESS,
    GATEWAY,
    INGRESS,
    NAME,
    SERVICE,
    path,
    rule,
    running_world,
)


@pytest.fixture
def world(cluster):
    with running_world(cluster) as world:
        yield world


def publish(world, name, addresses, manager):
    status = {"loadBalancer": {"ingress": addresses}}
    world.cluster.patch_status(INGRESS, name, status, manager=manager)


def test_every_served_ingress_shows_the_gateways_address(world):
    world.ingress("a", rule(path("/")), rule(path("/"), host="other.example.com"))
    world.ingress("b", rule(path("/"), host="blog.example.com"), namespace=world.blog)
    foreign = world.ingress("c", rule(path("/")), ingressClassName="nginx")
    assert world.addresses("a") == []

    before = len(world.writes())
    for ip in ("192.0.2.1", "192.0.2.2"):
        world.balancer({"ip": ip, "ipMode": "VIP", "ports": [{"port": 80, "protocol": "TCP"}]})
        assert world.addresses("a") == world.addresses("b", world.blog) == [{"ip": ip}]
    world.cluster.delete(SERVICE, "istio-ingressgateway", namespace=world.edge)
    assert world.addresses("a") == world.addresses("b", world.blog) == []

    writes = [(w.resource, w.subresource, w.code) for w in world.writes()[before:]]
    assert writes == [("ingresses", "status", 200)] * 6
    assert world.get(INGRESS, "c") == foreign


def test_addresses_are_merged_and_sorted(world):
    given = [
        {"hostname": "b.example.com"},
        {"ip": "192.0.2.9"},
        {"hostname": "a.example.com", "ip": "192.0.2.7"},
        {"ip": "192.0.2.9", "ipMode": "Proxy"},
        {},
    ]
    world.balancer(*given, externalIPs=["192.0.2.9", "192.0.2.3"])
    world.ingress("a", rule(path("/")))
    assert world.addresses("a") == [{"ip": "192.0.2.3"}, given[1], given[2], given[0]]


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("edge.example.net", {"hostname": "edge.example.net"}),
        ("edge.example.net.", {"hostname": "edge.example.net"}),
        ("192.0.2.8", {"ip": "192.0.2.8"}),
    ],
)
def test_an_external_name_is_the_only_address(world, name, address):
    spec = {"type": "ExternalName", "externalName": name, "externalIPs": ["192.0.2.3"]}
    world.put(SERVICE, "istio-ingressgateway", world.edge, spec=spec)
    world.ingress("a", rule(path("/")))
    assert world.addresses("a") == [address]


@pytest.mark.parametrize("addresses", [ADDRESS, []])
def test_a_predecessors_address_is_replaced(world, addresses):
    world.balancer(*addresses)
    world.ingress("a", rule(path("/")), ingressClassName="nginx")
    publish(world, "a", [{"ip": "198.51.100.1"}], "nginx")
    assert world.addresses("a") == [{"ip": "198.51.100.1"}]
    world.ingress("a", rule(path("/")))
    assert world.addresses("a") == addresses


def test_an_equal_address_is_not_written_again(world):
    world.balancer(*ADDRESS)
    world.ingress("a", rule(path("/")), ingressClassName="nginx")
    publish(world, "a", ADDRESS, "nginx")
    world.ingress("a", rule(path("/")))
    assert sorted(w.resource for w in world.writes()) == ["gateways", "virtualservices"]


def test_a_successors_address_is_spared_and_ours_is_withdrawn_after_a_restart(world):
    world.balancer(*ADDRESS)
    for name in "ab":
        world.ingress(name, rule(path(f"/{name}")))
        assert world.addresses(name) == ADDRESS
    world.stop()
    for name in "ab":
        world.ingress(name, rule(path(f"/{name}")), ingressClassName="nginx")
    publish(world, "a", [{"ip": "198.51.100.1"}], "nginx")

    world.start()
    assert world.addresses("a") == [{"ip": "198.51.100.1"}]
    assert world.addresses("b") == []


def test_the_address_stays_while_an_ingress_changes_its_host(world):
    world.balancer(*ADDRESS)
    world.ingress("a", rule(path("/")))
    before = len(world.writes())
    world.ingress("a", rule(path("/"), host="other.example.com"))
    assert world.children() == world.pair(object_name("other.example.com"))
    assert world.addresses("a") == ADDRESS
    assert [w for w in world.writes()[before:] if w.resource == "ingresses"] == []


def test_a_host_that_is_busy_while_the_address_changes_causes_no_conflict(world, relay):
    def live(kind, name, namespace=None):
        return world.cluster.get(kind, name, namespace=namespace)

    world.balancer(*ADDRESS)
    world.start(relay.kubeconfig)
    with relay.hold(verb="patch", resource="virtualservices", name=NAME) as hold:
        world.ingress("a", rule(path("/"), host="a.example.com"), rule(path("/old")))
        hold.wait()
        world.cluster.wait(lambda: live(GATEWAY, NAME, world.edge))
        world.cluster.wait(lambda: live(INGRESS, "a")["status"]["loadBalancer"])
        runs = world.running.runs
        rules = [rule(path("/"), host="a.example.com"), rule(path("/new"))]
        world.cluster.patch(INGRESS, "a", {"spec": {"rules": rules}})
        world.cluster.wait(lambda: world.running.runs > runs)
        moved = [{"ip": "192.0.2.2"}]
        world.balancer(*moved)
        world.cluster.wait(lambda: live(INGRESS, "a")["status"]["loadBalancer"]["ingress"] == moved)
    assert world.routes() == ["=/new /new/* -> web:8080"]
    assert world.addresses("a") == moved
    assert world.warnings() == set()
    world.stop()
