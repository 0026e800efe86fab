"""A host's paths, as Istio routes in the order in which they must be tried."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kubekin import Context, Reader, derived
from kubekin.models.networking_v1 import HTTPIngressPath, IngressBackend
from kubekin.operators.ingress_istio import _istio as istio
from kubekin.operators.ingress_istio._hosts import ANY_HOST
from kubekin.operators.ingress_istio._inputs import Ingress, Service
from kubekin.operators.ingress_istio._settings import Settings


class Path(NamedTuple):
    text: str
    exact: bool

    def __str__(self) -> str:
        return f"{'Exact' if self.exact else 'Prefix'} {self.text or '/'}"


_EVERYTHING = Path("", exact=False)


def routes_for(ctx: Context, host: str, ingresses: list[Ingress]) -> list[istio.Route]:
    """`ingresses` are oldest first, and the first to ask for a path gets it."""
    winners: dict[Path, tuple[Ingress, IngressBackend]] = {}
    for ingress in ingresses:
        for given in _paths(ingress, host):
            path = _normalised(given)
            winner, _ = winners.setdefault(path, (ingress, given.backend))
            if winner is not ingress:
                message = f"{path} on {host} goes to the older {winner}"
                ctx.event("PathConflict", message, warning=True, on=ingress)
    for ingress in ingresses:
        if ingress.spec.default_backend is not None:
            winners.setdefault(_EVERYTHING, (ingress, ingress.spec.default_backend))
    ordered = sorted(winners, key=lambda path: (-len(path.text), not path.exact))
    return [_route(ctx, host, path, *winners[path]) for path in ordered]


def _paths(ingress: Ingress, host: str) -> Iterator[HTTPIngressPath]:
    for rule in ingress.spec.rules or ():
        if (rule.host or ANY_HOST) == host and rule.http is not None:
            yield from rule.http.paths


def _normalised(given: HTTPIngressPath) -> Path:
    text = given.path or ""
    if given.path_type == "Exact":
        return Path(text, exact=True)
    if given.path_type == "ImplementationSpecific":
        text = re.sub(r"[/.]\*\Z", "", text)
    return Path(text.rstrip("/"), exact=False)


def _route(
    ctx: Context, host: str, path: Path, ingress: Ingress, backend: IngressBackend
) -> istio.Route:
    matches = [istio.Match(uri=uri, authority=_authority(host)) for uri in _uris(path)]
    found = _destination(ctx, ingress.metadata.namespace, backend)
    if isinstance(found, str):
        # It keeps its place, or its requests would go to a shorter path's backend.
        message = f"{path} on {host} answers 503: {found}"
        ctx.event("BackendUnresolved", message, warning=True, on=ingress)
        return istio.Route(match=matches, direct_response=istio.DirectResponse(status=503))
    return istio.Route(match=matches, route=[istio.RouteDestination(destination=found)])


def _uris(path: Path) -> Iterator[istio.StringMatch]:
    """Istio's prefix ignores segments: by itself, `/api` would take `/apix`."""
    if path.text:
        yield istio.StringMatch(exact=path.text)
    if not path.exact:
        yield istio.StringMatch(prefix=f"{path.text}/")


def _authority(host: str) -> istio.StringMatch | None:
    """An Ingress's wildcard stands for one label, and Istio's for any number."""
    if not host.startswith("*."):
        return None
    suffix = host.removeprefix("*").replace(".", r"\.")
    return istio.StringMatch(regex=f"(?i)[^.]+{suffix}(:[0-9]+)?")


def _destination(ctx: Reader, namespace: str, backend: IngressBackend) -> istio.Destination | str:
    """Where requests go, or why they cannot."""
    service = backend.service
    if service is None or service.port is None:
        return "its backend is not a Service"
    number = service.port.number or _port_number(ctx, namespace, service.name, service.port.name)
    if number is None:
        return f"there is no Service {service.name} with a port named {service.port.name}"
    host = f"{service.name}.{namespace}.svc.{ctx.settings(Settings).cluster_domain}"
    return istio.Destination(host=host, port=istio.PortNumber(number=number))


@derived
def _port_number(ctx: Reader, namespace: str, service: str, port: str | None) -> int | None:
    found = ctx.get(Service, service, namespace=namespace)
    ports = found.spec.ports if found else []
    return next((each.port for each in ports if each.name == port), None)
