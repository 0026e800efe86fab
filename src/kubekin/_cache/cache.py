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
        self._state_changed = state_changed

    def view(self, model: Model, filters: Iterable[Filter], *, optional: bool = False) -> View:
        """Views are declared before their kind is resolved, so that sources can be shared."""
        kind = kind_of(model)
        state = self.kinds.get(kind) or self.kinds.setdefault(kind, KindState(kind))
        identity = (model, frozenset(filters), optional)
        if identity not in state.views:
            assert state.resource is None
            state.views[identity] = View(*identity)
        return state.views[identity]

    def resolved(self, kind: Kind, resource: ApiResource, schema: Schema | None) -> None:
        state = self.kinds[kind]
        if state.resource is None:
            self._connect(state, resource)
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
        for source in self.kinds[kind].sources:
            source.observe(raw, head)
        return head

    def vanish(self, kind: Kind, key: Key, uid: str) -> None:
        for source in self.kinds[kind].sources:
            source.vanish(key, uid)

    def _connect(self, state: KindState, resource: ApiResource) -> None:
        sources: dict[tuple[object, ...], Source] = {}
        for view in state.views.values():
            for namespaces, labels, fields, keep in view.filters:
                for namespace in (resource.namespaced and namespaces) or ("",):
                    source = sources.get((namespace, labels, fields))
                    if source is None:
                        source = sources[namespace, labels, fields] = Source(
                            resource,
                            namespace,
                            labels,
                            fields,
                            lambda _: self._state_changed(state),
                        )
                    source.keep = max(source.keep, keep)
                    if view.model not in source.models:
                        source.models.append(view.model)
                    if source not in view.sources:
                        view.sources[source] = source.models.index(view.model)
                        source.listeners.append(view.refresh)
        state.sources = list(sources.values())
