"""Addresses and endpoints, without a cluster."""

import pytest

from kubekin.models.gateway_v1 import Gateway, GatewayStatus, GatewayStatusAddress
from kubekin.operators.dns_policy import Settings
from kubekin.operators.dns_policy._addresses import Addresses, network_of, usable_addresses
from kubekin.operators.dns_policy._endpoints import load_balanced, simple, site_code
from kubekin.operators.dns_policy._kuadrant import LoadBalancing

SITE = site_code("11111111-2222-3333-4444-555555555555", "gw", "shop")
EVERY_SORT = [
    (None, "192.0.2.9"),
    ("IPAddress", "192.0.2.10"),
    (None, "192.0.2.9"),
    (None, "2001:db8::1"),
    (None, "not an address"),
    ("Hostname", "b.example.net"),
    ("Hostname", "a.example.net"),
    ("NamedAddress", "192.0.2.99"),
]
V4, V6, NAMES = ["192.0.2.10", "192.0.2.9"], ["2001:db8::1"], ["a.example.net", "b.example.net"]


def rows(endpoints):
    return [
        " ".join([e.dns_name, e.record_type, *e.targets, str(e.record_ttl)])
        + "".join(f" {e.set_identifier} {p.name}={p.value}" for p in e.provider_specific or ())
        for e in endpoints
    ]


@pytest.mark.parametrize(
    ("excluded", "left"),
    [
        ([], (V4, V6, NAMES)),
        (["192.0.2.9", "a.example.net", "2001:DB8:0::1"], (V4[:1], [], NAMES[1:])),
        (["192.0.2.9/31", "192.0.2"], (V4[:1], V6, NAMES)),
        (["0.0.0.0/0", "::/0"], ([], [], NAMES)),
        (["0.0.0.0/0", "::/0", *NAMES], None),
    ],
)
def test_exclusion(excluded, left):
    addresses = [GatewayStatusAddress(type=type, value=value) for type, value in EVERY_SORT]
    assert usable_addresses(Gateway(status=GatewayStatus(addresses=addresses)), excluded) == left


@pytest.mark.parametrize("text", ["10.0.0.0/99", "10.0.0.0/", "10.0.0.0/255.0.0.0", "a/8", "/"])
def test_what_is_no_cidr(text):
    assert network_of(text) is None


def test_simple_endpoints_are_addresses_or_else_one_cname():
    assert rows(simple("*.x.com", Addresses(V4, V6, NAMES), Settings())) == [
        "*.x.com A 192.0.2.10 192.0.2.9 60",
        "*.x.com AAAA 2001:db8::1 60",
    ]
    only_names = simple("a.x.com", Addresses([], [], NAMES), Settings())
    assert rows(only_names) == ["a.x.com CNAME a.example.net 60"]


def test_load_balanced_endpoints():
    addresses, balancing = (
        Addresses(["192.0.2.1"], [], []),
        LoadBalancing(geo="EU", default_geo=True),
    )
    site = "3275ls-2v0ad7.klb.api.example.com"
    assert rows(load_balanced("api.example.com", addresses, Settings(), balancing, site=SITE)) == [
        f"{site} A 192.0.2.1 60",
        "api.example.com CNAME klb.api.example.com 300",
        f"eu.klb.api.example.com CNAME {site} 60 {site} weight=120",
        "klb.api.example.com CNAME eu.klb.api.example.com 300 EU geo-code=EU",
        "klb.api.example.com CNAME eu.klb.api.example.com 300 default geo-code=*",
    ]


def test_a_load_balanced_wildcard_over_named_addresses():
    addresses, balancing = (
        Addresses([], [], NAMES),
        LoadBalancing(geo="US", default_geo=False, weight=0),
    )
    assert rows(load_balanced("*.x.com", addresses, Settings(), balancing, site=SITE)) == [
        "*.x.com CNAME klb.x.com 300",
        "klb.x.com CNAME us.klb.x.com 300 US geo-code=US",
        "us.klb.x.com CNAME a.example.net 60 a.example.net weight=0",
        "us.klb.x.com CNAME b.example.net 60 b.example.net weight=0",
    ]
