"""Runs one effect for its subjects.

Guarantees
- One run at a time for a subject, and none before the status of the last one has been tried.
- The finalizer is stored before the first run, and removed only after a cleanup succeeded.
"""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from kubekin._cache.entry import Key
from kubekin._client.client import Client as Connection
from kubekin._effects.api import Client
from kubekin._effects.context import EffectContext
from kubekin._effects.finalizers import set_finalizer
from kubekin._effects.lifespan import Lifespan
from kubekin._engine import evaluation
from kubekin._engine.controller import Controller
from kubekin._engine.declaring import Evaluation
from kubekin._engine.lanes import Lanes
from kubekin._engine.reports import Cause, Ref
from kubekin._engine.run import Blocked
from kubekin._engine.subject import Subject
from kubekin._errors import TemporaryError

_FLUSH_POLL = 0.005


class EffectRunner:
    def __init__(self, controller: Controller, connection: Connection, lifespan: Lifespan) -> None:
        assert controller.spec.effect is not None and controller.subject_view is not None
        self.controller = controller
        self.tasks: dict[Subject, asyncio.Task[None]] = {}
        self.waiting: Lanes[Subject] = Lanes()
        self._options = controller.spec.effect
        self._view = controller.subject_view
        self._connection = connection
        self._lifespan = lifespan
        self._previous: dict[Subject, Any] = {}
        self._daemons: dict[Subject, asyncio.Timeout] = {}
        self._behind: dict[Key | str, Subject | None] = {}  # by the name that is being run
        self._active = False

    @property
    def idle(self) -> bool:
        return not self.waiting and self.tasks.keys() <= self._daemons.keys()

    def activate(self) -> None:
        self._active = True
        self._fill()

    async def stop(self, grace: float) -> None:
        self._active = False
        for subject in self._daemons:
            self._interrupt(subject)
        if tasks := list(self.tasks.values()):
            await asyncio.wait(tasks, timeout=grace)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)

    def abandon(self) -> None:
        """Its controller has been removed: cut its runs short, and end their reads."""

        def end_reads(subject: Subject, task: object) -> None:
            self.controller.engine.reads.replace(subject, {})

        self._active = False
        for subject, task in self.tasks.items():
            task.cancel()
            task.add_done_callback(partial(end_reads, subject))

    def due(self, subject: Subject) -> None:
        if subject in self._daemons and all(_is_echo(subject, c) for c in subject.causes):
            subject.dirty, subject.causes = False, []
        elif subject.running:
            self._interrupt(subject)
        else:
            if self._options.routine is not None:
                self._options.routine.queued(subject)
            self.waiting.put(subject, fresh=not subject.backlog)
            self._fill()

    def removed(self, subject: Subject) -> None:
        self.waiting.discard(subject)
        self._previous.pop(subject, None)
        self._interrupt(subject)
        if self._options.routine is not None:
            self._options.routine.forget(subject)

    def _interrupt(self, subject: Subject) -> None:
        scope = self._daemons.get(subject)
        if scope is not None and not scope.expired():
            scope.reschedule(0)

    def _fill(self) -> None:
        while self._active and self.waiting:
            if len(self.tasks) - len(self._daemons) >= self._options.concurrency:
                return
            subject = self.waiting.take()
            if subject.key in self._behind:  # the object left the Watch in mid-run, and is back
                self._behind[subject.key] = subject
                continue
            self._behind[subject.key] = None
            subject.running = True
            self.tasks[subject] = asyncio.create_task(self._turn(subject))

    async def _turn(self, subject: Subject) -> None:
        run = evaluation.begin(subject)
        error: BaseException | None = None
        started = time.perf_counter()
        try:
            await self._work(subject, run)
        except (Exception, Blocked) as caught:
            error = caught
        except BaseExceptionGroup as group:  # a read that must wait, inside a TaskGroup
            waits, rest = group.split(Blocked)
            error = rest or Blocked(run.doubt or str(waits))
        except asyncio.CancelledError as caught:
            task = asyncio.current_task()
            if task is not None and task.cancelling():
                run.close()
                raise
            error = caught  # something that the effect awaited was cancelled, and we were not
        finally:
            subject.running = False
            del self.tasks[subject]
            successor = self._behind.pop(subject.key)
        if successor is not None and not successor.removed:
            self.waiting.put(successor, fresh=True)
        evaluation.finish(subject, run, error, time.perf_counter() - started)
        if subject.dirty and not subject.removed:
            self.controller.engine.enqueue(subject)
        self._fill()

    async def _work(self, subject: Subject, run: Evaluation) -> None:
        if self._options.routine is not None:
            self._connection.before_write()
            if not subject.removed:
                await self.controller.spec.function(run, self._connection)
            return
        if not subject.removed and not subject.terminating:
            run.own_object()  # one that does not fit could not be cleaned up either
            await self._set_finalizer(subject, present=True)
        if subject.removed:
            return
        if not subject.terminating:
            if self.controller.finalizer is not None and not self._is_held(subject):
                raise TemporaryError("its finalizer could not be stored")
            seen = run.own_object()
            await self._invoke(
                self.controller.spec.function, seen, run, daemon=self._options.daemon
            )
            if not subject.removed:
                self._previous[subject] = seen
            if self._options.every is not None:
                run.output.requeue = min(self._options.every, run.output.requeue or float("inf"))
        elif self._options.cleanup is not None and self._is_held(subject):
            await self._invoke(self._options.cleanup, run.own_object(), run, daemon=False)
            if not subject.removed:
                await self._set_finalizer(subject, present=False)

    def _is_held(self, subject: Subject) -> bool:
        assert not isinstance(subject.key, str)
        return self.controller.finalizer in (self._view.entries[subject.key].meta.finalizers or ())

    async def _set_finalizer(self, subject: Subject, *, present: bool) -> None:
        controller, view = self.controller, self._view
        if controller.finalizer is None or self._is_held(subject) == present:
            return
        assert view.resource is not None and not isinstance(subject.key, str)
        entry = view.entries[subject.key]
        latest = await set_finalizer(
            self._connection,
            view.resource,
            entry.meta,
            entry.resource_version,
            controller.finalizer,
            present=present,
            manager=controller.manager,
        )
        if latest is None:
            controller.engine.cache.vanish(view.kind, subject.key, subject.uid)
        else:
            controller.engine.cache.observe(view.kind, latest)

    def _context(self, run: Evaluation, *parts: Any) -> EffectContext:
        return EffectContext(run, *parts)

    async def _invoke(
        self, function: Callable[..., Any], obj: Any, run: Evaluation, *, daemon: bool
    ) -> None:
        subject = run.subject
        self._connection.before_write()  # a deposed leader starts nothing outside either
        client = Client(self._connection, self.controller.manager, subject.namespace, run.secrets)
        previous = self._previous.get(subject)
        ctx = self._context(run, client, self._lifespan, previous, lambda: _flush(run, daemon))
        if not inspect.iscoroutinefunction(function):
            result = await in_a_thread(lambda: function(obj, ctx), self.controller.name)
            if inspect.isawaitable(result):  # an async function behind a plain wrapper
                await result
            return
        try:
            async with asyncio.timeout(self._options.timeout) as scope:
                if daemon:
                    self._daemons[subject] = scope
                    self._fill()
                    if subject.dirty:
                        self._interrupt(subject)
                await function(obj, ctx)
        except TimeoutError:
            if not scope.expired():
                raise
            if daemon and scope.when() == 0:
                raise Blocked("its next start") from None
            raise TemporaryError(f"it ran for longer than {self._options.timeout} s") from None
        finally:
            self._daemons.pop(subject, None)


def _is_echo(subject: Subject, cause: Cause) -> bool:
    """A change that is the subject's own status write to an object that it reads."""
    written = (Ref(target.view.kind, *target.key) for target in subject.targets)
    return (
        cause.depth > 0 and isinstance(cause.what, Ref) and cause.what._replace(uid="") in written
    )


async def _flush(run: Evaluation, daemon: bool) -> None:
    subject = run.subject
    run.require_open()
    if not subject.removed:
        # A daemon's run never ends, so this is where its earlier claims do.
        evaluation.commit(subject, run, complete=daemon and run.doubt is None)
        run.controller.engine.ledger.unpark(subject)
    while subject.batch:  # noqa: ASYNC110 (the ledger has no I/O, and so nothing to await)
        await asyncio.sleep(_FLUSH_POLL)
    if subject.removed:
        raise TemporaryError("its subject is gone")
    for target in subject.targets:
        problem = target.refusals.get(subject) or target.problem
        if problem is not None or target.delayed:
            raise TemporaryError(problem.message if problem else f"{target.ref} is not written yet")


async def in_a_thread(call: Callable[[], Any], name: str) -> Any:
    """Not an executor's thread: one of those that never returned would keep the process alive."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            # These would end the event loop, or could not be set on its future.
            fatal = isinstance(error, SystemExit | StopIteration)
            wrapped = RuntimeError(f"the effect raised {error!r}") if fatal else error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                future.set_exception(wrapped)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name=f"effect {name}", daemon=True).start()
    return await asyncio.wrap_future(future)
