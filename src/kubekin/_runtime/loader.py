"""Runs one load handler on this replica, and reports each attempt.

Guarantee: an object is unloaded after its last load has ended, and before a namesake's first.
"""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any

from kubekin._cache.entry import Key
from kubekin._client.client import Client
from kubekin._effects.context import EffectContext
from kubekin._effects.lifespan import Lifespan
from kubekin._effects.loading import LoadContext
from kubekin._effects.runner import EffectRunner, in_a_thread
from kubekin._engine.controller import Controller
from kubekin._engine.declaring import Evaluation
from kubekin._engine.evaluation import run_again
from kubekin._engine.failures import describe
from kubekin._engine.redaction import redact
from kubekin._engine.run import Blocked
from kubekin._engine.status.values import shortened
from kubekin._engine.subject import Subject
from kubekin._errors import TemporaryError
from kubekin._model.replicas import ReplicaError, uid_field
from kubekin._model.wire import to_wire
from kubekin._runtime.options import Replica
from kubekin._runtime.readiness import Tracker
from kubekin._runtime.status_objects import StatusObjects

_LONGEST_RETRY = 30.0
# Every replica's errors go into one object, which the server limits.
_LONGEST_MESSAGE = 1024
_MOST_ERRORS = 64


class _Attempt:
    def __init__(self, generation: int | None) -> None:
        self.generation = generation
        self.context: LoadContext | None = None
        self.raised = True


class Loader(EffectRunner):
    def __init__(
        self,
        controller: Controller,
        connection: Client,
        lifespan: Lifespan,
        replica: Replica,
        operations: tuple[str, ...],
        retries: int,
    ) -> None:
        super().__init__(controller, connection, lifespan)
        self.objects = StatusObjects(controller, connection, replica)
        self.tracker = Tracker(controller, connection, retries)
        self._replica = replica
        self._operations = operations
        self._attempts: dict[Subject, _Attempt] = {}
        self._loaded: dict[Subject, Any] = {}  # what the handler last saw, even if it failed
        self._unloading: dict[Key | str, asyncio.Task[None]] = {}

    @property
    def idle(self) -> bool:
        return super().idle and not self._unloading and self.objects.idle

    async def stop(self, grace: float) -> None:
        await super().stop(grace)
        for task in self._unloading.values():
            task.cancel()

    def removed(self, subject: Subject) -> None:
        super().removed(subject)
        self.tracker.settle(subject.uid)
        earlier = [t for t in (self._unloading.get(subject.key), self.tasks.get(subject)) if t]
        self._unloading[subject.key] = asyncio.create_task(self._retire(subject, earlier))

    async def _retire(self, subject: Subject, earlier: list[asyncio.Task[None]]) -> None:
        try:
            if earlier:
                await asyncio.wait(earlier)
            await self._unload(subject)
            self.objects.withdraw(subject)
        finally:
            if self._unloading[subject.key] is asyncio.current_task():
                del self._unloading[subject.key]

    async def _unload(self, subject: Subject) -> None:
        assert self.controller.spec.load is not None
        function: Callable[..., Any] | None = self.controller.spec.load.unload
        obj = self._loaded.pop(subject, None)
        if obj is None or function is None:
            return
        try:
            if inspect.iscoroutinefunction(function):
                await function(obj, self._lifespan)
            else:
                await in_a_thread(lambda: function(obj, self._lifespan), self.controller.name)
        except Exception as error:
            summary, details = (redact(text, subject.secrets) for text in describe(error))
            self.controller.log.error("cannot unload %s: %s\n%s", subject, summary, details)

    async def _work(self, subject: Subject, run: Evaluation) -> None:
        if not subject.removed and (namesake := self._unloading.get(subject.key)):
            await asyncio.wait([namesake])
        if subject.removed:
            return
        if subject.terminating:
            await self._unload(subject)
            self.objects.withdraw(subject)
            self.tracker.settle(subject.uid)
            return
        assert not isinstance(subject.key, str)
        attempt = _Attempt(self._view.entries[subject.key].meta.generation)
        self._attempts[subject] = attempt
        earlier = self._loaded.get(subject)
        try:
            seen = self._loaded[subject] = run.own_object()
            await self._invoke(self.controller.spec.function, seen, run, daemon=False)
        except Blocked as blocked:
            if self._awaits_a_list(run):
                del self._attempts[subject]
                raise
            # Nothing says that this wait will end, so people and probes must hear of it.
            raise TemporaryError(f"waiting for {blocked}") from None
        attempt.raised = False
        assert attempt.context is not None
        if attempt.context._ignored:
            self._loaded[subject] = earlier
            await self._unload(subject)
        elif errors := attempt.context._errors:
            raise TemporaryError("; ".join(sorted({error.message for error in errors})))
        elif not subject.removed:
            self._previous[subject] = seen

    def _awaits_a_list(self, run: Evaluation) -> bool:
        controller = self.controller
        views = [*controller.views.values(), *(each.view for each in controller.dynamic.values())]
        return any(view.pending for view in views if view.kind in run.reads)

    def _context(self, run: Evaluation, *parts: Any) -> EffectContext:
        ctx = self._attempts[run.subject].context = LoadContext(run, *parts)
        ctx.replica_id, ctx.replica_namespace = self._replica.id, self._replica.namespace
        ctx._errors, ctx._ignored = [], False
        return ctx

    async def _turn(self, subject: Subject) -> None:
        try:
            await super()._turn(subject)
        finally:
            attempt = self._attempts.pop(subject, None)
        if attempt is None or subject.removed:
            return
        engine = self.controller.engine
        retry_at = engine.timers.deadline(subject) if subject.failures else None
        if retry_at is not None and retry_at > engine.clock.monotonic() + _LONGEST_RETRY:
            run_again(subject, _LONGEST_RETRY)
        self.tracker.attempted(subject, last=retry_at is None)
        ignored = not attempt.raised and attempt.context is not None and attempt.context._ignored
        self.objects.report(subject, None if ignored else self._status(subject, attempt))

    def _status(self, subject: Subject, attempt: _Attempt) -> dict[str, Any]:
        errors = set(attempt.context._errors if attempt.context else ())
        if attempt.raised:
            errors.add(ReplicaError(message=subject.failure or "the load failed"))
        ordered = sorted(errors, key=lambda error: (error.type or "", error.message))
        shown = [
            ReplicaError(type=error.type, message=shortened(error.message, _LONGEST_MESSAGE))
            for error in ordered[:_MOST_ERRORS]
        ]
        if len(ordered) > _MOST_ERRORS:
            shown.append(ReplicaError(message=f"and {len(ordered) - _MOST_ERRORS} more"))
        status = {
            "id": self._replica.id,
            "operations": self._operations,
            uid_field(self._view.kind): subject.uid,
            "observedGeneration": attempt.generation,
            "errors": shown or None,
        }
        wire: dict[str, Any] = to_wire(status)
        return wire
