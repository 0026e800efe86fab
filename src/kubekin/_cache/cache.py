"""Every view, and the one source for each kind and filter that feeds them."""

from collections.abc import Callable, Iterable

from kubekin._cache.entry import Identity, Keep, Key, identify
from kubekin._cache.source import Source
from kubekin._cache.view import Filter, View
from kubekin._errors import KubekinError
from kubekin._model.kinds import ApiResource, Kind, Model, kind_of
from kubekin._model.schema import Schema


class KindState:
    """What is known of one kind. Sources exist only once discovery has given its scope."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.resource: ApiResource | None = None
        self.schema = Schema.OPEN
        self.problem: KubekinError | None = None
        self.views: dict[tuple[Model, frozenset[Filter], bool], View] = {}
        self.sources: list[Source] = []

    @property
    def needs_schema(self) -> bool:
        """Status is merged by its schema, so the schema must be there before the first claim."""
        return any(f.keep is Keep.STATUS for view in self.views.values() for f in view.filters)


class Cache:
    def __init__(self, state_changed: Callable[[KindState], None]) -> None:
        self.kinds: dict[Kind, KindState] = {}
        self.reshaped: Callable[[], None] = lambda: None  # a kind or source has come or gone
        self._state_changed = state_changed

    def view(self, model: Model, filters: Iterable[Filter], *, optional: bool = False) -> View:
        """The view, made if need be. It lasts until `drop`."""
        kind = kind_of(model)
        state = self.kinds.get(kind) or self.kinds.setdefault(kind, KindState(kind))
        identity = (model, frozenset(filters), optional)
        view = state.views.get(identity)
        if view is None:
            view = state.views[identity] = View(*identity)
            view.unresolved = state.problem
            if state.resource is not None:
                self._connect(state, state.resource, [view])
            self.reshaped()
        return view

    def drop(self, view: View) -> None:
        state = self.kinds[view.kind]
        del state.views[view.model, view.filters, view.optional]
        for source in view.sources:
            source.listeners.remove(view.refresh)
        state.sources = [source for source in state.sources if source.listeners]
        if not state.views:
            del self.kinds[view.kind]
            state.problem = None
        self.reshaped()
        self._state_changed(state)

    def resolved(self, kind: Kind, resource: ApiResource, schema: Schema | None) -> None:
        state = self.kinds[kind]
        if state.resource is None:
            self._connect(state, resource, list(state.views.values()))
            self.reshaped()
        elif state.resource.namespaced != resource.namespaced:
            error = KubekinError(f"{kind} changed its scope: restart the operator")
            for source in state.sources:
                source.failed(error)
            raise error
        state.resource, state.problem = resource, None
        state.schema = schema or state.schema
        for view in state.views.values():
            view.resource, view.unresolved = resource, None
        for source in state.sources:
            source.resource = resource
        self._state_changed(state)

    def unresolved(self, kind: Kind, error: KubekinError) -> None:
        state = self.kinds[kind]
        if state.resource is None and str(state.problem) != str(error):
            state.problem = error
            for view in state.views.values():
                view.unresolved = error
            self._state_changed(state)

    def observe(self, kind: Kind, raw: bytes) -> Identity:
        """Put the server's answer into every source that it belongs in."""
        head = identify(raw)
        for source in self._sources(kind):
            source.observe(raw, head)
        return head

    def vanish(self, kind: Kind, key: Key, uid: str) -> None:
        for source in self._sources(kind):
            source.vanish(key, uid)

    def newest(self, kind: Kind, key: Key) -> int:
        """The latest version that any of the kind's watches has shown; 0 if none has."""
        entries = (source.entries.get(key) for source in self._sources(kind))
        return max((entry.version for entry in entries if entry is not None), default=0)

    def _sources(self, kind: Kind) -> list[Source]:
        state = self.kinds.get(kind)  # it may have been dropped while a request was in flight
        return [] if state is None else state.sources

    def _connect(self, state: KindState, resource: ApiResource, views: list[View]) -> None:
        for view in views:
            view.resource = resource
            for wanted in view.filters:
                for namespace in (resource.namespaced and wanted.namespaces) or ("",):
                    source = self._source(state, resource, view.model, wanted, namespace)
                    if source not in view.sources:
                        view.sources[source] = source.models.index(view.model)
                        source.listeners.append(view.refresh)
            for key in {key for source in view.sources for key in source.entries}:
                view.refresh(key)

    def _source(
        self, state: KindState, resource: ApiResource, model: Model, wanted: Filter, namespace: str
    ) -> Source:
        place = (namespace, wanted.labels, wanted.fields)
        lacks_schema = wanted.keep is Keep.STATUS and state.schema is Schema.OPEN
        for source in state.sources:
            # One that has begun has decoded its objects, and cannot take on more.
            serves = model in source.models and source.keep >= wanted.keep and not lacks_schema
            if (source.namespace, source.labels, source.fields) == place and (
                serves or not source.begun
            ):
                break
        else:
            source = Source(resource, *place, lambda _: self._state_changed(state))
            state.sources.append(source)
        source.keep = max(source.keep, wanted.keep)
        if model not in source.models:
            source.models.append(model)
        return source
