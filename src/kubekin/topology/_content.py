"""What one policy says: its rules, and how they combine with others."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from kubekin._errors import KubekinError
from kubekin._model.kinds import Json
from kubekin._model.wire import to_wire
from kubekin.topology._fields import field
from kubekin.topology._locator import Locator
from kubekin.topology._stores import Store, memoised

_STRATEGIES = ("atomic", "merge")
_NOT_RULES = frozenset({"targetRef", "targetRefs", "defaults", "overrides", "strategy"})


class Content(NamedTuple):
    rules: Json
    overrides: bool = False
    strategy: str = "atomic"


@memoised
def content_of(store: Store, policy: Locator) -> Content | str:
    """A policy's rules and how they combine, or why it is invalid."""
    options, obj = store.layout.options(policy.kind), store.object(policy)
    if options._validate is not None and obj is not None and (why := options._validate(obj)):
        if not isinstance(why, str):
            raise KubekinError(
                f"validate must return why a policy is invalid or None, not a {type(why).__name__}"
            )
        return why
    spec = _plain(field(obj, "spec"))
    modes = [mode for mode in ("defaults", "overrides") if field(spec, mode) is not None]
    if len(modes) == 2:
        return "spec has both defaults and overrides: keep one"
    where = ".".join(["spec", *modes])
    block = field(spec, *modes)
    strategy = (field(block, "strategy") if modes else None) or "atomic"
    if strategy not in (known := [*_STRATEGIES, *options._strategies]):
        return f"{where}.strategy is {strategy!r}: use one of {', '.join(dict.fromkeys(known))}"
    if options._rules is not None and isinstance(block, Mapping):
        block, where = block.get(options._rules), f"{where}.{options._rules}"
    if not isinstance(block, Mapping | None):
        return f"{where} must be a map of named rules"
    reserved = () if options._rules else ("strategy",) if modes else _NOT_RULES
    rules = {k: v for k, v in (block or {}).items() if k not in reserved and v is not None}
    return Content(rules, modes == ["overrides"], strategy)


def valid_content(store: Store, policy: Locator) -> Content:
    content = content_of(store, policy)
    assert isinstance(content, Content), "only accepted policies are asked"
    return content


@memoised
def fault_of(store: Store, policy: Locator) -> str | None:
    """Apart from the content, so that editing a rule wakes nobody who asked only this."""
    content = content_of(store, policy)
    return content if isinstance(content, str) else None


def _plain(spec: Any) -> Any:
    # A dict keeps its nulls, which mean "remove" to a patching strategy.
    return spec if isinstance(spec, Mapping) else to_wire(spec)
