"""The one policy that results from all those on a path."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from kubekin._errors import KubekinError
from kubekin._model.kinds import Json
from kubekin.topology._acceptance import accepted_on
from kubekin.topology._ancestors import unseated
from kubekin.topology._content import valid_content
from kubekin.topology._declarations import Strategy
from kubekin.topology._gateway_api import SERVICE
from kubekin.topology._locator import Locator
from kubekin.topology._stores import Store


@dataclass(frozen=True, kw_only=True, slots=True)
class EffectivePolicy:
    """What the policies of one path come to."""

    rules: dict[str, Any]
    """A copy of each rule that holds, by name."""
    sources: dict[str, Locator]
    """The policy that each rule came from; for a blend of several, the winner."""
    policies: list[Locator]
    """Those that took part, from the least specific to the most."""


class Rule(NamedTuple):
    value: Any
    policy: Locator
    blended: frozenset[Locator] = frozenset()  # others that a kind's own strategy mixed in


_Rules: TypeAlias = Mapping[str, Rule]


def with_services(path: Sequence[Locator]) -> Iterator[Locator]:
    """A port's Service counts as lying just before the port."""
    for node in path:
        if node.kind == SERVICE and node.section is not None and node.whole not in path:
            yield node.whole
        yield node


def participants(store: Store, kind: str, path: Sequence[Locator]) -> list[Locator]:
    nodes = list(with_services(path))
    found = [policy for node in nodes for policy in accepted_on(store, node, kind)]
    if store.layout.options(kind)._controller_name is None:
        return found
    wholes = {*nodes, *(node.whole for node in nodes)}
    return [policy for policy in found if wholes.isdisjoint(unseated(store, policy))]


def effective_on(store: Store, kind: str, path: Sequence[Locator]) -> EffectivePolicy | None:
    rules, policies = combined(store, kind, path)
    if not policies:
        return None
    rules = dict(sorted(rules.items()))
    return EffectivePolicy(
        rules=_values(rules),
        sources={n: rule.policy for n, rule in rules.items()},
        policies=policies,
    )


def combined(store: Store, kind: str, path: Sequence[Locator]) -> tuple[_Rules, list[Locator]]:
    """The rules that hold on a path, and the policies that took part."""
    options = store.layout.options(kind)
    policies = participants(store, kind, path)
    if options._direct:
        policies = policies[-1:]
    result: _Rules | None = None
    for policy in reversed(policies):
        content = valid_content(store, policy)
        own = {name: Rule(value, policy) for name, value in content.rules.items()}
        if result is None:
            result = own
            continue
        winner, loser = (own, result) if content.overrides else (result, own)
        if content.strategy in options._strategies:
            result = _blend(options._strategies[content.strategy], winner, loser, policy)
        elif content.strategy == "merge":
            result = {**loser, **winner}
        else:
            result = winner if content.overrides else winner or loser
    return result or {}, policies


def _blend(strategy: Strategy, winner: _Rules, loser: _Rules, established: Locator) -> _Rules:
    """Run an author's strategy on copies, and work out where each of its rules came from."""
    values = strategy(_values(winner), _values(loser))
    if not isinstance(values, Mapping):
        raise KubekinError(f"a strategy must return a dict of rules, not a {type(values).__name__}")
    rules = {}
    for name, value in values.items():
        sources = [side[name] for side in (winner, loser) if name in side]
        if whole := next((rule for rule in sources if rule.value == value), None):
            rules[name] = whole
        else:
            first = sources[0].policy if sources else established
            others = {policy for rule in sources for policy in (rule.policy, *rule.blended)}
            rules[name] = Rule(value, first, frozenset(others - {first}))
    return rules


def _values(rules: _Rules) -> Json:
    return {name: deepcopy(rule.value) for name, rule in rules.items()}
