"""The whole graph: its objects, its failed references and its policies."""

from collections.abc import Iterable
from typing import Any, overload

from kubekin import Context, EffectContext
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, R, Resource
from kubekin.topology import _affected, _edges
from kubekin.topology._acceptance import Acceptance, acceptance_of, governed_by, governor_of
from kubekin.topology._effective import EffectivePolicy, effective_on
from kubekin.topology._layout import Role
from kubekin.topology._linker import Unresolved
from kubekin.topology._locator import Locator, NodeLike, locators
from kubekin.topology._nodes import section_at
from kubekin.topology._status import AncestorStatus, ancestor_entries
from kubekin.topology._stores import Store
from kubekin.topology._subgraph import Subgraph


class Graph(Subgraph):
    """All the nodes of a topology. Get one from `Topology.of` or `Topology.read`.

    What it returns may be shared with the cache: never change it.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(store, frozenset(store.layout.members))

    @property
    def targetables(self) -> Subgraph:
        """The nodes that policies can attach to."""
        return Subgraph(self._store, self._store.layout.keys(Role.TARGETABLE))

    @property
    def policies(self) -> Subgraph:
        """The policies."""
        return Subgraph(self._store, self._store.layout.keys(Role.POLICY))

    @property
    def objects(self) -> Subgraph:
        """The nodes that are neither targetables nor policies."""
        return Subgraph(self._store, self._store.layout.keys(Role.OBJECT))

    @overload
    def get(self, kind: type[R], node: NodeLike) -> R | None: ...
    @overload
    def get(self, kind: Kind, node: NodeLike) -> Json | None: ...
    def get(self, kind: Model, node: NodeLike) -> Any:
        """The object that a node is or lies in; None if there is none, or it is of another kind.

        Any change to the object reruns a controller that asks.
        """
        found, member = Locator.of(node), self._store.layout.member(kind)
        if kind != member.model:
            raise KubekinError(f"this topology has another model of {member.kind.kind}: name that")
        return self._store.object(found) if found.kind == member.key else None

    def section(self, node: NodeLike) -> Any:
        """The listener, rule, port or other part that a node is, or None."""
        return section_at(self._store, Locator.of(node))

    def hostnames(self, listener: NodeLike, route: NodeLike) -> list[str]:
        """The hostnames that a listener serves for a route; `["*"]` if neither names any.

        It is empty if the two are not linked.
        """
        return sorted(
            _edges.hostnames_between(self._store, Locator.of(listener), Locator.of(route))
        )

    def unresolved(self, node: NodeLike | None = None) -> list[Unresolved]:
        """Why references make no edge: those of a section, of a whole object, or of all."""
        nodes = self.nodes(sections=False) if node is None else [Locator.of(node)]
        return [failure for each in nodes for failure in _edges.unresolved_in(self._store, each)]

    def attached(self, node: NodeLike, *, kind: Model | None = None) -> list[Locator]:
        """The policies that target a node itself, accepted or not."""
        layout = self._store.layout
        kinds = layout.keys(Role.POLICY) if kind is None else frozenset([layout.policy_kind(kind)])
        return list(_edges.attached(self._store, Locator.of(node), kinds))

    def governor(self, node: NodeLike, kind: Model) -> Locator | None:
        """The direct policy that holds a node: the oldest on it, or else the oldest on its object.

        An invalid policy keeps its place, and one that is being deleted does not.
        """
        key = self._store.layout.member(kind).key
        self._require_direct(key)
        return governor_of(self._store, Locator.of(node), key)

    def governed(self, policy: NodeLike) -> list[Locator]:
        """The objects and sections whose `governor` a direct policy is."""
        found = Locator.of(policy)
        self._require_direct(found.kind)
        return list(governed_by(self._store, found))

    def acceptance(self, policy: NodeLike) -> Acceptance:
        """Whether a policy is accepted on any of its targets, and if not, why."""
        return acceptance_of(self._store, Locator.of(policy))

    def effective(self, path: Iterable[NodeLike], kind: Model) -> EffectivePolicy | None:
        """What the accepted policies of a kind on a path come to; None if there are none."""
        return effective_on(
            self._store, self._store.layout.policy_kind(kind), locators(path, "path")
        )

    def affecting(self, node: NodeLike, kind: Model) -> list[Locator]:
        """The accepted policies of a kind on a node or above it."""
        key = self._store.layout.policy_kind(kind)
        return list(_affected.affecting(self._store, Locator.of(node), key))

    def ancestor_status(self, policy: NodeLike, *, in_effect: bool = True) -> list[AncestorStatus]:
        """Our entries for a policy's `status.ancestors`. Until `in_effect`, it is `Reconciling`."""
        found, layout = Locator.of(policy), self._store.layout
        if layout.options(found.kind)._controller_name is None:
            kind = layout.members[found.kind].kind.kind
            raise KubekinError(
                f"status.ancestors needs a name: declare PolicyKind({kind}, controller_name=...)"
            )
        return list(ancestor_entries(self._store, found, in_effect))

    def mark_affected(
        self, ctx: Context | EffectContext, obj: Resource | Json, kind: Model
    ) -> None:
        """Claim `<group>/<Kind>Affected` on an object, and on a Gateway's listeners, while it is.

        A Gateway that is crowded out of a policy's `ancestors` gets `<group>/<Kind>Ignored`.
        """
        _affected.mark(self._store, ctx, obj, self._store.layout.policy_kind(kind))

    def _require_direct(self, key: str) -> None:
        if not self._store.layout.options(key)._direct:
            kind = self._store.layout.members[key].kind.kind
            raise KubekinError(
                f"policies of {kind} are combined, so none governs: use effective(), "
                f"or declare PolicyKind({kind}, direct=True)"
            )
