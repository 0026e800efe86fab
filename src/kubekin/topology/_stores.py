"""Where a graph's objects come from: a plain list, or a controller's cache.

Every rule of the graph is written once, over `get`, `all` and `lookup`.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from kubekin import Reader, derived
from kubekin._errors import KubekinError
from kubekin._model.kinds import Kind, Model, Resource, kind_of
from kubekin._model.wire import from_wire, to_wire
from kubekin.topology._layout import Layout, Lookup
from kubekin.topology._locator import Locator, kind_key, kind_of_object, locate, short_name

P = ParamSpec("P")
T = TypeVar("T")


class Store(ABC):
    layout: Layout

    @abstractmethod
    def get(self, model: Model, namespace: str, name: str) -> Any:
        """The object, or None. A cluster-scoped one is in the namespace "" and in no other."""

    @abstractmethod
    def all(self, model: Model) -> list[Any]: ...

    @abstractmethod
    def lookup(self, lookup: Lookup, key: str) -> list[Any]: ...

    @abstractmethod
    def recall(self, function: Callable[..., T], arguments: tuple[Hashable, ...]) -> T:
        """`function(store, *arguments)`, computed once for as long as its reads stand."""

    def object(self, node: Locator) -> Any:
        member = self.layout.members.get(node.kind)
        return None if member is None else self.get(member.model, node.namespace, node.name)


def memoised(function: Callable[Concatenate[Store, P], T]) -> Callable[Concatenate[Store, P], T]:
    """Keep results small and comparable: in a controller, an equal one wakes nobody."""

    @functools.wraps(function)
    def call(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        assert not kwargs
        return store.recall(function, args)

    return call


class TrackedStore(Store):
    def __init__(self, ctx: Reader, layout: Layout) -> None:
        self.layout = layout
        self._ctx = ctx

    def get(self, model: Model, namespace: str, name: str) -> Any:
        return self._ctx._find(model, namespace, name)

    def all(self, model: Model) -> list[Any]:
        return self._ctx.list(model)

    def lookup(self, lookup: Lookup, key: str) -> list[Any]:
        return self._ctx.lookup(lookup.index, key)

    def recall(self, function: Callable[..., T], arguments: tuple[Hashable, ...]) -> T:
        result: T = _as_derived(function)(self._ctx, self.layout, *arguments)
        return result


@functools.cache
def _as_derived(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def compute(ctx: Reader, layout: Layout, *arguments: Hashable) -> Any:
        return function(TrackedStore(ctx, layout), *arguments)

    return derived(compute)


class ListStore(Store):
    def __init__(self, objects: Iterable[Any], layout: Layout) -> None:
        self.layout = layout
        self._objects: dict[str, dict[tuple[str, str], Any]] = {}
        self._indexes: dict[Lookup, dict[str, list[Any]]] = {}
        self._results: dict[Hashable, Any] = {}
        helpers = [layout.namespaces, *(grants.model for grants in layout.grants)]
        models = {_key_of(model): model for model in helpers if model is not None}
        models |= {key: member.model for key, member in layout.members.items()}
        for obj in objects:
            if not isinstance(obj, Resource | dict):
                raise KubekinError(f"of() takes a list of objects: a {type(obj).__name__} is none")
            key = kind_key(kind_of_object(obj))
            if key in models:
                self._add(locate(key, obj), obj, models[key])

    def get(self, model: Model, namespace: str, name: str) -> Any:
        return self._objects.get(_key_of(model), {}).get((namespace, name))

    def all(self, model: Model) -> list[Any]:
        return list(self._objects.get(_key_of(model), {}).values())

    def lookup(self, lookup: Lookup, key: str) -> list[Any]:
        if lookup not in self._indexes:
            index: dict[str, list[Any]] = {}
            for obj in self.all(lookup.model):
                for each in set(lookup.keys(obj)):
                    index.setdefault(each, []).append(obj)
            self._indexes[lookup] = index
        return self._indexes[lookup].get(key, [])

    def recall(self, function: Callable[..., T], arguments: tuple[Hashable, ...]) -> T:
        call = (function, arguments)
        if call not in self._results:
            self._results[call] = function(self, *arguments)
        result: T = self._results[call]
        return result

    def _add(self, node: Locator, obj: Any, model: Model) -> None:
        kind = kind_of(model).kind
        if not node.name:
            raise KubekinError(f"a {kind} has no name: set metadata.name")
        try:
            obj = _converted(obj, model)
        except (msgspec.ValidationError, UnicodeError) as error:
            # The built-in rules read any shape, and give a reason for each bad reference.
            member = self.layout.members.get(node.kind)
            if member is not None and member.typed:
                message = f"{kind} {short_name(node)} does not fit its model: {error}"
                raise KubekinError(message) from None
        known = self._objects.setdefault(node.kind, {})
        if known.setdefault((node.namespace, node.name), obj) != obj:
            raise KubekinError(
                f"{kind} {short_name(node)} is listed twice, with different content: drop one"
            )


def _converted(obj: Any, model: Model) -> Any:
    """The object as a watch of this model would give it."""
    if isinstance(model, Kind):
        document = obj if isinstance(obj, dict) else to_wire(obj)
        return {**document, "apiVersion": model.api_version, "kind": model.kind}
    return obj if type(obj) is model else from_wire(msgspec.json.encode(to_wire(obj)), model)


@functools.cache
def _key_of(model: Model) -> str:
    return kind_key(kind_of(model))
