"""The edges at a node, found from its own neighbourhood.

An edge is decided in one place: by the object that holds the reference. From the other end, an
index gives the objects that may hold one, and each of those is asked.
"""

from collections.abc import Iterator
from typing import NamedTuple

from kubekin.topology._linker import Edge, Linker, Unresolved
from kubekin.topology._locator import Locator, in_order, locate
from kubekin.topology._nodes import has, section_names
from kubekin.topology._stores import Store, memoised


class Resolution(NamedTuple):
    edges: tuple[Edge, ...] = ()
    unresolved: tuple[Unresolved, ...] = ()


@memoised
def resolution(store: Store, linker: Linker, holder: Locator) -> Resolution:
    obj = store.object(holder)
    found = [] if obj is None else list(linker.resolve(store, holder, obj))
    return Resolution(
        tuple(dict.fromkeys(each for each in found if isinstance(each, Edge))),
        tuple(each for each in found if isinstance(each, Unresolved)),
    )


@memoised
def _referrers(store: Store, linker: Linker, named: Locator) -> tuple[Locator, ...]:
    return tuple(locate(linker.holder.key, obj) for obj in store.lookup(linker.lookup, str(named)))


def edges_at(store: Store, node: Locator, up: bool, kinds: frozenset[str]) -> Iterator[Edge]:
    """The edges into (`up`) or out of a node whose far end is of these kinds; some may repeat."""
    if not has(store, node):
        return
    whole, is_section = node.whole, node.section is not None
    if node.kind in kinds and up and is_section:
        yield Edge(whole, node)
    elif node.kind in kinds and not up and not is_section:
        yield from (Edge(node, node.part(name)) for name in section_names(store, node) or ())
    for linker in store.layout.linkers:
        holders: tuple[Locator, ...] = ()
        if linker.holder_is_child == up:
            holds = node.kind == linker.holder.key and is_section == linker.holder_is_section
            if holds and not kinds.isdisjoint(linker.named):
                holders = (whole,)
        else:
            named = node.kind in linker.named and linker.named_is_section in (None, is_section)
            if named and linker.holder.key in kinds:
                holders = _referrers(store, linker, whole)
        for holder in holders:
            for edge in resolution(store, linker, holder).edges:
                near, far = (edge.child, edge.parent) if up else (edge.parent, edge.child)
                if near == node and far.kind in kinds:
                    yield edge


@memoised
def neighbours(store: Store, node: Locator, up: bool, kinds: frozenset[str]) -> tuple[Locator, ...]:
    return in_order(edge.parent if up else edge.child for edge in edges_at(store, node, up, kinds))


def policies_on(store: Store, node: Locator, kinds: frozenset[str]) -> tuple[Locator, ...]:
    return in_order(edge.parent for edge in edges_at(store, node, True, kinds) if edge.attachment)


attached = memoised(policies_on)


@memoised
def hostnames_between(store: Store, listener: Locator, route: Locator) -> frozenset[str]:
    into = edges_at(store, route, True, frozenset([listener.kind]))
    return frozenset(name for edge in into if edge.parent == listener for name in edge.hostnames)


@memoised
def edges_from(store: Store, node: Locator, kinds: frozenset[str]) -> tuple[Edge, ...]:
    """One edge to each child, in order and without hostnames."""
    edges = list(edges_at(store, node, False, kinds))
    targets = {edge.child for edge in edges if edge.attachment}
    children = in_order(edge.child for edge in edges)
    return tuple(Edge(node, child, attachment=child in targets) for child in children)


@memoised
def unresolved_in(store: Store, node: Locator) -> tuple[Unresolved, ...]:
    return tuple(
        failure
        for linker in store.layout.linkers
        if linker.holder.key == node.kind
        for failure in resolution(store, linker, node.whole).unresolved
        if node.section is None or failure.source == node
    )
