"""HTTPS_PROXY and NO_PROXY by kubectl's rules, which unlike Python's know address ranges."""

import os
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from kubekin._errors import KubekinError


def proxy_for(server: str) -> str | None:
    url = urlsplit(server)
    variable = f"{url.scheme.upper()}_PROXY"
    host, proxy = url.hostname or "", _variable(variable)
    if not proxy or is_loopback(host):
        return None
    port = url.port or (443 if url.scheme == "https" else 80)
    if any(_covers(rule.strip(), host, port) for rule in _variable("NO_PROXY").lower().split(",")):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        raise KubekinError(f"{variable} must start with http:// or https://; SOCKS is unsupported")
    return proxy


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _covers(rule: str, host: str, port: int) -> bool:
    if rule == "*":
        return True
    if rule.startswith("[") or rule.count(":") == 1:
        rule = rule.removesuffix(f":{port}").strip("[]")
    try:
        address = ip_address(host)
    except ValueError:
        domain = rule.removeprefix("*")
        return bool(domain) and (host == domain or host.endswith("." + domain.removeprefix(".")))
    try:
        return address in ip_network(rule, strict=False)
    except ValueError:
        return False
