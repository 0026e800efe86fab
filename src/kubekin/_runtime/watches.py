"""Discovers each declared kind and keeps its sources fed, whenever the kind comes and goes."""

import asyncio
import logging
import random

from kubekin._cache.cache import Cache, KindState
from kubekin._cache.source import Source
from kubekin._client.client import Client
from kubekin._client.watch import follow
from kubekin._engine import marks
from kubekin._engine.reports import Stats
from kubekin._engine.timers import backoff
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import Kind
from kubekin._model.model_check import unknown_fields
from kubekin._model.schema import Schema

log = logging.getLogger("kubekin")

_LONGEST_DISCOVERY_DELAY = 5.0
_LONGEST_SCHEMA_DELAY = 60.0
_SCHEMA_ATTEMPTS = 6  # a new CRD's schema is published a moment after the kind is served


class Watches:
    """One task for each kind and source of the cache, however these come and go."""

    def __init__(self, cache: Cache, client: Client, timeout: float, stats: Stats) -> None:
        self._cache = cache
        self._client = client
        self._stats = stats
        self._timeout = timeout
        self._kinds: dict[KindState, _KindWatcher] = {}
        self._reshaped = asyncio.Event()
        cache.reshaped = self._reshaped.set

    def rediscover(self, kind: Kind) -> None:
        """The CRD lacks something that is needed: keep looking until it changes."""
        if (state := self._cache.kinds.get(kind)) in self._kinds:
            self._kinds[state].outdated.set()

    async def run(self) -> None:
        tasks: dict[KindState | Source, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                self._reshaped.clear()
                states = self._cache.kinds.values()
                wanted = {*states, *(source for state in states for source in state.sources)}
                for gone in tasks.keys() - wanted:
                    tasks.pop(gone).cancel()
                self._kinds = {
                    state: self._kinds.get(state)
                    or _KindWatcher(self._cache, state, self._client, self._timeout, self._stats)
                    for state in states
                }
                for state, watcher in self._kinds.items():
                    if state not in tasks:
                        tasks[state] = group.create_task(watcher.run())
                    for source in state.sources:
                        if source not in tasks:
                            tasks[source] = group.create_task(watcher.follow(source))
                await self._reshaped.wait()


class _KindWatcher:
    def __init__(
        self, cache: Cache, state: KindState, client: Client, timeout: float, stats: Stats
    ) -> None:
        self._stats = stats
        self._cache = cache
        self._state = state
        self._client = client
        self._timeout = timeout
        self.outdated = asyncio.Event()
        self._described = ""  # a hash of the OpenAPI document that the schema is from

    async def run(self) -> None:
        await self._resolve(refresh=False)
        await self._check_models()
        await self._follow_definition()

    async def follow(self, source: Source) -> None:
        if self._state.needs_schema and not self._described:
            await self._resolve(refresh=False)
        while True:
            await follow(
                self._client,
                source.resource,
                source,
                namespace=source.namespace,
                labels=str(source.labels),
                fields=source.fields,
                timeout=self._timeout,
                restarted=lambda: self._stats.count("watch_restarts", source.kind.kind),
            )
            await asyncio.sleep(0.5)  # discovery can go on listing a kind that has just gone
            await self._resolve(refresh=True)

    @property
    def _is_current(self) -> bool:
        """False in the moment between the kind being dropped and this task being cancelled."""
        return self._cache.kinds.get(self._state.kind) is self._state

    async def _resolve(self, *, refresh: bool) -> None:
        failures = 0
        while True:
            try:
                await self._describe(refresh=refresh)
                return
            except KubekinError as error:
                if self._is_current:
                    self._cache.unresolved(self._state.kind, error)
            failures += 1
            await asyncio.sleep(
                backoff(failures, 0.25, _LONGEST_DISCOVERY_DELAY) * random.uniform(0.7, 1)
            )

    async def _describe(self, *, refresh: bool) -> bool:
        """Ask how the kind is served, and say whether that has changed."""
        state = self._state
        resource = await self._client.resolve(state.kind, refresh=refresh)
        schema = await self._new_schema() if state.needs_schema else None
        changed = resource != state.resource or schema is not None
        if changed and self._is_current:
            self._cache.resolved(state.kind, resource, schema)
        if state.needs_schema and state.schema is Schema.OPEN:
            self.outdated.set()
        return changed

    async def _new_schema(self) -> Schema | None:
        kind = self._state.kind
        for attempt in range(1, _SCHEMA_ATTEMPTS + 1):
            try:
                document = await self._client.openapi(kind.api_version)
            except ApiError:
                document = None  # status can be written without it, and reads do not need it
            described = marks.short_hash(document or b"", 32)
            if described == self._described:
                break
            if document is not None and (schema := Schema.of_kind(document, kind)) is not None:
                self._described = described
                return schema
            if self._state.resource is not None:
                break
            await asyncio.sleep(backoff(attempt, 0.1, 1.0))
        return None

    async def _check_models(self) -> None:
        """A misspelt field would read as absent for ever."""
        state = self._state
        models = {
            view.model
            for view in state.views.values()
            if not isinstance(view.model, Kind)
            and not view.model.__module__.startswith("kubekin.models.")
        }
        try:
            schema: Schema | None = state.schema
            if models and schema is Schema.OPEN:
                document = await self._client.openapi(state.kind.api_version)
                schema = Schema.of_kind(document, state.kind) if document else None
            for model in models:
                for sentence in unknown_fields(model, schema or Schema.OPEN):
                    log.warning("%s", sentence)
        except KubekinError as error:
            log.debug("the model of %s was not checked: %s", state.kind, error)

    async def _follow_definition(self) -> None:
        looks = 0
        while True:
            await self.outdated.wait()
            looks += 1
            await asyncio.sleep(backoff(looks, 0.5, _LONGEST_SCHEMA_DELAY))
            self.outdated.clear()
            try:
                changed = await self._describe(refresh=True)
            except KubekinError as error:
                changed = False
                log.debug("cannot look at %s again: %s", self._state.kind, error)
            if changed:
                looks = 0
            else:
                self.outdated.set()
