"""The objects that a customize hook asks to be shown."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from kubekin._engine.declaring import Evaluation
from kubekin._engine.reports import Ref
from kubekin._errors import KubekinError
from kubekin._metacontroller import objects
from kubekin._metacontroller.answers import CustomizeAnswer, RelatedRule
from kubekin._metacontroller.memory import Memory
from kubekin._metacontroller.objects import Seen, kind_served
from kubekin._metacontroller.store import Store
from kubekin._metacontroller.webhook import Caller
from kubekin._model.kinds import Json, Kind
from kubekin._model.selectors import Selector, require_valid, selector_of

_NAMESPACE = Kind("v1", "Namespace")
_LIFETIME = 20 * 60.0
_MOST_ROUNDS = 5


class Query(NamedTuple):
    kind: Kind
    namespace: str | None  # None for all, and "" for a cluster-scoped kind
    namespaces: Selector | None
    labels: Selector
    names: frozenset[str]


class Customized(NamedTuple):
    queries: frozenset[Query]
    until: float


class Related(NamedTuple):
    kinds: tuple[Kind, ...] = ()
    found: dict[Ref, Seen] = {}

    def shown_to(self, version: str, parent: Seen) -> "Related":
        namespace = parent.meta.namespace
        if version != "v1" or not namespace:
            return self
        return Related(
            self.kinds, {r: o for r, o in self.found.items() if r.namespace == namespace}
        )

    def as_map(self, version: str, parent: Seen) -> Json:
        shown = self.shown_to(version, parent).found.values()
        return objects.as_map(self.kinds, shown, parent.meta.namespace, version)


async def find_related(
    run: Evaluation,
    hook: Caller,
    store: Store,
    memory: Memory,
    controller: Json,
    parent: Seen,
    *,
    chained: bool,
) -> Related:
    """A chain starts from nothing each time, so that no object keeps itself related."""
    related, queries = Related(), frozenset[Query]()
    earlier = memory.customized
    used: dict[object, Customized] = {}
    try:
        for _ in range(_MOST_ROUNDS):
            inputs = (parent.meta.generation, queries, _versions(related))
            known = earlier.get(inputs)
            if known is None or known.until < time.monotonic():
                request = {"controller": controller, "parent": parent.document}
                if chained:
                    request["related"] = related.as_map(hook.version, parent)
                answer = await hook.call(run, request, CustomizeAnswer, ["relatedResources"])
                rules = answer.related_resources or ()
                asked = [await _query(rule, store, parent, hook.version) for rule in rules]
                known = Customized(frozenset(asked), time.monotonic() + _LIFETIME)
            used[inputs] = known
            if known.queries == queries:
                return related
            queries = known.queries
            related = _read(run, queries)
            if not chained:
                return related
    finally:
        memory.customized = used
    raise KubekinError(
        f"the customize hook's rules still changed after {_MOST_ROUNDS} rounds: "
        "it must answer the same rules once it is shown all that it asked for"
    )


def _versions(related: Related) -> frozenset[tuple[str, str]]:
    return frozenset((each.meta.uid, each.version) for each in related.found.values())


async def _query(rule: RelatedRule, store: Store, parent: Seen, version: str) -> Query:
    try:
        resource = await store.resource(rule.api_version, rule.resource, refresh=False)
        confined = parent.meta.namespace if version == "v1" and resource.namespaced else ""
        by_namespace = rule.namespace_selector is not None
        if rule.names and (by_namespace or rule.label_selector is not None):
            raise KubekinError("names cannot be combined with a selector")
        if by_namespace and rule.namespace:
            raise KubekinError("namespace cannot be combined with namespaceSelector")
        if by_namespace and not resource.namespaced:
            raise KubekinError("a cluster-scoped kind takes no namespaceSelector")
        if confined and (by_namespace or (rule.namespace or confined) != confined):
            raise KubekinError("a v1 hook may not look outside its parent's namespace; use v2")
        namespaces = require_valid(selector_of(rule.namespace_selector))
        return Query(
            kind_served(resource),
            (rule.namespace or confined or None) if resource.namespaced else "",
            namespaces if namespaces.requirements else None,
            require_valid(selector_of(rule.label_selector)),
            frozenset(rule.names or ()),
        )
    except KubekinError as error:
        raise KubekinError(f"the related rule for {rule.resource!r:.100}: {error}") from None


def _read(run: Evaluation, queries: frozenset[Query]) -> Related:
    kinds = tuple(sorted({query.kind for query in queries}, key=str))
    for kind in (*kinds, *(_NAMESPACE for query in queries if query.namespaces)):
        run.view(kind)  # all watches start now, before the first is waited for
    found = {each.ref: each for query in queries for each in _matches(run, query)}
    # A set's order differs between processes, and a hook's answer may follow the request's.
    return Related(kinds, dict(sorted(found.items(), key=lambda pair: pair[0][1:])))


def _matches(run: Evaluation, query: Query) -> Iterator[Seen]:
    if query.names:
        for name in query.names:
            yield from objects.named(run, query.kind, query.namespace, name)
    elif query.namespaces is None:
        yield from objects.selected(run, query.kind, query.namespace, query.labels)
    else:
        for namespace in objects.selected(run, _NAMESPACE, None, query.namespaces):
            yield from objects.selected(run, query.kind, namespace.meta.name, query.labels)
