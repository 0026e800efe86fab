"""Which of a Gateway's addresses are published."""

import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from kubekin.models.gateway_v1 import Gateway


class Addresses(NamedTuple):
    v4: list[str]
    v6: list[str]
    names: list[str]


def usable_addresses(gateway: Gateway, excluded: Sequence[str]) -> Addresses | None:
    networks = [network for entry in excluded if (network := network_of(entry))]
    excluded_ips = {_ip(entry) for entry in excluded}
    v4, v6, names = set[str](), set[str](), set[str]()
    for address in gateway.status.addresses or ():
        if address.type == "Hostname" and address.value not in excluded:
            names.add(address.value)
        elif address.type in (None, "IPAddress") and (ip := _ip(address.value)) is not None:
            removed = ip in excluded_ips or any(ip in network for network in networks)
            if not removed:
                (v4 if ip.version == 4 else v6).add(address.value)
    return Addresses(sorted(v4), sorted(v6), sorted(names)) if v4 or v6 or names else None


def network_of(cidr: str) -> IPv4Network | IPv6Network | None:
    # Python would also take a bare address, or a netmask after the slash.
    if not re.fullmatch(r"[^/%]+/[0-9]+", cidr):
        return None
    try:
        return ip_network(cidr, strict=False)
    except ValueError:
        return None


def _ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None
