"""The whole graph: its objects, its failed references and its policies."""

from collections.abc import Iterable
from typing import Any, overload

from kubekin import Claim, Context, EffectContext
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, R, Resource, kind_of
from kubekin.topology import _acceptance, _edges, _status
from kubekin.topology._acceptance import Acceptance
from kubekin.topology._ancestors import MOST_ANCESTORS
from kubekin.topology._edges import Edge, Unresolved
from kubekin.topology._effective import EffectivePolicy, effective_on
from kubekin.topology._gateway_api import GATEWAY
from kubekin.topology._layout import Role
from kubekin.topology._locator import Locator, NodeLike
from kubekin.topology._status import AncestorStatus
from kubekin.topology._stores import Store, memoised
from kubekin.topology._subgraph import Subgraph


class Graph(Subgraph):
    """All the nodes of a topology. Get one from `Topology.of` or `Topology.read`."""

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
    def get(self, kind: type[R], node: NodeLike) -> R: ...
    @overload
    def get(self, kind: Kind, node: NodeLike) -> Json: ...
    def get(self, kind: Model, node: NodeLike) -> Any:
        """The object that a node is, or lies in. Any change to it reruns a controller that asks."""
        found, member = Locator.of(node), self._store.layout.member(kind)
        if kind != member.model:
            raise KubekinError(f"this topology has another model of {member.kind.kind}: name that")
        if found.kind != member.key or (obj := self._store.object(found)) is None:
            raise KubekinError(
                f"{found} is no {member.kind.kind} in the graph: check with `node in graph`"
            )
        return obj

    def section(self, node: NodeLike) -> Any:
        """The listener, rule, port or other part that a node is, or None."""
        return _section(self._store, Locator.of(node))

    def edge(self, parent: NodeLike, child: NodeLike) -> Edge | None:
        """The edge between two nodes, or None."""
        return _edges.edge_between(self._store, Locator.of(parent), Locator.of(child))

    def unresolved(self, node: NodeLike | None = None) -> list[Unresolved]:
        """Why references make no edge: those of a section, of a whole object, or of all."""
        nodes = self.nodes(sections=False) if node is None else [Locator.of(node)]
        return [failure for each in nodes for failure in _edges.unresolved_in(self._store, each)]

    def attached(self, node: NodeLike, kind: Model | None = None) -> list[Locator]:
        """The policies that target a node itself, accepted or not."""
        layout = self._store.layout
        kinds = layout.keys(Role.POLICY) if kind is None else frozenset([layout.policy_kind(kind)])
        return list(_edges.attached(self._store, Locator.of(node), kinds))

    def oldest(self, node: NodeLike, kind: Model) -> Locator | None:
        """The oldest policy that targets a node itself and is not being deleted, valid or not."""
        return _oldest(self._store, Locator.of(node), self._store.layout.policy_kind(kind))

    def acceptance(self, policy: NodeLike) -> Acceptance:
        """Whether a policy is accepted on any of its targets, and if not, why."""
        return _acceptance.acceptance_of(self._store, Locator.of(policy))

    def effective(self, path: Iterable[NodeLike], kind: Model) -> EffectivePolicy | None:
        """What the accepted policies of a kind on a path come to; None if there are none."""
        nodes = [Locator.of(node) for node in path]
        return effective_on(self._store, self._store.layout.policy_kind(kind), nodes)

    def affecting(self, node: NodeLike, kind: Model) -> list[Locator]:
        """The accepted policies on a node or above it."""
        key = self._store.layout.policy_kind(kind)
        return list(_status.affecting(self._store, Locator.of(node), key))

    def ancestor_status(self, policy: NodeLike, *, in_effect: bool = True) -> list[AncestorStatus]:
        """Our entries for a policy's `status.ancestors`. Until `in_effect`, it is `Reconciling`."""
        found = Locator.of(policy)
        if _acceptance.options_of(self._store, found.kind)._controller_name is None:
            kind = self._store.layout.members[found.kind].kind.kind
            raise KubekinError(
                f"status.ancestors needs a name: declare PolicyKind({kind}, controller_name=...)"
            )
        return list(_status.ancestor_entries(self._store, found, in_effect))

    def mark_affected(
        self, ctx: Context | EffectContext, obj: Resource | Json, kind: Model
    ) -> Claim | None:
        """Claim `<group>/<Kind>Affected` on an object, and on a Gateway's listeners, while it is.

        A Gateway that is crowded out of a policy's `ancestors` gets `<group>/<Kind>Ignored`.
        """
        node, policy = Locator.of(obj), kind_of(kind)
        prefix = f"{policy.group}/{policy.kind}"
        claim = None
        listeners = _edges.section_names(self._store, node) if node.kind == GATEWAY else None
        for place in (node, *map(node.part, sorted(listeners or ()))):
            if policies := self.affecting(place, kind):
                message = f"affected by {policy.kind} {_status.listed(policies)}"
                within = None if place.section is None else ("listeners", place.section)
                claim = ctx.condition(
                    obj,
                    f"{prefix}Affected",
                    True,
                    reason="Accepted",
                    message=message,
                    within=within,
                )
        key = self._store.layout.policy_kind(kind)
        if node.kind == GATEWAY and (ignored := _status.crowded_out(self._store, node, key)):
            message = (
                f"{policy.kind} {_status.listed(ignored)} does not take effect here: "
                f"its status.ancestors already has {MOST_ANCESTORS} entries"
            )
            claim = ctx.condition(
                obj, f"{prefix}Ignored", True, reason="TooManyAncestors", message=message
            )
        return claim


@memoised
def _section(store: Store, node: Locator) -> Any:
    obj = store.object(node)
    if obj is None or node.section is None:
        return None
    return _edges.parts_of(store.layout.members[node.kind], obj).get(node.section)


@memoised
def _oldest(store: Store, node: Locator, kind: str) -> Locator | None:
    return next(iter(_acceptance.ranked(store, node, kind)), None)
