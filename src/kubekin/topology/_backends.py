"""What lies beneath a route's rules: the ports of Services, where grants allow."""

from collections.abc import Iterator
from typing import Any

from kubekin.models.gateway_v1 import BackendObjectReference
from kubekin.topology._fields import Malformed, entries, field, items, text
from kubekin.topology._gateway_api import GROUP, SERVICE, ports_of, rules_of
from kubekin.topology._linker import Edge, Linker, Unresolved, malformed
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._stores import Store, memoised


class BackendLinker(Linker):
    holder_is_child = False
    holder_is_section = True
    named_is_section = True

    def candidates(self, holder: Locator, obj: Any) -> Iterator[Locator]:
        for _, _, ref in _references(holder, obj):
            if not isinstance(ref, Malformed) and (service := _service(holder, ref)):
                yield service

    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterator[Edge | Unresolved]:
        for rule, where, ref in _references(holder, obj):
            if isinstance(ref, Malformed):
                yield malformed(rule, where, ref)
            else:
                yield self._follow(store, rule, where, ref)

    def _follow(
        self, store: Store, rule: Locator, where: str, ref: BackendObjectReference
    ) -> Edge | Unresolved:
        service = _service(rule, ref)
        if service is None:
            return Unresolved(
                source=rule,
                field=where,
                reason="InvalidKind",
                message=f"the backend {ref.name} is no Service",
            )
        shown, kind = f"Service {short_name(service)}", self.holder.kind.kind
        # Checked first, so that the reason tells nothing of another namespace's Services.
        if service.namespace != rule.namespace and not _granted(
            store, kind, rule.namespace, service
        ):
            message = f"no ReferenceGrant lets a {kind} in {rule.namespace} refer to {shown}"
            return Unresolved(source=rule, field=where, reason="RefNotPermitted", message=message)
        ports = _tcp_ports(store, service)
        if ports is None:
            return Unresolved(
                source=rule, field=where, reason="BackendNotFound", message=f"there is no {shown}"
            )
        if ref.port is None or ref.port not in ports:
            message = f"{shown} has no TCP port {ref.port}" if ref.port else "no port is given"
            return Unresolved(source=rule, field=where, reason="BackendNotFound", message=message)
        return Edge(rule, service.part(ports[ref.port]))


def grant_namespace(grant: Any) -> list[str]:
    return [text(grant, "metadata", "namespace")]


def _references(
    route: Locator, obj: Any
) -> Iterator[tuple[Locator, str, BackendObjectReference | Malformed]]:
    for position, (name, rule) in enumerate(rules_of(obj).items()):
        for where, ref in entries(rule, BackendObjectReference, "backendRefs"):
            yield route.part(name), f"spec.rules[{position}].{where}", ref


def _service(route: Locator, ref: BackendObjectReference) -> Locator | None:
    if ref.group or ref.kind not in (None, "Service"):
        return None
    return Locator(kind=SERVICE, namespace=ref.namespace or route.namespace, name=ref.name)


@memoised
def _tcp_ports(store: Store, service: Locator) -> dict[int, str] | None:
    obj = store.object(service)
    if obj is None:
        return None
    return {
        number: name
        for name, port in reversed(ports_of(obj).items())
        if type(number := field(port, "port")) is int and field(port, "protocol") in (None, "TCP")
    }


@memoised
def _granted(store: Store, kind: str, namespace: str, service: Locator) -> bool:
    def is_the_route(entry: Any) -> bool:
        named = [field(entry, name) for name in ("group", "kind", "namespace")]
        return named == [GROUP, kind, namespace]

    def is_the_service(entry: Any) -> bool:
        is_service = field(entry, "group") in (None, "") and field(entry, "kind") == "Service"
        return is_service and field(entry, "name") in (None, service.name)

    return any(
        any(map(is_the_route, items(grant, "spec", "from")))
        and any(map(is_the_service, items(grant, "spec", "to")))
        for grants in store.layout.grants
        for grant in store.lookup(grants, service.namespace)
    )
