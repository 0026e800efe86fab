"""Adds and removes our finalizers, leaving everyone else's as they are."""

import asyncio
import logging
from collections import Counter, OrderedDict
from collections.abc import Iterable
from typing import TypeAlias

from kubekin._cache.entry import Key, identify, metadata_of
from kubekin._cache.view import Change, View
from kubekin._client.client import Client
from kubekin._engine import marks
from kubekin._engine.declarations import ControllerSpec
from kubekin._engine.engine import Engine
from kubekin._engine.reports import Ref
from kubekin._engine.timers import backoff
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import ApiResource
from kubekin._model.meta import ObjectMeta

log = logging.getLogger("kubekin")

_Place: TypeAlias = tuple[View, Key]

_CONFLICTS = 8


async def set_finalizer(
    client: Client,
    resource: ApiResource,
    meta: ObjectMeta,
    resource_version: str,
    finalizer: str,
    *,
    present: bool,
    manager: str,
) -> bytes | None:
    """Returns the latest form of the object, or None if it is gone or nothing was needed.

    An apply could recreate the object, or fail to remove a co-owned finalizer; so this patches
    the whole list, guarded by the version that it was read at.
    """
    uid, latest = meta.uid, None
    for conflicts in range(_CONFLICTS + 1):
        finalizers = meta.finalizers or []
        too_late = present and meta.deletion_timestamp is not None
        if meta.uid != uid or (finalizer in finalizers) == present or too_late:
            break
        wanted = [*finalizers, finalizer] if present else [f for f in finalizers if f != finalizer]
        patch = {"metadata": {"finalizers": wanted, "resourceVersion": resource_version}}
        try:
            return await client.merge_patch(
                resource, meta.namespace, meta.name, patch, manager=manager
            )
        except ApiError as error:
            if error.status not in (404, 409) or conflicts == _CONFLICTS:
                raise
        latest = await client.get(resource, meta.namespace, meta.name)
        if latest is None:
            break
        meta, resource_version = metadata_of(latest), identify(latest).resource_version
    return latest


class ObsoleteFinalizers:
    """Releases this operator's finalizers that no cleanup stands behind any more."""

    def __init__(self, engine: Engine, client: Client, specs: Iterable[ControllerSpec]) -> None:
        """`specs` are all of the operator's: another replica may run those that this one lacks."""
        self._engine = engine
        self._client = client
        self._prefix = f"{marks.FINALIZER_DOMAIN}{engine.operator}."
        self._current = {
            marks.finalizer(engine.operator, spec.name) for spec in specs if spec.cleans_up
        }
        self._due: OrderedDict[_Place, None] = OrderedDict()
        self._failures: Counter[_Place] = Counter()
        self.problems: dict[_Place, str] = {}
        self.released: set[tuple[str, str]] = set()  # UID and finalizer; views can repeat one
        self._found = asyncio.Event()  # set until all that is due has been tried
        for state in engine.cache.kinds.values():
            for view in state.views.values():
                view.listeners.append(self._changed)

    @property
    def idle(self) -> bool:
        return not self._found.is_set()

    async def run(self) -> None:
        while True:
            await self._found.wait()
            failed: dict[_Place, None] = {}
            while self._due:
                place = self._due.popitem(last=False)[0]
                if place not in failed and not await self._attempt(place):
                    failed[place] = None
            self._found.clear()
            # Only now, or slow refusals would follow each other without a pause.
            for place in failed:
                self._engine.retry(self._queue, place, backoff(self._failures[place], 0.1, 60))

    async def _attempt(self, place: _Place) -> bool:
        view, key = place
        try:
            await self._release(view, key)
        except KubekinError as error:
            self.problems[place] = f"cannot release a finalizer of {Ref(view.kind, *key)}: {error}"
            log.warning("%s", self.problems[place])
            self._failures[place] += 1
            return False
        self.problems.pop(place, None)
        self._failures.pop(place, None)
        return True

    def _queue(self, place: _Place) -> None:
        self._due[place] = None
        self._found.set()

    def _obsolete(self, meta: ObjectMeta) -> list[str]:
        if not meta.finalizers or not self._engine.limits.selector.matches(meta.labels):
            return []
        return [f for f in meta.finalizers if f.startswith(self._prefix) and f not in self._current]

    def _changed(self, change: Change) -> None:
        if change.new is not None and self._obsolete(change.new.meta):
            place = (change.view, change.key)
            if self._engine.retries.deadline((self._queue, place)) is None:  # else it backs off
                self._queue(place)

    async def _release(self, view: View, key: Key) -> None:
        entry = view.entries.get(key)
        if entry is None or view.resource is None:
            return
        for finalizer in self._obsolete(entry.meta):
            latest = await set_finalizer(
                self._client,
                view.resource,
                entry.meta,
                entry.resource_version,
                finalizer,
                present=False,
                manager=marks.manager(self._engine.operator, "finalizers"),
            )
            if latest is not None:
                self._engine.cache.observe(view.kind, latest)  # other views hold this object too
            self.released.add((entry.meta.uid, finalizer))
            log.info("released %s from %s: it has no cleanup", finalizer, Ref(view.kind, *key))
