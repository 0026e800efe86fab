"""Nodes and edges, each found from its own neighbourhood.

An edge is decided in one place: by the object that holds the reference. From the other end, an
index gives the objects that may hold one, and each of those is asked.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from kubekin.topology._fields import Malformed
from kubekin.topology._layout import Lookup, Member
from kubekin.topology._locator import Locator, locate
from kubekin.topology._stores import Store, memoised


@dataclass(frozen=True, slots=True)
class Edge:
    """A link between two nodes."""

    parent: Locator
    child: Locator
    hostnames: frozenset[str] = frozenset()
    """From a listener to a route, the hostnames that they share: `*` if neither names any."""
    attachment: bool = False
    """Whether it leads from a policy to its target."""


@dataclass(frozen=True, slots=True)
class Unresolved:
    """A reference that makes no edge."""

    source: Locator
    field: str
    """Where the source holds it, such as `spec.parentRefs[0]`."""
    reason: str
    message: str


class Resolution(NamedTuple):
    edges: tuple[Edge, ...] = ()
    unresolved: tuple[Unresolved, ...] = ()


class Linker(ABC):
    """One sort of reference, from objects of the `holder` kind to those of the `named` kinds."""

    holder_is_child = True
    holder_is_section = False
    named_is_section: bool | None = None  # None: it may be either

    def __init__(self, holder: Member, named: Iterable[Member]) -> None:
        self.holder = holder
        self.named = frozenset(member.key for member in named)

        def references(obj: Any) -> list[str]:
            return [str(node.whole) for node in self.candidates(locate(holder.key, obj), obj)]

        self.lookup = Lookup(holder.model, references)

    @abstractmethod
    def candidates(self, holder: Locator, obj: Any) -> Iterable[Locator]:
        """Every object that `resolve` might link to, judged from this object alone."""

    @abstractmethod
    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterable[Edge | Unresolved]: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{self.holder.kind.kind}]"


def malformed(source: Locator, field: str, value: Malformed) -> Unresolved:
    return Unresolved(source, field, "Malformed", value.why)


def places(member: Member, namespace: str, name: str, section: str | None = None) -> list[Locator]:
    """Where a name without a namespace may point: beside its holder, or outside all namespaces."""
    namespaces = {True: [namespace], False: [""], None: [namespace, ""]}[member.namespaced]
    return [Locator(member.key, each, name, section) for each in namespaces]


def parts_of(member: Member, obj: Any) -> dict[str, Any]:
    return {} if member.sections is None else dict(member.sections._parts(obj))


@memoised
def section_names(store: Store, whole: Locator) -> frozenset[str] | None:
    """None if there is no such object."""
    obj = store.object(whole)
    return None if obj is None else frozenset(parts_of(store.layout.members[whole.kind], obj))


def has(store: Store, node: Locator) -> bool:
    names = section_names(store, node.whole)
    return names is not None and (node.section is None or node.section in names)


exists = memoised(has)


@memoised
def nodes_of(store: Store, kind: str, namespace: str | None, sections: bool) -> tuple[Locator, ...]:
    member = store.layout.members[kind]
    found = []
    for obj in store.all(member.model):
        whole = locate(kind, obj)
        if namespace in (None, whole.namespace):
            found += [whole.part(name) for name in parts_of(member, obj)] if sections else [whole]
    return in_order(found)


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
def edge_between(store: Store, parent: Locator, child: Locator) -> Edge | None:
    into = edges_at(store, child, True, frozenset([parent.kind]))
    return next(iter(merged(edge for edge in into if edge.parent == parent)), None)


def merged(edges: Iterable[Edge]) -> list[Edge]:
    """One edge for each pair of nodes, in order."""
    found: dict[tuple[Locator, Locator], Edge] = {}
    for edge in edges:
        ends = (edge.parent, edge.child)
        twin = found.get(ends, edge)
        found[ends] = Edge(
            *ends, edge.hostnames | twin.hostnames, edge.attachment | twin.attachment
        )
    return sorted(found.values(), key=lambda edge: (str(edge.parent), str(edge.child)))


@memoised
def unresolved_in(store: Store, node: Locator) -> tuple[Unresolved, ...]:
    return tuple(
        failure
        for linker in store.layout.linkers
        if linker.holder.key == node.kind
        for failure in resolution(store, linker, node.whole).unresolved
        if node.section is None or failure.source == node
    )


def in_order(nodes: Iterable[Locator]) -> tuple[Locator, ...]:
    return tuple(sorted(set(nodes), key=str))
