"""The two apply strategies: how a child is made, compared with what is desired, and updated."""

from typing import Protocol

from kubekin._errors import ApiError
from kubekin._metacontroller import merge
from kubekin._metacontroller.golang import marshal
from kubekin._metacontroller.memory import Memory, Signature
from kubekin._metacontroller.objects import Seen, fingerprint
from kubekin._metacontroller.ownership import Ownership
from kubekin._metacontroller.store import Store
from kubekin._model.kinds import ApiResource, Json

_MOST_COMPARISONS = 2  # in a rollout, a child is compared with its own revision and the latest


class Applier(Protocol):
    async def create(self, resource: ApiResource, desired: Json) -> bool:
        """False if the name is taken."""

    async def differs(self, live: Seen, desired: Json) -> bool | None:
        """None if the server would not say."""

    async def update(self, live: Seen, desired: Json) -> bool:
        """False if nothing had to be sent."""


class DynamicApplier:
    def __init__(self, store: Store, ownership: Ownership) -> None:
        self._store = store
        self._ownership = ownership

    async def create(self, resource: ApiResource, desired: Json) -> bool:
        document = self._ownership.owned(merge.annotated(desired, marshal(desired)))
        return await self._store.create(resource, document, apply=False) is not None

    async def differs(self, live: Seen, desired: Json) -> bool | None:
        return merge.updated(live.document, desired) is not None

    async def update(self, live: Seen, desired: Json) -> bool:
        document = merge.updated(live.document, desired)
        if document is not None:
            await self._store.replace(live, document)
        return document is not None


class ServerSideApplier:
    def __init__(self, store: Store, ownership: Ownership, memory: Memory) -> None:
        self._store = store
        self._ownership = ownership
        self._memory = memory

    async def create(self, resource: ApiResource, desired: Json) -> bool:
        made = await self._store.create(resource, self._patch(desired), apply=True)
        if made is not None:
            self._memory.applied[made.ref] = _signature(made, desired)
        return made is not None

    async def differs(self, live: Seen, desired: Json) -> bool | None:
        signature = _signature(live, desired)
        if self._memory.applied.get(live.ref) == signature:
            return False
        known = self._memory.compared.setdefault(live.ref, {})
        if signature not in known:
            if (differs := await self._rehearse(live, self._patch(desired))) is None:
                return None
            if len(known) == _MOST_COMPARISONS:
                del known[next(iter(known))]
            known[signature] = differs
        return known[signature]

    async def update(self, live: Seen, desired: Json) -> bool:
        if merge.LAST_APPLIED in live.meta.annotations:
            live = await self._store.patch_metadata(
                live, {"annotations": {merge.LAST_APPLIED: None}}
            )
        elif self._memory.applied.get(live.ref) == _signature(live, desired):
            return False
        stored = await self._store.apply(live, self._patch(desired))
        self._memory.applied[live.ref] = _signature(stored, desired)
        return True

    def _patch(self, desired: Json) -> Json:
        return self._ownership.owned(merge.stripped(desired))

    async def _rehearse(self, live: Seen, patch: Json) -> bool | None:
        try:
            result = await self._store.apply(live, patch, dry_run=True)
        except ApiError as error:
            if error.status in (400, 403):
                return None
            # What is valid as a new object but not as an update changes a fixed field, in
            # whatever words the server says so.
            if error.status == 422 and (
                "immutable" in str(error) or await self._store.could_create(live, patch)
            ):
                return True
            raise
        return result.meta.generation != live.meta.generation or not merge.equal(
            merge.stripped(result.document), merge.stripped(live.document)
        )


def _signature(live: Seen, desired: Json) -> Signature:
    return fingerprint(desired), live.meta.uid, live.meta.generation or live.version
