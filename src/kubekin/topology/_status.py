"""What to report on a policy, for each of its ancestors."""

from collections.abc import Iterator

from kubekin._model.meta import Condition
from kubekin._model.struct import Struct
from kubekin.models.gateway_v1 import ParentReference
from kubekin.topology._acceptance import judge
from kubekin.topology._ancestors import Ancestor, seated, stand_ins
from kubekin.topology._content import valid_content
from kubekin.topology._effective import combined, with_services
from kubekin.topology._layout import Role
from kubekin.topology._locator import Locator, listed
from kubekin.topology._paths import Path, extensions, paths_to, stepper
from kubekin.topology._stores import Store, memoised


class AncestorStatus(Struct):
    """An entry of a policy's `status.ancestors`."""

    ancestor_ref: ParentReference
    """The Gateway that it is about, or else the policy's own reference."""
    controller_name: str
    """The controller that wrote it."""
    conditions: list[Condition]
    """`Accepted`, and if so `Programmed`."""


@memoised
def ancestor_entries(store: Store, policy: Locator, in_effect: bool) -> tuple[AncestorStatus, ...]:
    name = store.layout.options(policy.kind)._controller_name
    assert name is not None
    entries = []
    for ancestor in seated(store, policy):
        verdict = judge(store, policy, ancestor.targets, ancestor.failures)
        if verdict.reason == "Deleted":
            return ()
        conditions = [_condition("Accepted", bool(verdict), verdict.reason, verdict.message)]
        if verdict:
            conditions.append(_condition("Programmed", *_fate(store, policy, ancestor, in_effect)))
        entries.append(
            AncestorStatus(ancestor_ref=ancestor.ref, controller_name=name, conditions=conditions)
        )
    return tuple(entries)


def _fate(
    store: Store, policy: Locator, ancestor: Ancestor, in_effect: bool
) -> tuple[bool, str, str]:
    content = valid_content(store, policy)
    direct = store.layout.options(policy.kind)._direct
    kept = lost = False
    rivals: set[Locator] = set()
    for path in _paths_under(store, ancestor):
        rules, policies = combined(store, policy.kind, path)
        survivors = {name for name, rule in rules.items() if rule.policy == policy}
        whole = policy in policies if direct else survivors.issuperset(content.rules)
        kept = kept or whole or bool(survivors) or any(policy in r.blended for r in rules.values())
        if not whole:
            lost = True
            rivals.update({rule.policy for rule in rules.values()} or policies)
    by = listed(rivals - {policy}) or "another policy"
    if lost and not kept:
        return False, "Overridden", f"every rule is overridden, by {by}"
    if not in_effect:
        return False, "Reconciling", "the policy is not yet in effect"
    if lost:
        return True, "PartiallyProgrammed", f"some rules are overridden, by {by}"
    return True, "Programmed", "every rule is in effect"


def _paths_under(store: Store, ancestor: Ancestor) -> Iterator[Path]:
    """The whole paths on which both the ancestor and one of its targets lie."""
    kinds = store.layout.keys(Role.TARGETABLE)
    children = stepper(store, kinds, up=False)
    for target in ancestor.targets:
        for node in stand_ins(store, target):
            for above in paths_to(store, node, kinds):
                if ancestor.node in set(with_services(above)):
                    yield from extensions(above, children)


def _condition(type: str, true: bool, reason: str, message: str) -> Condition:
    return Condition(type=type, status="True" if true else "False", reason=reason, message=message)
