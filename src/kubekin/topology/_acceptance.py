"""What one policy says, how it ranks on a target, and whether it is accepted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from kubekin._errors import KubekinError
from kubekin._model.kinds import Json
from kubekin._model.wire import to_wire
from kubekin.topology._declarations import BUILT_IN_STRATEGIES, PolicyKind
from kubekin.topology._edges import Unresolved, edges_at, in_order, policies_on, unresolved_in
from kubekin.topology._fields import age_rank, field
from kubekin.topology._layout import Role
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._stores import Store, memoised

_NOT_RULES = frozenset({"targetRef", "targetRefs", "defaults", "overrides", "strategy"})


@dataclass(frozen=True, slots=True)
class Acceptance:
    """What a policy's `Accepted` condition should say. It is true if the policy is accepted."""

    reason: Literal["Accepted", "Deleted", "TargetNotFound", "Conflicted", "Invalid"]
    message: str

    def __bool__(self) -> bool:
        return self.reason == "Accepted"


class Content(NamedTuple):
    rules: Json
    overrides: bool = False
    strategy: str = "atomic"


def options_of(store: Store, kind: str) -> PolicyKind:
    member = store.layout.members.get(kind)
    if member is None or member.policy is None:
        raise KubekinError(f"{kind} is no policy here: add it to policies=[...]")
    return member.policy


@memoised
def content_of(store: Store, policy: Locator) -> Content | str:
    """A policy's rules and how they combine, or why it is invalid."""
    options, obj = options_of(store, policy.kind), store.object(policy)
    if options._validate is not None and obj is not None and (why := options._validate(obj)):
        return why
    spec = _plain(field(obj, "spec"))
    modes = [mode for mode in ("defaults", "overrides") if field(spec, mode) is not None]
    if len(modes) == 2:
        return "spec has both defaults and overrides: keep one"
    where = ".".join(["spec", *modes])
    block = field(spec, *modes)
    strategy = (field(block, "strategy") if modes else None) or "atomic"
    if strategy not in (known := [*BUILT_IN_STRATEGIES, *options._strategies]):
        return f"{where}.strategy is {strategy!r}: use one of {', '.join(dict.fromkeys(known))}"
    if options._rules is not None and isinstance(block, Mapping):
        block, where = block.get(options._rules), f"{where}.{options._rules}"
    if not isinstance(block, Mapping | None):
        return f"{where} must be a map of named rules"
    reserved = () if options._rules else ("strategy",) if modes else _NOT_RULES
    rules = {k: v for k, v in (block or {}).items() if k not in reserved and v is not None}
    return Content(rules, modes == ["overrides"], strategy)


@memoised
def fault_of(store: Store, policy: Locator) -> str | None:
    """Apart from the content, so that editing a rule wakes nobody who asked only this."""
    content = content_of(store, policy)
    return content if isinstance(content, str) else None


@memoised
def _seniority(store: Store, policy: Locator) -> tuple[datetime, str] | None:
    """None once it is being deleted."""
    obj = store.object(policy)
    return None if obj is None or field(obj, "metadata", "deletionTimestamp") else age_rank(obj)


def ranked(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    """The policies of a kind on a node that are not being deleted, oldest first."""
    ranks = {each: _seniority(store, each) for each in policies_on(store, node, frozenset([kind]))}
    return tuple(each for _, each in sorted((r, each) for each, r in ranks.items() if r))


@memoised
def accepted_on(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    contenders = ranked(store, node, kind)
    # An invalid direct policy keeps its place, or a typing mistake would hand its target over.
    if options_of(store, kind)._direct:
        contenders = contenders[:1]
    return tuple(each for each in contenders if fault_of(store, each) is None)


@memoised
def targets_of(store: Store, policy: Locator) -> tuple[Locator, ...]:
    edges = edges_at(store, policy, False, store.layout.keys(Role.TARGETABLE))
    return in_order(edge.child for edge in edges if edge.attachment)


@memoised
def acceptance_of(store: Store, policy: Locator) -> Acceptance:
    failures = [f for f in unresolved_in(store, policy) if f.field.startswith("spec.targetRef")]
    return judge(store, policy, targets_of(store, policy), failures)


def judge(
    store: Store, policy: Locator, targets: Sequence[Locator], failures: Sequence[Unresolved]
) -> Acceptance:
    """A policy's acceptance as far as some of its targets go. One good target is enough."""
    direct = options_of(store, policy.kind)._direct
    if _seniority(store, policy) is None:
        return Acceptance("Deleted", "the policy is deleted")
    if not targets:
        why = "; ".join(failure.message for failure in failures)
        return Acceptance("TargetNotFound", why or "the policy names no target")
    if direct:
        winners = {each for node in targets for each in ranked(store, node, policy.kind)[:1]}
        if policy not in winners:
            names = ", ".join(map(short_name, in_order(winners)))
            return Acceptance("Conflicted", f"an older policy has the same target: {names}")
    if (fault := fault_of(store, policy)) is not None:
        return Acceptance("Invalid", fault)
    return Acceptance("Accepted", "the policy is accepted")


def _plain(spec: Any) -> Any:
    # A dict keeps its nulls, which mean "remove" to a patching strategy.
    return spec if isinstance(spec, Mapping) else to_wire(spec)
