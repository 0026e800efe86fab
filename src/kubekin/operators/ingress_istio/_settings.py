"""The operator's settings. Each is also a flag and an environment variable."""

import re

import msgspec

from kubekin import Struct

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


class Settings(Struct):
    """Where the Istio gateway is, and who may share a host."""

    gateway_namespace: str = "istio-ingress"
    """The namespace of the gateway's pods."""
    gateway_service: str = "istio-ingressgateway"
    """The Service there whose addresses the Ingresses get."""
    gateway_selector: dict[str, str] = msgspec.field(
        default_factory=lambda: {"istio": "ingressgateway"}
    )
    """The labels of the gateway's pods."""
    cluster_domain: str = "cluster.local"
    """The cluster's DNS suffix."""
    cross_namespace_hosts: bool = False
    """Let an Ingress add paths to a host that another namespace has claimed."""

    def __post_init__(self) -> None:
        for what, name, pattern in [
            ("gateway namespace", self.gateway_namespace, _LABEL),
            ("gateway service", self.gateway_service, _LABEL),
            ("cluster domain", self.cluster_domain, rf"{_LABEL}(\.{_LABEL})*"),
        ]:
            if not re.fullmatch(pattern, name):
                raise ValueError(f"the {what} must be a lower-case DNS name, not {name!r}")
        if not self.gateway_selector:
            raise ValueError("an empty gateway selector would select every workload: give a label")
