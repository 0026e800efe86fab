"""One run of a function: it answers reads from the cache, and records them."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from kubekin._cache.entry import SECRET, Key
from kubekin._cache.view import View
from kubekin._engine.declarations import Index
from kubekin._engine.dynamic import DynamicWatch
from kubekin._engine.indexes import IndexRead, IndexState
from kubekin._engine.reads import Dependent, ObjectRead, QueryRead
from kubekin._engine.reports import Ref, watch_of
from kubekin._errors import KubekinError
from kubekin._model.kinds import Model, kind_of
from kubekin._model.selectors import Selector

if TYPE_CHECKING:
    from kubekin._engine.controller import Controller


class Blocked(BaseException):
    """The run cannot go on until something that it read changes; its earlier output stays.

    Not an `Exception`, so that an author's `except Exception` cannot mistake it for a miss.
    """


class Missing(Blocked):
    """A required object is known to be absent, so what the run declared until then is sound."""


class Run:
    __slots__ = ("controller", "dependent", "doubt", "namespace", "reads", "secrets")

    def __init__(self, controller: "Controller", dependent: Dependent, namespace: str = "") -> None:
        self.controller = controller
        self.dependent: Dependent | None = dependent
        self.namespace = namespace
        self.reads: dict[Hashable, None] = {}
        self.doubt: str | None = None  # why its answers may have left something out
        self.secrets: list[Any] = []

    def track(self, read: Hashable) -> None:
        if read not in self.reads:
            self.controller.engine.reads.add(self.require_open(), read)
            self.reads[read] = None

    def blocked(self, what: str, signal: type[Blocked] = Blocked) -> Blocked:
        """The signal to raise. The doubt stands even if a bare `except` swallows it."""
        self.doubt = what
        return signal(what)

    def require_open(self) -> Dependent:
        if self.dependent is None:
            raise KubekinError("this ctx belongs to a run that has ended: do not keep it")
        return self.dependent

    def close(self) -> None:
        dependent, self.dependent = self.require_open(), None
        if self.doubt is not None:  # it may have stopped short of watches that it will want again
            self.reads.update((r, None) for r in dependent.reads if isinstance(r, DynamicWatch))
        reads, self.reads = self.reads, {}
        self.controller.engine.reads.replace(dependent, reads)

    def get(self, model: Model, name: str, namespace: str | None) -> Any:
        view = self.view(model)
        if not isinstance(name, str):
            raise KubekinError(f"the name of a {view.kind.kind} must be a string, not {name!r}")
        if view.resource is None:
            self.require_known(view, None)
            return None
        return self.read(view, (self.place(view, name, namespace), name))

    def read(self, view: View, key: Key) -> Any:
        self.require_known(view, key[0])
        self.track(ObjectRead(view, key))
        if key in view.misfits:
            raise self.blocked(f"{Ref(view.kind, *key)}, which does not fit its model")
        found = view.objects.get(key)
        if found is not None and view.kind == SECRET:
            self.secrets.append(found)
        return found

    def select(self, model: Model, namespace: str | None, selector: Selector) -> list[Any]:
        view = self.view(model)
        if not namespace or (view.resource is not None and not view.resource.namespaced):
            namespace = None
        else:
            self.require_watched(view, namespace)
        self.require_known(view, namespace)
        self.track(QueryRead(view, namespace, selector))
        return self._objects(view, view.select(namespace, selector))

    def lookup(self, index: Index[Any], key: str) -> list[Any]:
        if not isinstance(index, Index):
            raise KubekinError(f"{index!r} is not an index: decorate it with @kubekin.index(Kind)")
        if not isinstance(key, str):
            raise KubekinError(f"a key of {index!r} is a string, not {key!r}")
        subjects = self.controller.subject_index
        if subjects is not None and subjects.index is index:
            return self.members(subjects, key)
        view = self.view(index._model)
        return self.members(self.controller.engine.index(view, index), key)

    def members(self, state: IndexState, key: str) -> list[Any]:
        view = state.view
        self.require_known(view, None)
        self.track(IndexRead(state, key))
        keys = sorted(state.members.get(key, ()))
        if state.blind:
            self.track(IndexRead(state, None))
        for unplaced in (*state.blind, *state.doubtful.intersection(keys))[:1]:
            self.doubt = f"{Ref(view.kind, *unplaced)} could not be indexed"
        return self._objects(view, keys)

    def view(self, model: Model) -> View:
        controller = self.controller
        view = controller.views.get(model)
        if view is None and controller.spec.dynamic is not None:
            self.require_open()
            if model not in controller.dynamic:
                controller.dynamic[model] = DynamicWatch(controller, model, controller.spec.dynamic)
            self.track(controller.dynamic[model])
            view = controller.dynamic[model].view
        if view is None:
            kind = kind_of(model)
            name = getattr(model, "__name__", f"Kind({kind.api_version!r}, {kind.kind!r})")
            raise KubekinError(
                f"{self.controller.name!r} reads {name}, which it does not declare: "
                f"add it to reads=[...]"
            )
        return view

    def place(self, view: View, name: str, namespace: str | None) -> str:
        """The namespace that a name is in: the given one, else the subject's."""
        if view.resource is not None and not view.resource.namespaced:
            return ""
        namespace = namespace or self.namespace
        if not namespace:
            raise KubekinError(
                f"{view.kind.kind} {name!r} needs a namespace, and there is no subject's "
                "namespace to default to: give one"
            )
        self.require_watched(view, namespace)
        return namespace

    def require_watched(self, view: View, namespace: str) -> None:
        if not view.watches(namespace):
            kind = view.kind.kind
            raise KubekinError(
                f"{kind} is not watched in the namespace {namespace!r}: add it with "
                f"--namespace, or declare Watch({kind}, namespaces=[...])"
            )

    def require_known(self, view: View, namespace: str | None) -> None:
        gap = view.gap(namespace)
        if gap is not None or view.optional:
            self.track(view.kind)
        if gap is not None:
            raise self.blocked(watch_of(view.kind))

    def _objects(self, view: View, keys: Iterable[Key]) -> list[Any]:
        """A misfit is not absent: it reads as its last good version, and casts doubt."""
        objects = view.objects
        if view.misfits:
            for key in keys:
                if key in view.misfits:
                    self.doubt = f"{Ref(view.kind, *key)} does not fit its model"
        found = [objects[key] for key in keys if key in objects]
        if view.kind == SECRET:
            self.secrets.extend(found)
        return found
