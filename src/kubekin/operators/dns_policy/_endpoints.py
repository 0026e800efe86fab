"""From a hostname and its addresses to DNS endpoints."""

import hashlib
import string
from collections.abc import Iterable, Iterator
from typing import Annotated

from msgspec import Meta

from kubekin import Struct
from kubekin.operators.dns_policy._addresses import Addresses
from kubekin.operators.dns_policy._kuadrant import Endpoint, LoadBalancing, Property

_DIGITS = string.digits + string.ascii_lowercase
_Seconds = Annotated[int, Meta(ge=1, lt=2**31)]


class Settings(Struct):
    """How long resolvers may keep an answer."""

    ttl: _Seconds = 60
    """Seconds, for the endpoints that follow a Gateway's addresses."""
    load_balanced_ttl: _Seconds = 300
    """Seconds, for the CNAMEs that lead from a hostname to its region."""


def simple(host: str, addresses: Addresses, settings: Settings) -> list[Endpoint]:
    # DNS allows nothing beside a CNAME.
    return _ordered(_of_ips(host, addresses, settings.ttl)) or [
        _cname(host, addresses.names[0], settings.ttl)
    ]


def load_balanced(
    host: str, addresses: Addresses, settings: Settings, balancing: LoadBalancing, *, site: str
) -> list[Endpoint]:
    """Host → load balancer → region → each site or named address, by weight."""
    balancer = f"klb.{host.removeprefix('*.')}".lower()
    region = f"{balancing.geo}.{balancer}".lower()
    site_host = f"{site}.{balancer}"
    long, short = settings.load_balanced_ttl, settings.ttl

    ips = list(_of_ips(site_host, addresses, short))
    endpoints = [
        *ips,
        _cname(host, balancer, long),
        _cname(balancer, region, long, balancing.geo, {"geo-code": balancing.geo}),
    ]
    if balancing.default_geo:
        endpoints.append(_cname(balancer, region, long, "default", {"geo-code": "*"}))
    for target in [*addresses.names, site_host] if ips else addresses.names:
        endpoints.append(_cname(region, target, short, target, {"weight": str(balancing.weight)}))
    return _ordered(endpoints)


def site_code(cluster_id: str, gateway: str, namespace: str) -> str:
    """The DNS label of one Gateway in one cluster."""
    return f"{_code(cluster_id)}-{_code(f'{gateway}-{namespace}')}"


def switches_type(before: Iterable[Endpoint], after: Iterable[Endpoint]) -> bool:
    """Whether a name turns from a CNAME into addresses or back, which providers cannot edit."""
    was, now = _is_cname(before), _is_cname(after)
    return any(was[name] != now[name] for name in was.keys() & now.keys())


def _is_cname(endpoints: Iterable[Endpoint]) -> dict[str, bool]:
    """One answer for each name, or a name that has both would be replaced for ever."""
    return {each.dns_name: each.record_type == "CNAME" for each in endpoints}


def _code(text: str) -> str:
    number, digits = int.from_bytes(hashlib.sha224(text.encode()).digest()), ""
    while number:
        number, digit = divmod(number, 36)
        digits = _DIGITS[digit] + digits
    return digits[:6]


def _of_ips(name: str, addresses: Addresses, ttl: int) -> Iterator[Endpoint]:
    for record_type, ips in (("A", addresses.v4), ("AAAA", addresses.v6)):
        if ips:
            yield Endpoint(dns_name=name, record_type=record_type, targets=ips, record_ttl=ttl)


def _cname(
    name: str,
    target: str,
    ttl: int,
    identifier: str | None = None,
    routing: dict[str, str] | None = None,
) -> Endpoint:
    return Endpoint(
        dns_name=name,
        record_type="CNAME",
        targets=[target],
        record_ttl=ttl,
        set_identifier=identifier,
        provider_specific=[Property(name=k, value=v) for k, v in (routing or {}).items()] or None,
    )


def _ordered(endpoints: Iterable[Endpoint]) -> list[Endpoint]:
    return sorted(endpoints, key=lambda e: (e.dns_name + (e.set_identifier or ""), e.record_type))
