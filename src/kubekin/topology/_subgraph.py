"""Queries over a set of nodes."""

from collections.abc import Iterable, Iterator
from itertools import chain

from kubekin._model.kinds import Model
from kubekin.topology import _export, _paths
from kubekin.topology._edges import edges_from, neighbours
from kubekin.topology._linker import Edge
from kubekin.topology._locator import Locator, NodeLike, in_order, locators
from kubekin.topology._nodes import exists, nodes_of
from kubekin.topology._stores import Store


class Subgraph:
    """Some of a graph's nodes, and the edges among them. Get one from a `Graph`.

    A node is given as a locator, its text, or an object. A section is of its object's kind. Lists
    are sorted by locator. A node that is not in the set has no neighbours and no paths.
    """

    def __init__(self, store: Store, kinds: frozenset[str]) -> None:
        self._store = store
        self._kinds = kinds

    def __contains__(self, node: NodeLike) -> bool:
        """Whether a node exists, and is in this set."""
        found = Locator.of(node)
        return found.kind in self._kinds and exists(self._store, found)

    def nodes(
        self, kind: Model | None = None, *, namespace: str | None = None, sections: bool = True
    ) -> list[Locator]:
        """Every node, or those of one kind or namespace. `sections=False` gives only objects."""
        found = (
            nodes_of(self._store, key, namespace or None, sections) for key in self._narrowed(kind)
        )
        return list(in_order(chain.from_iterable(found)))

    def roots(self) -> list[Locator]:
        """The nodes without a parent."""
        return [node for node in self.nodes(sections=False) if not self.parents(node)]

    def parents(self, node: NodeLike, *, kind: Model | None = None) -> list[Locator]:
        """The nodes directly above one, or those of one kind."""
        return self._neighbours(node, kind, up=True)

    def children(self, node: NodeLike, *, kind: Model | None = None) -> list[Locator]:
        """The nodes directly beneath one, or those of one kind."""
        return self._neighbours(node, kind, up=False)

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
        """The objects of a kind that no path reaches from the roots, nor any section of theirs."""
        # A route leads to a Service's port and not to the Service, which is in use all the same.
        reached = {node.whole for node in _paths.reachable(locators(roots, "roots"), self.children)}
        return [node for node in self.nodes(kind, sections=False) if node not in reached]

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        return _export.to_dot(self._store.layout, *self._drawing())

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart."""
        return _export.to_mermaid(self._store.layout, *self._drawing())

    def _drawing(self) -> tuple[list[Locator], list[Edge]]:
        nodes = self.nodes()
        return nodes, [e for node in nodes for e in edges_from(self._store, node, self._kinds)]

    def _neighbours(self, node: NodeLike, kind: Model | None, *, up: bool) -> list[Locator]:
        found, kinds = Locator.of(node), self._narrowed(kind)
        return list(neighbours(self._store, found, up, kinds)) if found.kind in self._kinds else []

    def _narrowed(self, kind: Model | None) -> frozenset[str]:
        return self._kinds if kind is None else self._kinds & {self._store.layout.member(kind).key}
