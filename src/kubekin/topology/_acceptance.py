"""How policies rank on a target, and whether each is accepted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from kubekin.topology._content import fault_of
from kubekin.topology._edges import edges_at, policies_on, unresolved_in
from kubekin.topology._fields import age_rank, field
from kubekin.topology._layout import Role
from kubekin.topology._linker import Unresolved
from kubekin.topology._locator import Locator, in_order, listed
from kubekin.topology._nodes import has, section_names
from kubekin.topology._stores import Store, memoised


@dataclass(frozen=True, kw_only=True, slots=True)
class Acceptance:
    """What a policy's `Accepted` condition should say. It is true if the policy is accepted."""

    reason: Literal["Deleted", "TargetNotFound", "Conflicted", "Invalid", "Accepted"]
    """The first of these that applies."""
    message: str
    """The same for people. Its wording may change."""

    def __bool__(self) -> bool:
        return self.reason == "Accepted"


@memoised
def _seniority(store: Store, policy: Locator) -> tuple[datetime, str] | None:
    """None once it is being deleted."""
    obj = store.object(policy)
    return None if obj is None or field(obj, "metadata", "deletionTimestamp") else age_rank(obj)


def _ranked(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    """The policies of a kind on a node that are not being deleted, oldest first."""
    ranks = {each: _seniority(store, each) for each in policies_on(store, node, frozenset([kind]))}
    return tuple(each for _, each in sorted((r, each) for each, r in ranks.items() if r))


@memoised
def accepted_on(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    contenders = _ranked(store, node, kind)
    # An invalid direct policy keeps its place, or a typing mistake would hand its target over.
    if store.layout.options(kind)._direct:
        contenders = contenders[:1]
    return tuple(each for each in contenders if fault_of(store, each) is None)


@memoised
def _targets_of(store: Store, policy: Locator) -> tuple[Locator, ...]:
    edges = edges_at(store, policy, False, store.layout.keys(Role.TARGETABLE))
    return in_order(edge.child for edge in edges if edge.attachment)


@memoised
def governor_of(store: Store, node: Locator, kind: str) -> Locator | None:
    if ranked := _ranked(store, node, kind):
        return ranked[0]
    in_an_object = node.section is not None and has(store, node)
    return governor_of(store, node.whole, kind) if in_an_object else None


@memoised
def governed_by(store: Store, policy: Locator) -> tuple[Locator, ...]:
    nodes = set(_targets_of(store, policy))
    for whole in [node for node in nodes if node.section is None]:
        nodes.update(map(whole.part, section_names(store, whole) or ()))
    return in_order(node for node in nodes if governor_of(store, node, policy.kind) == policy)


@memoised
def acceptance_of(store: Store, policy: Locator) -> Acceptance:
    failures = [f for f in unresolved_in(store, policy) if f.field.startswith("spec.targetRef")]
    return judge(store, policy, _targets_of(store, policy), failures)


def judge(
    store: Store, policy: Locator, targets: Sequence[Locator], failures: Sequence[Unresolved]
) -> Acceptance:
    """A policy's acceptance as far as some of its targets go. One good target is enough."""
    direct = store.layout.options(policy.kind)._direct
    if _seniority(store, policy) is None:
        return Acceptance(reason="Deleted", message="the policy is deleted")
    if not targets:
        why = "; ".join(failure.message for failure in failures)
        return Acceptance(reason="TargetNotFound", message=why or "the policy names no target")
    if direct:
        winners = {each for node in targets for each in _ranked(store, node, policy.kind)[:1]}
        if policy not in winners:
            return Acceptance(
                reason="Conflicted",
                message=f"an older policy has the same target: {listed(winners)}",
            )
    if (fault := fault_of(store, policy)) is not None:
        return Acceptance(reason="Invalid", message=fault)
    return Acceptance(reason="Accepted", message="the policy is accepted")
