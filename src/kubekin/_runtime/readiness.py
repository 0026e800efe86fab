"""Whether a replica has loaded what existed when it started."""

import asyncio
from collections.abc import Iterator
from itertools import count, islice

from kubekin._cache.entry import metadata_of
from kubekin._client.client import Client
from kubekin._engine.controller import Controller
from kubekin._engine.reports import Ref
from kubekin._engine.subject import Subject
from kubekin._engine.timers import backoff
from kubekin._errors import KindNotServedError, KubekinError
from kubekin._runtime.probes import Finding

_LONGEST_DELAY = 10.0
_MOST_NAMED = 10


class Tracker:
    """A load waits for the kinds that it asks for, so awaiting the subjects awaits those too."""

    def __init__(self, controller: Controller, client: Client, retries: int) -> None:
        assert controller.subject_view is not None
        self._controller = controller
        self._view = controller.subject_view
        self._client = client
        self._retries = retries
        self._expected: dict[str, Ref] | None = None  # by UID; None until the first list
        self._early: set[str] = set()  # settled before that list came
        self._problem = ""

    def settle(self, uid: str) -> None:
        """The object was loaded, has gone, or is given up on."""
        if self._expected is None:
            self._early.add(uid)
        else:
            self._expected.pop(uid, None)

    def attempted(self, subject: Subject, *, last: bool) -> None:
        """`last`: no retry is coming."""
        if not subject.failures or self._spent(subject.failures) or (last and self._retries >= 0):
            self.settle(subject.uid)

    def findings(self) -> Iterator[Finding]:
        if self._expected is None:
            yield Finding(f"{self._view.kind} is not listed yet{self._problem}")
            return
        for ref in islice(self._expected.values(), _MOST_NAMED):
            subject = self._controller.subjects.get((ref.namespace, ref.name))
            why = ""
            if subject is not None and subject.waits_for:
                why = f": {subject.failure or f'waiting for {subject.waits_for}'}"
            yield Finding(f"{ref} is not loaded yet{why}")
        if (more := len(self._expected) - _MOST_NAMED) > 0:
            yield Finding(f"{more} more of {self._view.kind} are not loaded yet")

    def expect_nothing(self) -> None:
        self._expected, self._early = {}, set()

    async def run(self) -> None:
        """List once for what to expect, and again while unready for what has gone unseen."""
        failures = 0
        for turn in count(1):
            try:
                found = await self._list()
            except KubekinError as error:
                failures += 1
                self._problem = f": {error}"
                if self._expected is None and self._spent(failures):
                    self.expect_nothing()
            else:
                if self._expected is None:
                    self._expected = {u: ref for u, ref in found.items() if u not in self._early}
                    self._early = set()
                else:
                    self._expected = {u: ref for u, ref in self._expected.items() if u in found}
                del found
            await asyncio.sleep(backoff(turn, 0.5 if self._expected is None else 2, _LONGEST_DELAY))
            if self._expected == {}:
                break
        self.expect_nothing()  # gives the memory back

    def _spent(self, failures: int) -> bool:
        return 0 <= self._retries < failures

    async def _list(self) -> dict[str, Ref]:
        kind, selector = self._view.kind, self._controller.engine.limits.selector
        try:
            resource = await self._client.resolve(kind, refresh=bool(self._problem))
        except KindNotServedError:
            return {}
        (wanted,) = self._view.filters
        found = {}
        for namespace in (resource.namespaced and wanted.namespaces) or ("",):
            pages = self._client.pages(
                resource, namespace=namespace, labels=str(wanted.labels), fields=wanted.fields
            )
            async for items, _ in pages:
                for meta in map(metadata_of, items):
                    if meta.deletion_timestamp is None and selector.matches(meta.labels):
                        found[meta.uid] = Ref(kind, meta.namespace, meta.name)
        return found
