"""Tracked reads, as authors see them."""

import builtins
import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

from kubekin._engine.children.holding import Live
from kubekin._engine.declarations import Index
from kubekin._engine.declaring import identity_of
from kubekin._engine.derived import Call, Node
from kubekin._engine.marks import CONTROLLER_LABEL
from kubekin._engine.reads import ObjectRead
from kubekin._engine.reports import Problem, problem_from, watch_of
from kubekin._engine.run import Missing, Run
from kubekin._errors import KubekinError
from kubekin._model.kinds import Json, Kind, Model, R, Resource, kind_of
from kubekin._model.meta import LabelSelector
from kubekin._model.selectors import Labels, refuse_wildcard, require_valid, selector_of

P = ParamSpec("P")
T = TypeVar("T")


class Reader:
    """Reads from the cache. The function runs again when an answer would change.

    What it returns is shared with the cache: never change it.
    """

    __slots__ = ("_run",)

    def __init__(self, run: Run) -> None:
        self._run = run

    @overload
    def get(self, kind: type[R], name: str, *, namespace: str | None = None) -> R | None: ...
    @overload
    def get(self, kind: Kind, name: str, *, namespace: str | None = None) -> Json | None: ...
    def get(self, kind: Model, name: str, *, namespace: str | None = None) -> Any:
        """The object, or None. The namespace defaults to the subject's."""
        return self._call(self._run.get, kind, name, namespace)

    @overload
    def require(self, kind: type[R], name: str, *, namespace: str | None = None) -> R: ...
    @overload
    def require(self, kind: Kind, name: str, *, namespace: str | None = None) -> Json: ...
    def require(self, kind: Model, name: str, *, namespace: str | None = None) -> Any:
        """The object. On a miss the run ends, its earlier output stays, and it waits."""
        found = self.get(kind, name, namespace=namespace)
        if found is None:
            place = f"{namespace}/{name}" if namespace else name
            noun, controller = kind_of(kind).kind, self._run.controller
            view = controller.views.get(kind)
            if view is not None and view is controller.owned.get(view.kind):
                place += f" (only children are seen; for any other, add {noun} to reads=[...])"
            raise self._run.blocked(f"{noun} {place}", Missing)
        return found

    @overload
    def list(
        self, kind: type[R], *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[R]: ...
    @overload
    def list(
        self, kind: Kind, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Json]: ...
    def list(
        self, kind: Model, *, namespace: str | None = None, labels: Labels | None = None
    ) -> builtins.list[Any]:
        """Objects by namespace and name; in all watched namespaces unless one is given."""
        selector = selector_of(labels)
        if isinstance(labels, LabelSelector):
            require_valid(selector)  # a user's slip must not select everything, or nothing
        refuse_wildcard(namespace)
        return self._call(self._run.select, kind, namespace, selector)

    def lookup(self, index: Index[T], key: str) -> builtins.list[T]:
        """The objects that an index has under a key, by namespace and name."""
        return self._call(self._run.lookup, index, key)

    def manages(self, obj: Resource | Json) -> bool:
        """Whether an object that was read is a child of this controller, and not a stranger."""
        return self._call(self._manages, obj)

    def problems(
        self, kind: Model | None = None, *, namespace: str | None = None
    ) -> builtins.list[Problem]:
        """The operator's own troubles: denied or failing watches, missing kinds, denied status.

        Given a kind, only those that would make a read of it wait: in any watched namespace,
        unless one is given.
        """
        if kind is not None:
            return self._call(self._obstacles, kind, namespace)
        if namespace is not None:
            raise KubekinError("problems(namespace=...) needs a kind too")
        return self._call(self._problems)

    def settings(self, model: type[T]) -> T:
        """The operator's settings; `model` is the class that `Operator(settings=...)` was given."""
        return checked_settings(self._run.controller.engine.settings, model)

    def _call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Every touch of the engine goes through here, so that a thread can send it to the loop."""
        return function(*args, **kwargs)

    def _find(self, kind: Model, namespace: str, name: str) -> Any:
        """`get` for a reference, which may point anywhere: outside the watch there is nothing."""

        def find() -> Any:
            view = self._run.view(kind)
            if view.resource is not None and (
                view.resource.namespaced != bool(namespace) or not view.watches(namespace)
            ):
                return None
            return self._run.get(kind, name, namespace)

        return self._call(find)

    def _manages(self, obj: Resource | Json) -> bool:
        ref = identity_of(obj, "manages")[0]
        view = self._run.controller.owned.get(ref.kind)
        if view is None:
            return False
        key = (ref.namespace, ref.name)
        self._run.require_known(view, ref.namespace)
        self._run.track(ObjectRead(view, key))
        controller = self._run.controller
        entry = view.entries.get(key)
        if entry is not None and entry.meta.uid == ref.uid:
            return Live(controller, entry).fields is not None
        # Two watches show the same child, and this one may be a moment behind the other.
        target = controller.children.get((ref.kind, key))
        if target is not None and target.accepted.uid == ref.uid:
            return True
        labels = obj.metadata.labels if isinstance(obj, Resource) else obj["metadata"].get("labels")
        if (labels or {}).get(CONTROLLER_LABEL) == controller.label and view.watches(ref.namespace):
            raise self._run.blocked(watch_of(view.kind))  # only it sees the field managers
        return False

    def _problems(self) -> builtins.list[Problem]:
        health = self._run.controller.engine.health
        self._run.track(health)
        if pending := health.pending:
            raise self._run.blocked(watch_of(pending[0]))
        return health.problems

    def _obstacles(self, kind: Model, namespace: str | None) -> builtins.list[Problem]:
        view = self._run.view(kind)
        self._run.track(view.kind)
        errors = [gap.error for gap in view.gaps(namespace)]
        if None in errors:
            raise self._run.blocked(watch_of(view.kind))
        found = {problem_from(e, view.kind, f"watch {view.kind}") for e in errors if e is not None}
        return sorted(found, key=lambda problem: problem.message)

    def _derive(self, call: Call) -> Any:
        nodes = self._run.controller.nodes
        try:
            node = nodes.get(call)
        except TypeError:
            raise KubekinError(
                f"the arguments of the derived function {call.function.__name__} must be hashable: "
                "pass names, and read the objects inside it"
            ) from None
        self._run.require_open()
        if node is None:
            node = nodes[call] = Node(self._run.controller, call, Reader)
        return node.result_for(self._run)


def checked_settings(settings: object, model: type[T]) -> T:
    if not isinstance(settings, model):
        raise KubekinError(
            f"the operator has no such settings: add settings={model.__name__} to Operator(...)"
        )
    return settings


def derived(
    function: Callable[Concatenate[Reader, P], T],
) -> Callable[Concatenate[Reader, P], T]:
    """Share a computation between subjects: `function(ctx, *hashable_arguments)`.

    It runs once for each set of arguments, and again only when something that it read changes.
    An equal result wakes nobody. It has no subject, so its reads must name their namespace.
    """

    @functools.wraps(function)
    def call(ctx: Reader, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not isinstance(ctx, Reader):
            raise KubekinError(f"call the derived function as {function.__name__}(ctx, ...)")
        result: T = ctx._call(ctx._derive, Call(function, args, tuple(sorted(kwargs.items()))))
        return result

    return call
