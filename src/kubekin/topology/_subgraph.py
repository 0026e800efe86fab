"""Queries over a set of nodes."""

from collections.abc import Callable, Iterable, Iterator

from kubekin._model.kinds import Model
from kubekin.topology import _export, _paths
from kubekin.topology._edges import Edge, edges_at, exists, in_order, merged, neighbours, nodes_of
from kubekin.topology._locator import Locator, NodeLike
from kubekin.topology._stores import Store, memoised


class Subgraph:
    """Some of a graph's nodes, and the edges among them.

    A node is given as a locator, its text, or an object. Lists are sorted by locator. A node that
    is not in the set has no neighbours and no paths.
    """

    def __init__(self, store: Store, kinds: frozenset[str]) -> None:
        self._store = store
        self._kinds = kinds

    def __contains__(self, node: NodeLike) -> bool:
        found = Locator.of(node)
        return found.kind in self._kinds and exists(self._store, found)

    def nodes(
        self,
        kind: Model | None = None,
        *,
        sections: bool | None = None,
        namespace: str | None = None,
        where: Callable[[Locator], object] | None = None,
    ) -> list[Locator]:
        """Every node, or the objects of one kind.

        `sections=True` gives sections instead of objects, and `False` leaves them out.
        """
        sorts = (False, True) if kind is None and sections is None else (bool(sections),)
        found = (
            node
            for key in self._narrowed(kind)
            for sort in sorts
            for node in nodes_of(self._store, key, namespace, sort)
        )
        return [node for node in in_order(found) if where is None or where(node)]

    def roots(self) -> list[Locator]:
        """The nodes without a parent."""
        return self.nodes(sections=False, where=lambda node: not self.parents(node))

    def parents(self, node: NodeLike, kind: Model | None = None) -> list[Locator]:
        """The nodes directly above one. A section is of its object's kind."""
        return self._neighbours(node, kind, up=True)

    def children(self, node: NodeLike, kind: Model | None = None) -> list[Locator]:
        """The nodes directly beneath one. A section is of its object's kind."""
        return self._neighbours(node, kind, up=False)

    def edges(self) -> list[Edge]:
        """Every edge, by parent and then child."""
        return [e for node in self.nodes() for e in _edges_from(self._store, node, self._kinds)]

    def paths(self, start: NodeLike, end: NodeLike) -> Iterator[tuple[Locator, ...]]:
        """Each loop-free path from one node to another, both included, made as it is asked for."""
        first, last = Locator.of(start), Locator.of(end)
        if not {first.kind, last.kind} <= self._kinds:
            return iter(())
        return _paths.paths_between(self._store, first, last, self._kinds)

    def paths_to(self, node: NodeLike) -> Iterator[tuple[Locator, ...]]:
        """Each loop-free path that ends at a node, and begins as far above it as it can."""
        if node not in self:
            return iter(())
        return _paths.paths_to(self._store, Locator.of(node), self._kinds)

    def paths_through(self, node: NodeLike) -> Iterator[tuple[Locator, ...]]:
        """Each of the paths to a node, carried on in every way as far down as it can go."""
        if node not in self:
            return iter(())
        return _paths.paths_through(self._store, Locator.of(node), self._kinds)

    def orphans(self, kind: Model, *, roots: Iterable[NodeLike]) -> list[Locator]:
        """The objects of a kind that no path reaches from the roots."""
        reached = _paths.reachable(map(Locator.of, roots), self.children)
        return self.nodes(kind, where=lambda node: node not in reached)

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        return _export.to_dot(self._store.layout, self.nodes(), self.edges())

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        return _export.to_mermaid(self._store.layout, self.nodes(), self.edges())

    def _neighbours(self, node: NodeLike, kind: Model | None, *, up: bool) -> list[Locator]:
        found, kinds = Locator.of(node), self._narrowed(kind)
        return list(neighbours(self._store, found, up, kinds)) if found.kind in self._kinds else []

    def _narrowed(self, kind: Model | None) -> frozenset[str]:
        return self._kinds if kind is None else self._kinds & {self._store.layout.member(kind).key}


@memoised
def _edges_from(store: Store, node: Locator, kinds: frozenset[str]) -> list[Edge]:
    return merged(edges_at(store, node, False, kinds))
