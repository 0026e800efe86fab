"""Requests of the API server, whose answers all go into the cache.

Guarantees
- The next sync reads what this one wrote.
- An update or delete names the version that it was decided on.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from kubekin._cache.cache import Cache
from kubekin._cache.entry import metadata_of
from kubekin._client.client import Client
from kubekin._effects.finalizers import set_finalizer
from kubekin._engine.run import Blocked
from kubekin._errors import ApiError, KindNotServedError
from kubekin._metacontroller.merge import with_metadata
from kubekin._metacontroller.objects import Seen, kind_served
from kubekin._metacontroller.settings import Settings
from kubekin._model.kinds import ApiResource, Json
from kubekin._model.meta import ObjectMeta

MANAGER = "metacontroller"

_CREATE_ONLY = "1"  # no object has this version, so an apply that names it can only create
_DELETE_ATTEMPTS = 5


class Outrun(Blocked):
    """Someone else changed the object first. The cache now knows, so another sync will do."""

    def __init__(self, stale: Seen, latest: Seen | None) -> None:
        super().__init__(f"another look at {stale.ref}, which has just changed")
        self.latest = latest


class Store:
    def __init__(self, client: Client, cache: Cache, settings: Settings) -> None:
        self.client = client
        self._cache = cache
        self._settings = settings
        self._spent_until = 0.0

    async def resource(self, api_version: str, plural: str, *, refresh: bool) -> ApiResource:
        for again in (True,) if refresh else (False, True):
            for each in await self.client.resources(api_version, refresh=again):
                if each.plural == plural:
                    return each
        raise KindNotServedError(
            f"the server does not serve {plural!r:.100} in {api_version!r:.100}: "
            "install its CRD, or check the plural name and the version"
        )

    async def get(self, seen: Seen) -> Seen | None:
        """The same object as it is now, or None if it is gone."""
        await self._turn()
        answer = await self.client.get(seen.resource, seen.meta.namespace, seen.meta.name)
        return self._learn(seen, answer)

    async def create(self, resource: ApiResource, document: Json, *, apply: bool) -> Seen | None:
        """None if the name is taken."""
        metadata = document["metadata"]
        place = resource, metadata.get("namespace", "")
        await self._turn()
        try:
            if apply:
                document = with_metadata(document, resourceVersion=_CREATE_ONLY)
                manager = self._settings.field_manager
                answer = await self.client.apply(
                    *place, metadata["name"], document, manager=manager
                )
            else:
                answer = await self.client.create(*place, document, manager=MANAGER)
        except ApiError as error:
            if error.status == 409 and (apply or error.reason == "AlreadyExists"):
                return None
            raise
        self._cache.observe(kind_served(resource), answer)
        return Seen.of(resource, answer)

    async def could_create(self, seen: Seen, document: Json) -> bool:
        """Whether this would be valid as a new object, were the name free."""
        await self._turn()
        try:
            place = seen.resource, seen.meta.namespace
            await self.client.create(*place, document, manager=MANAGER, dry_run=True)
        except ApiError as error:
            return error.reason == "AlreadyExists"  # the name is checked last
        return True

    async def replace(self, seen: Seen, document: Json, *, subresource: str = "") -> Seen:
        body = with_metadata(document, resourceVersion=seen.version)
        return await self._update(
            seen,
            lambda: self.client.replace(
                *_place(seen), body, manager=MANAGER, subresource=subresource
            ),
        )

    async def patch_metadata(self, seen: Seen, fields: Json) -> Seen:
        body = {"metadata": fields | {"resourceVersion": seen.version}}
        return await self._update(
            seen, lambda: self.client.merge_patch(*_place(seen), body, manager=MANAGER)
        )

    async def apply(self, seen: Seen, document: Json, *, dry_run: bool = False) -> Seen:
        body = with_metadata(document, uid=seen.meta.uid, resourceVersion=seen.version)
        manager = self._settings.field_manager
        return await self._update(
            seen,
            lambda: self.client.apply(*_place(seen), body, manager=manager, dry_run=dry_run),
            stored=not dry_run,
        )

    async def set_finalizer(self, seen: Seen, finalizer: str, *, present: bool) -> Seen | None:
        if (finalizer in (seen.meta.finalizers or ())) == present or (present and seen.terminating):
            return seen
        await self._turn()
        place = self.client, seen.resource, seen.meta, seen.version
        answer = await set_finalizer(*place, finalizer, present=present, manager=MANAGER)
        return self._learn(seen, answer)

    async def delete(self, seen: Seen, is_ours: Callable[[ObjectMeta], bool]) -> bool:
        """False if it has meanwhile gone, or been released or orphaned."""
        for _ in range(_DELETE_ATTEMPTS):
            await self._turn()
            try:
                uid = seen.meta.uid
                answer = await self.client.delete(
                    *_place(seen), uid=uid, resource_version=seen.version
                )
            except ApiError as error:
                latest = (outrun := await self._lost_race(seen, error)).latest
                if latest is None or latest.terminating or not is_ours(latest.meta):
                    return False
                seen = latest
            else:
                self._learn(seen, answer if metadata_of(answer).deletion_timestamp else None)
                return True
        raise outrun

    async def _update(
        self, seen: Seen, send: Callable[[], Awaitable[bytes]], *, stored: bool = True
    ) -> Seen:
        await self._turn()
        try:
            answer = await send()
        except ApiError as error:
            raise await self._lost_race(seen, error) from None
        if stored:
            self._cache.observe(seen.ref.kind, answer)
        return Seen.of(seen.resource, answer)

    async def _lost_race(self, seen: Seen, error: ApiError) -> Outrun:
        """Raises the error itself unless the object did change, so that it gets a backoff."""
        if error.status in (404, 409):
            latest = await self.get(seen)
            if latest is None or latest.version != seen.version:
                return Outrun(seen, latest)
        raise error

    def _learn(self, seen: Seen, answer: bytes | None) -> Seen | None:
        kind, namespace, name, _ = seen.ref
        if answer is None:
            self._cache.vanish(kind, (namespace, name), seen.meta.uid)
            return None
        same = self._cache.observe(kind, answer).uid == seen.meta.uid
        return Seen.of(seen.resource, answer) if same else None

    async def _turn(self) -> None:
        if (qps := self._settings.qps) > 0:
            now = time.monotonic()
            self._spent_until = max(self._spent_until, now) + 1 / qps
            if (wait := self._spent_until - now - self._settings.burst / qps) > 0:
                await asyncio.sleep(wait)


def _place(seen: Seen) -> tuple[ApiResource, str, str]:
    return seen.resource, seen.meta.namespace, seen.meta.name
