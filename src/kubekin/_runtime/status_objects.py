"""Keeps this replica's status objects for one kind of subject."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from kubekin._cache.entry import Key, identify
from kubekin._cache.view import Change, Filter
from kubekin._client.client import Client
from kubekin._effects import by_pod
from kubekin._engine.controller import Controller
from kubekin._engine.reports import Cause
from kubekin._engine.subject import Subject
from kubekin._engine.timers import backoff
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import ApiResource, Json, Kind, kind_of
from kubekin._model.selectors import selector_of
from kubekin._runtime.options import Replica

_WORKERS = 4
_LONGEST_DELAY = 30.0
_FREE_REPAIRS = 3  # beyond them something is undoing our writes, such as the garbage collector
_REPAIRS_FORGOTTEN = 120.0


@dataclass(slots=True)
class _Report:
    subject: Subject
    status: Json | None  # None: the subject is ignored
    writes: int = 0
    written_at: float = 0.0


class StatusObjects:
    """`owners` is what `ownerReferences` must be; None leaves it alone, while it is unknown."""

    def __init__(self, controller: Controller, client: Client, replica: Replica) -> None:
        assert controller.spec.load is not None and controller.subject_view is not None
        self.owners: list[Json] | None = None
        self._controller = controller
        self._client = client
        self._replica = replica
        self._kind = kind_of(controller.spec.load.status_model)
        self._engine = controller.engine
        self._cache = controller.engine.cache
        ours = selector_of({by_pod.POD: by_pod.label_value(replica.id)})
        self._view = self._cache.view(self._kind, [Filter((replica.namespace,), ours)])
        self._view.listeners.append(self._changed)
        self._subjects = controller.subject_view
        self._subjects.listeners.append(self._subject_changed)
        self._engine.kind_listeners.append(self._watch_changed)
        self._reports: dict[str, _Report] = {}  # by the status object's name
        self._dirty: dict[str, None] = {}
        self._flying: set[str] = set()
        self._failures: dict[str, int] = {}
        self._leftovers: dict[str, None] = {}  # kept until more is known of their subjects
        self._arrived = asyncio.Event()

    @property
    def idle(self) -> bool:
        if self._view.unresolved is not None:
            return True
        return self._listed_or_failed and not self._flying and not self._dirty

    @property
    def _listed_or_failed(self) -> bool:
        return self._view.resource is not None and not self._view.pending

    def outcomes(self) -> tuple[int, int]:
        """How many subjects are loaded, and how many have errors."""
        failed = ["errors" in each.status for each in self._reports.values() if each.status]
        return len(failed) - sum(failed), sum(failed)

    def report(self, subject: Subject, status: Json | None) -> None:
        name = self._name(subject)
        earlier = self._reports.get(name)
        if earlier is None or (earlier.subject, earlier.status) != (subject, status):
            self._reports[name] = _Report(subject, status)
            self._touch(name)

    def withdraw(self, subject: Subject) -> None:
        name = self._name(subject)
        if name in self._reports and self._reports[name].subject is subject:
            del self._reports[name]
        self._touch(name)

    def set_owners(self, owners: list[Json]) -> None:
        self.owners = owners
        for name, report in self._reports.items():
            report.writes = 0
            self._touch(name)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    async def delete_all(self) -> None:
        """For a replica without a Pod, whose status objects nothing else would collect."""
        if (resource := self._view.resource) is not None:
            (wanted,) = self._view.filters
            pages = self._client.pages(
                resource, namespace=self._replica.namespace, labels=str(wanted.labels)
            )
            async for items, _ in pages:
                heads = map(identify, items)
                await asyncio.gather(*(self._delete(resource, h.name, h.uid) for h in heads))

    def _name(self, subject: Subject) -> str:
        assert not isinstance(subject.key, str)
        return by_pod.object_name(self._replica.id, subject.key)

    def _changed(self, change: Change) -> None:
        if change.differs:
            self._touch(change.key[1])

    def _subject_changed(self, change: Change) -> None:
        if self._leftovers and change.differs:
            name = by_pod.object_name(self._replica.id, change.key)
            if name in self._leftovers:
                self._touch(name)

    def _watch_changed(self, kind: Kind) -> None:
        if kind == self._kind:
            self._arrived.set()
        elif kind == self._subjects.kind:
            for name in self._leftovers:
                self._touch(name)

    def _touch(self, name: str) -> None:
        self._engine.retries.cancel((self._touch, name))
        self._dirty[name] = None
        self._arrived.set()

    def _later(self, name: str, seconds: float) -> None:
        if name not in self._dirty:
            self._engine.retry(self._touch, name, seconds)

    async def _work(self) -> None:
        while True:
            name = next((name for name in self._dirty if name not in self._flying), None)
            if name is None or not self._listed_or_failed:
                self._arrived.clear()
                await self._arrived.wait()
                continue
            del self._dirty[name]
            self._leftovers.pop(name, None)
            self._flying.add(name)
            try:
                await self._settle(name)
                self._failures.pop(name, None)
            except KubekinError as error:
                failures = self._failures[name] = self._failures.get(name, 0) + 1
                raced = isinstance(error, ApiError) and error.status in (404, 409)
                if failures == (3 if raced else 1):
                    self._engine.stats.count("problems", self._controller.name, "WriteFailed")
                    self._controller.log.warning("cannot write %s %s: %s", self._kind, name, error)
                self._later(name, backoff(failures, 0.05, _LONGEST_DELAY))
            finally:
                self._flying.discard(name)

    async def _settle(self, name: str) -> None:
        resource = self._view.resource
        assert resource is not None
        live = await self._live(resource, name)
        report = self._reports.get(name)
        if report is not None and report.status is not None:
            await self._write(resource, name, report, live)
        elif live is None:
            return
        elif report is None and self._may_be_needed(name, live["metadata"]):
            self._leftovers[name] = None
        else:
            await self._delete(resource, name, live["metadata"]["uid"])

    async def _live(self, resource: ApiResource, name: str) -> Json | None:
        key = (self._replica.namespace, name)
        # The watch does not show one of ours that has lost its label.
        if name in self._failures or self._view.gap() is not None:
            raw = await self._client.get(resource, *key)
            return None if raw is None else msgspec.json.decode(raw)
        if (live := self._view.objects.get(key)) is None:
            return None
        version = self._view.entries[key].resource_version
        return {**live, "metadata": {**live["metadata"], "resourceVersion": version}}

    def _may_be_needed(self, name: str, meta: Json) -> bool:
        """It is from before a restart, and its subject has yet to be listed or loaded."""
        key = by_pod.subject_of(meta.get("labels", {}), meta.get("annotations", {}))
        if key is None or by_pod.object_name(self._replica.id, key) != name:
            return False
        if self._subjects.gap(key[0]) is not None:
            return True
        entry = self._subjects.entries.get(key)
        return bool(entry and self._controller.serves(entry) and not entry.meta.deletion_timestamp)

    async def _write(
        self, resource: ApiResource, name: str, report: _Report, live: Json | None
    ) -> None:
        assert not isinstance(report.subject.key, str)
        body = self._body(name, report.subject.key, report.status, live)
        if body == live:
            return
        since = self._engine.clock.monotonic() - report.written_at
        if since > _REPAIRS_FORGOTTEN:
            report.writes = min(report.writes, 1)
        if report.writes > _FREE_REPAIRS:
            wait = backoff(report.writes - _FREE_REPAIRS, 1.0, _LONGEST_DELAY) - since
            if wait > 0:
                self._controller.say_once(
                    f"{self._kind.kind} {name} keeps being changed or deleted: is this replica's "
                    "Pod gone, or does another replica have the same --replica-id?"
                )
                self._later(name, wait)
                return
        place, manager = (resource, self._replica.namespace), self._controller.manager
        with self._counted("create" if live is None else "update"):
            if live is None:
                raw = await self._client.create(*place, body, manager=manager)
            else:
                raw = await self._client.replace(*place, name, body, manager=manager)
        if report.writes:
            report.subject.invalidate(Cause("its status object was changed"))
        report.writes, report.written_at = report.writes + 1, self._engine.clock.monotonic()
        self._cache.observe(self._kind, raw)

    def _body(self, name: str, subject: Key, status: Json | None, live: Json | None) -> Json:
        named = {by_pod.POD: self._replica.id, by_pod.NAME: subject[1]}
        if subject[0]:
            named[by_pod.NAMESPACE] = subject[0]
        live = live or {"apiVersion": self._kind.api_version, "kind": self._kind.kind}
        meta = {**live.get("metadata", {}), "name": name}
        labels = {key: by_pod.label_value(value) for key, value in named.items()}
        for field, ours in (("labels", labels), ("annotations", named)):
            others = {k: v for k, v in meta.get(field, {}).items() if k != by_pod.NAMESPACE}
            meta[field] = others | ours
        if self.owners:
            meta["ownerReferences"] = self.owners
        elif self.owners is not None:
            meta.pop("ownerReferences", None)
        return {**live, "metadata": meta, "status": status}

    async def _delete(self, resource: ApiResource, name: str, uid: str) -> None:
        key = (self._replica.namespace, name)
        try:
            with self._counted("delete"):
                await self._client.delete(resource, *key, uid=uid, resource_version=None)
        except ApiError as error:
            if error.status not in (404, 409):
                raise
        self._cache.vanish(self._kind, key, uid)

    @contextlib.contextmanager
    def _counted(self, verb: str) -> Iterator[None]:
        stats, name = self._engine.stats, self._controller.name
        try:
            yield
        except KubekinError as error:
            outcome = str(error.status) if isinstance(error, ApiError) else "no answer"
            stats.count("writes", name, verb, outcome)
            raise
        stats.count("writes", name, verb, "ok")
