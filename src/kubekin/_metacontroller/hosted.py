"""One controller object at work: an engine controller for each kind of its parents."""

import asyncio
from collections.abc import Iterator
from functools import partial

from prometheus_client.core import Metric

from kubekin._cache.entry import Keep
from kubekin._cache.view import Change, View
from kubekin._client.client import Client
from kubekin._engine.controller import Controller
from kubekin._engine.declarations import ControllerSpec, Declared, EffectOptions, Routine
from kubekin._engine.declaring import Evaluation
from kubekin._engine.engine import Engine
from kubekin._engine.reports import Cause
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError, TemporaryError
from kubekin._metacontroller.definition import Definition, ParentKind, qualified
from kubekin._metacontroller.hooks import Callers
from kubekin._metacontroller.memory import Memory
from kubekin._metacontroller.metrics import QueueMetrics
from kubekin._metacontroller.models import CompositeController
from kubekin._metacontroller.objects import kind_served
from kubekin._metacontroller.revisions import REVISION
from kubekin._metacontroller.settings import Settings
from kubekin._metacontroller.store import Outrun, Store
from kubekin._metacontroller.sync import sync
from kubekin._metacontroller.webhook import Busy
from kubekin._model.kinds import Json
from kubekin._model.meta import ObjectMeta

_RETRY = (0.005, 1000.0)


class Hosted:
    def __init__(
        self,
        engine: Engine,
        store: Store,
        settings: Settings,
        definition: Definition,
        callers: Callers,
        document: Json,
        peers: View,
    ) -> None:
        self.store = store
        self.settings = settings
        self.definition = definition
        self.callers = callers
        self.document = document  # the controller object, as hooks are shown it
        self._peers = peers  # the controller objects of its kind
        self._engine = engine
        self._controllers: list[Controller] = []
        self._memories: dict[Subject, Memory] = {}
        self._workers = asyncio.Semaphore(settings.workers)  # over all its parent kinds
        self._queue = QueueMetrics(f"{definition.type}-{definition.name}")
        self._timers: dict[bool, asyncio.TimerHandle] = {}

    def start(self) -> None:
        self._controllers = [self._engine.add(self._spec(each)) for each in self.definition.parents]
        for controller in self._controllers:
            controller.activate()
        self._resync_later(self.definition.resync_period, flush=False)
        self._resync_later(self.settings.cache_flush_interval, flush=True)

    def stop(self) -> None:
        """Children and finalizers stay as they are."""
        for timer in self._timers.values():
            timer.cancel()
        for controller in self._controllers:
            self._engine.remove(controller)

    def serves(self, kind: ParentKind, meta: ObjectMeta) -> bool:
        return kind.matches(meta) or self.definition.finalizer in (meta.finalizers or ())

    def other_composites(self) -> list[CompositeController]:
        """Running or not, since one that is about to start has children already."""
        peers = self._peers.objects.values() if self.definition.composite else ()
        return [each for each in peers if each.metadata.name != self.definition.name]

    def retry_failures(self) -> None:
        for subject in self._memories:
            if subject.failures:
                subject.invalidate(Cause("new credentials"))

    def collect(self) -> Iterator[Metric]:
        yield from self._queue.collect()
        for caller in filter(None, self.callers):
            yield from caller.metrics.registry.collect()

    def _spec(self, kind: ParentKind) -> ControllerSpec:
        definition = self.definition
        # A kind whose status is claimed is also related, and hooks are shown objects whole.
        read = [*definition.children, *definition.status_kinds]
        read += [REVISION] if definition.rolling_paths else []
        owned = (
            definition.children if definition.child_namespaces and kind.resource.namespaced else ()
        )
        # This name is stored in kubekin's marks. No name of an object holds an underscore.
        name = f"composite_{definition.name}"
        if not definition.composite:
            name = f"decorator_{definition.name}_{qualified(kind.resource)}"
        return ControllerSpec(
            name=name,
            function=partial(self._sync, kind),
            subject=Declared(kind_served(kind.resource), keep=Keep.WHOLE),
            reads=tuple(Declared(each, keep=Keep.WHOLE) for each in dict.fromkeys(read)),
            owns=tuple(Declared(each) for each in owned),
            status=tuple(Declared(each) for each in definition.status_kinds),
            dynamic=Keep.WHOLE,
            retry=_RETRY,
            failure_reason="SyncError",
            effect=EffectOptions(
                concurrency=self.settings.workers,
                routine=Routine(partial(self._concerns, kind), self._queue.queued, self._forget),
            ),
        )

    async def _sync(self, kind: ParentKind, run: Evaluation, client: Client) -> None:
        subject = run.subject
        async with self._workers:
            if subject.removed:
                return
            memory = self._memories.setdefault(subject, Memory(subject))
            try:
                with self._queue.working(subject):
                    await sync(self, kind, run, memory)
            except Busy as busy:
                memory.sync_after(busy.seconds)
                raise
            except Outrun:
                subject.invalidate(Cause("a conflict"))
                raise
            except KubekinError as error:
                self._queue.retries.inc()
                raise TemporaryError(f"Sync error: {error}") from None

    def _concerns(self, kind: ParentKind, change: Change) -> bool:
        if change.old is None or change.new is None:
            return True
        old, new = change.old.meta, change.new.meta
        if not self.serves(kind, old) and not self.serves(kind, new):
            return False
        return (
            not kind.ignores_status
            or new.deletion_timestamp is not None
            or (old.generation, old.labels, old.annotations)
            != (new.generation, new.labels, new.annotations)
        )

    def _forget(self, subject: Subject) -> None:
        self._queue.forget(subject)
        if (memory := self._memories.pop(subject, None)) is not None:
            memory.cancel()
        for caller in filter(None, self.callers):
            caller.forget(subject)

    def _resync_later(self, period: float | None, *, flush: bool) -> None:
        if period is not None and period > 0:
            loop = asyncio.get_running_loop()
            self._timers[flush] = loop.call_later(period, self._resync, period, flush)

    def _resync(self, period: float, flush: bool) -> None:
        self._resync_later(period, flush=flush)
        for kind, controller in zip(self.definition.parents, self._controllers, strict=True):
            assert controller.subject_view is not None
            for key, entry in controller.subject_view.entries.items():
                subject = controller.subjects.get(key)
                if subject is not None and self.serves(kind, entry.meta):
                    subject.invalidate(Cause("a resync"))
        if flush:  # a schema may have gained the field that it pruned
            for memory in self._memories.values():
                memory.status = None
