"""What lies above a Gateway and a route: its class, and the listeners that admit it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from kubekin._errors import KubekinError
from kubekin._model.selectors import Selector, require_valid, selector_of
from kubekin._model.struct import Struct
from kubekin.models.gateway_v1 import AllowedRoutes, ParentReference
from kubekin.topology._fields import Malformed, entries, field, parsed
from kubekin.topology._gateway_api import GATEWAY, GATEWAY_CLASS, GROUP, listeners_of
from kubekin.topology._linker import Edge, Linker, Unresolved, malformed
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._nodes import has
from kubekin.topology._stores import Store, memoised

_NAME_LABEL = "kubernetes.io/metadata.name"


class ClassLinker(Linker):
    def candidates(self, holder: Locator, obj: Any) -> list[Locator]:
        name = field(obj, "spec", "gatewayClassName")
        return (
            [Locator(kind=GATEWAY_CLASS, namespace="", name=name)] if isinstance(name, str) else []
        )

    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterator[Edge | Unresolved]:
        where = "spec.gatewayClassName"
        if not (named := self.candidates(holder, obj)):
            yield malformed(holder, where, Malformed("Expected `str`"))
        elif has(store, named[0]):
            yield Edge(named[0], holder)
        else:
            message = f"there is no GatewayClass {named[0].name}"
            yield Unresolved(source=holder, field=where, reason="ParentNotFound", message=message)


class _ListenerSpec(Struct):
    port: int | None = None
    protocol: str = ""
    hostname: str | None = None
    allowed_routes: AllowedRoutes | None = None


class _Listener(NamedTuple):
    """The part of a listener that decides which routes it admits."""

    name: str
    port: int | None = None
    protocol: str = ""
    hostname: str | None = None
    kinds: frozenset[tuple[str, str]] = frozenset()
    namespaces: str = "Same"
    selector: Selector | None = None


class _Refusal(NamedTuple):
    reason: str
    message: str


class ParentLinker(Linker):
    named_is_section = True

    def candidates(self, holder: Locator, obj: Any) -> Iterator[Locator]:
        for _, ref in entries(obj, ParentReference, "spec", "parentRefs"):
            if not isinstance(ref, Malformed) and (gateway := _gateway(holder, ref)):
                yield gateway

    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterator[Edge | Unresolved]:
        hostnames = parsed(field(obj, "spec", "hostnames") or [], list[str])
        for where, ref in entries(obj, ParentReference, "spec", "parentRefs"):
            if isinstance(ref, Malformed):
                yield malformed(holder, where, ref)
            elif isinstance(hostnames, Malformed):
                yield malformed(holder, where, Malformed(f"spec.hostnames: {hostnames.why}"))
            elif isinstance(edges := self._attach(store, holder, ref, hostnames), _Refusal):
                yield Unresolved(
                    source=holder, field=where, reason=edges.reason, message=edges.message
                )
            else:
                yield from edges

    def _attach(
        self, store: Store, route: Locator, ref: ParentReference, hostnames: Sequence[str]
    ) -> list[Edge] | _Refusal:
        """Each check narrows the listeners, and the one that leaves none gives the reason."""
        gateway = _gateway(route, ref)
        if gateway is None:
            return _Refusal("InvalidKind", f"the parent {ref.name} is not a Gateway of {GROUP}")
        shown = f"Gateway {short_name(gateway)}"
        listeners = _listeners(store, gateway)
        if listeners is None:
            return _Refusal("NoMatchingParent", f"there is no {shown}")

        left = [
            each
            for each in listeners
            if ref.section_name in (None, each.name) and ref.port in (None, each.port)
        ]
        if not left:
            return _Refusal("NoMatchingParent", f"{shown} has no listener of that name and port")

        def forbidden(what: str) -> _Refusal:
            return _Refusal("NotAllowedByListeners", f"no matching listener of {shown} {what}")

        kind = self.holder.kind.kind
        if not (left := [each for each in left if each.protocol in ("HTTP", "HTTPS")]):
            return forbidden("speaks HTTP or HTTPS")
        if not (left := [each for each in left if not each.kinds or (GROUP, kind) in each.kinds]):
            return forbidden(f"allows the kind {kind}")
        if not (left := [each for each in left if _admits(store, each, gateway, route.namespace)]):
            return forbidden(f"allows routes from the namespace {route.namespace}")

        edges = [
            Edge(gateway.part(each.name), route, shared)
            for each in left
            if (shared := _shared_hostnames(each.hostname, hostnames))
        ]
        message = f"no matching listener of {shown} serves any of the route's hostnames"
        return edges or _Refusal("NoMatchingListenerHostname", message)


def _shared_hostnames(listener: str | None, route: Iterable[str]) -> frozenset[str]:
    """The narrower name of each pair in which one covers the other."""
    served = listener or "*"
    return frozenset(
        name if _covers(served, name) else served
        for name in route or ["*"]
        if _covers(served, name) or _covers(name, served)
    )


def _covers(wide: str, narrow: str) -> bool:
    if wide in ("*", narrow):
        return True
    return wide.startswith("*.") and narrow.endswith(wide[1:]) and len(narrow) >= len(wide)


def _gateway(route: Locator, ref: ParentReference) -> Locator | None:
    if ref.group not in (None, GROUP) or ref.kind not in (None, "Gateway"):
        return None
    return Locator(kind=GATEWAY, namespace=ref.namespace or route.namespace, name=ref.name)


def _admits(store: Store, listener: _Listener, gateway: Locator, namespace: str) -> bool:
    if listener.namespaces == "Selector":
        selector = listener.selector
        return selector is not None and _selects(store, selector, namespace)
    return listener.namespaces == "All" or (
        listener.namespaces == "Same" and namespace == gateway.namespace
    )


@memoised
def _selects(store: Store, selector: Selector, namespace: str) -> bool:
    assert store.layout.namespaces is not None
    labels = field(store.get(store.layout.namespaces, "", namespace), "metadata", "labels")
    # The server gives every namespace this label, which a list read from files would lack.
    return selector.matches(
        {**(labels if isinstance(labels, dict) else {}), _NAME_LABEL: namespace}
    )


@memoised
def _listeners(store: Store, gateway: Locator) -> tuple[_Listener, ...] | None:
    obj = store.object(gateway)
    return None if obj is None else tuple(_listener(*each) for each in listeners_of(obj).items())


def _listener(name: str, given: Any) -> _Listener:
    """What cannot be understood admits nothing."""
    spec = parsed(given, _ListenerSpec)
    if isinstance(spec, Malformed):
        return _Listener(name)
    allowed = spec.allowed_routes or AllowedRoutes()
    kinds = frozenset((GROUP if k.group is None else k.group, k.kind) for k in allowed.kinds or ())
    source, selector = "Same", None
    if allowed.namespaces is not None:
        source = allowed.namespaces.from_ or source
        if allowed.namespaces.selector is not None:
            try:
                selector = require_valid(selector_of(allowed.namespaces.selector))
            except KubekinError:
                selector = None
    return _Listener(name, spec.port, spec.protocol, spec.hostname, kinds, source, selector)
