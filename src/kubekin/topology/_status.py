"""What to report: on a policy for each ancestor, and on the objects that it affects."""

from collections.abc import Iterable, Iterator

from kubekin._model.meta import Condition
from kubekin._model.struct import Struct
from kubekin.models.gateway_v1 import ParentReference
from kubekin.topology._acceptance import Content, accepted_on, content_of, judge, options_of
from kubekin.topology._ancestors import Ancestor, seated, stand_ins, unseated
from kubekin.topology._edges import in_order
from kubekin.topology._effective import effective_on, participants, with_services
from kubekin.topology._layout import Role
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._paths import Path, extensions, paths_to, reachable, stepper
from kubekin.topology._stores import Store, memoised


class AncestorStatus(Struct):
    """An entry of a policy's `status.ancestors`."""

    ancestor_ref: ParentReference
    controller_name: str
    conditions: list[Condition]


@memoised
def ancestor_entries(store: Store, policy: Locator, in_effect: bool) -> tuple[AncestorStatus, ...]:
    name = options_of(store, policy.kind)._controller_name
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
    content = content_of(store, policy)
    assert isinstance(content, Content)
    direct = options_of(store, policy.kind)._direct
    kept = lost = False
    rivals: set[Locator] = set()
    for path in _paths_under(store, ancestor):
        effective = effective_on(store, policy.kind, path)
        rules = effective.rules if effective else {}
        policies = effective.policies if effective else ()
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


@memoised
def affecting(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    paths = paths_to(store, node, store.layout.keys(Role.TARGETABLE))
    return in_order(policy for path in paths for policy in participants(store, kind, path))


@memoised
def crowded_out(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    if options_of(store, kind)._controller_name is None:
        return ()
    below = reachable([node], stepper(store, store.layout.keys(Role.TARGETABLE), up=False))
    nodes = {each for reached in below for each in with_services([reached])}
    policies = {policy for each in nodes for policy in accepted_on(store, each, kind)}
    return in_order(policy for policy in policies if node in unseated(store, policy))


def listed(policies: Iterable[Locator]) -> str:
    return ", ".join(map(short_name, in_order(policies)))


def _condition(type: str, true: bool, reason: str, message: str) -> Condition:
    return Condition(type=type, status="True" if true else "False", reason=reason, message=message)
