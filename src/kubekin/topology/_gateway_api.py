"""Gateway API's kinds, and the sections of each."""

from collections.abc import Sequence
from typing import Any

from kubekin._model.kinds import Kind
from kubekin.topology._declarations import Sections
from kubekin.topology._fields import field, items, text

GROUP = "gateway.networking.k8s.io"

GATEWAY_CLASS = f"gatewayclass.{GROUP}"
GATEWAY = f"gateway.{GROUP}"
HTTP_ROUTE = f"httproute.{GROUP}"
GRPC_ROUTE = f"grpcroute.{GROUP}"
REFERENCE_GRANT = f"referencegrant.{GROUP}"
SERVICE = "service"
NAMESPACE = "namespace"

NAMESPACED = {
    **dict.fromkeys((GATEWAY, HTTP_ROUTE, GRPC_ROUTE, REFERENCE_GRANT, SERVICE), True),
    **dict.fromkeys((GATEWAY_CLASS, NAMESPACE), False),
}


def listeners_of(gateway: Any) -> dict[str, Any]:
    listeners = items(gateway, "spec", "listeners")
    return _by_name(listeners, [f"listener-{n}" for n in range(1, len(listeners) + 1)])


def rules_of(route: Any) -> dict[str, Any]:
    rules = items(route, "spec", "rules")
    return _by_name(rules, [f"rule-{n}" for n in range(1, len(rules) + 1)])


def ports_of(service: Any) -> dict[str, Any]:
    ports = items(service, "spec", "ports")
    return _by_name(ports, [str(field(port, "port")) for port in ports])


def _by_name(parts: Sequence[Any], fallbacks: Sequence[str]) -> dict[str, Any]:
    """Every part, in order. A name stays with the first part that states it."""
    stated = [text(part, "name") for part in parts]
    keepers = {name: place for place, name in reversed(list(enumerate(stated)))}
    named: dict[str, Any] = {}
    for place, part in enumerate(parts):
        name = stated[place] or fallbacks[place]
        while name in named or keepers.get(name, place) != place:
            name += f"~{place + 1}"
        named[name] = part
    return named


SECTIONS = {
    GATEWAY: Sections(Kind(f"{GROUP}/v1", "Gateway"), listeners_of, label="Listener"),
    HTTP_ROUTE: Sections(Kind(f"{GROUP}/v1", "HTTPRoute"), rules_of, label="HTTPRouteRule"),
    GRPC_ROUTE: Sections(Kind(f"{GROUP}/v1", "GRPCRoute"), rules_of, label="GRPCRouteRule"),
    SERVICE: Sections(Kind("v1", "Service"), ports_of, label="ServicePort"),
}
