"""The ancestors that a policy reports on, and which of them its status has room for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from kubekin.models.gateway_v1 import ParentReference
from kubekin.topology._fields import Malformed, field, items, parsed
from kubekin.topology._gateway_api import GATEWAY, GROUP, SERVICE
from kubekin.topology._layout import Role
from kubekin.topology._linker import Unresolved
from kubekin.topology._locator import Locator, in_order
from kubekin.topology._nodes import section_names
from kubekin.topology._paths import reachable, stepper
from kubekin.topology._stores import Store, memoised
from kubekin.topology._targets import TargetReference, follow, places_of, target_references

MOST_ANCESTORS = 16


class Ancestor(NamedTuple):
    ref: ParentReference
    node: Locator | None  # None if the reference does not resolve
    targets: tuple[Locator, ...] = ()
    failures: tuple[Unresolved, ...] = ()


def stand_ins(store: Store, target: Locator) -> Sequence[Locator]:
    """The nodes whose paths a target lies on. Routes lead to a Service's ports, not to it."""
    if target.kind == SERVICE and target.section is None:
        return in_order(map(target.part, section_names(store, target) or ())) or [target]
    return [target]


@memoised
def _gateways_over(store: Store, target: Locator) -> tuple[Locator, ...]:
    parents = stepper(store, store.layout.keys(Role.TARGETABLE), up=True)
    above = reachable(stand_ins(store, target), lambda n: () if n.kind == GATEWAY else parents(n))
    return in_order(node.whole for node in above if node.kind == GATEWAY)


@memoised
def _ancestors(store: Store, policy: Locator) -> tuple[Ancestor, ...]:
    found: dict[ParentReference, Ancestor] = {}

    def add(ref: ParentReference, node: Locator | None, target: Locator | Unresolved) -> None:
        known = found.get(ref) or Ancestor(ref, node)
        if isinstance(target, Unresolved):
            found[ref] = known._replace(failures=(*known.failures, target))
        else:
            found[ref] = known._replace(targets=in_order((*known.targets, target)))

    for where, ref in target_references(store.object(policy)):
        if isinstance(ref, Malformed):
            continue
        edge = follow(store, policy, where, ref)
        if isinstance(edge, Unresolved):
            place = next(iter(places_of(store.layout, policy, ref)), policy)
            add(_as_parent(ref, ref.namespace or place.namespace), None, edge)
        elif gateways := _gateways_over(store, edge.child):
            for gateway in gateways:
                named = TargetReference(group=GROUP, kind="Gateway", name=gateway.name)
                add(_as_parent(named, gateway.namespace), gateway, edge.child)
        else:
            add(_as_parent(ref, edge.child.namespace), edge.child, edge.child)
    return tuple(sorted(found.values(), key=lambda each: _identity(each.ref, policy)))


@memoised
def seated(store: Store, policy: Locator) -> tuple[Ancestor, ...]:
    """The ancestors that fit beside other controllers' entries. Those listed already stay."""
    ancestors = _ancestors(store, policy)
    ours = store.layout.options(policy.kind)._controller_name
    entries = items(store.object(policy), "status", "ancestors")
    listed = {
        _identity(field(entry, "ancestorRef"), policy)
        for entry in entries
        if field(entry, "controllerName") == ours
    }
    room = MOST_ANCESTORS - sum(field(entry, "controllerName") != ours for entry in entries)
    queue = sorted(ancestors, key=lambda a: (_identity(a.ref, policy) not in listed, not a.targets))
    chosen = {each.ref for each in queue[: max(room, 0)]}
    return tuple(each for each in ancestors if each.ref in chosen)


@memoised
def unseated(store: Store, policy: Locator) -> frozenset[Locator]:
    """The nodes for which a policy does not take effect, because its status cannot say so."""
    chosen = {each.ref for each in seated(store, policy)}
    return frozenset(a.node for a in _ancestors(store, policy) if a.node and a.ref not in chosen)


def _as_parent(ref: TargetReference, namespace: str) -> ParentReference:
    return ParentReference(
        group=ref.group,
        kind=ref.kind,
        namespace=namespace or None,
        name=ref.name,
        section_name=ref.section_name,
    )


def _identity(given: Any, policy: Locator) -> tuple[str, ...]:
    ref = parsed(given, ParentReference)
    if isinstance(ref, Malformed):
        return ()
    group = GROUP if ref.group is None else ref.group
    place = (ref.namespace or policy.namespace, ref.name, ref.section_name or "")
    return group, ref.kind or "Gateway", *place, str(ref.port or "")
