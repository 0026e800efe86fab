"""One running copy of an operator: its parts, started and stopped in order."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Coroutine, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from kubekin._cache.entry import Key
from kubekin._client.client import Client
from kubekin._client.config import load_config
from kubekin._effects import api
from kubekin._effects.finalizers import ObsoleteFinalizers
from kubekin._effects.lifespan import Lifespan
from kubekin._effects.runner import EffectRunner
from kubekin._engine import marks
from kubekin._engine.declarations import Limits, namespace_names
from kubekin._engine.engine import Engine
from kubekin._engine.reports import Cause
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError
from kubekin._model.selectors import Labels, require_valid, selector_of
from kubekin._model.struct import Struct
from kubekin._runtime.settings import settings_for
from kubekin._runtime.watches import Watches
from kubekin._writer.events import EventRecorder
from kubekin._writer.writer import Writer

if TYPE_CHECKING:
    from kubekin._operator import Operator

log = logging.getLogger("kubekin")

# Together they stay within a Pod's default 30 s to stop.
_EFFECT_GRACE = 15.0
_WRITE_GRACE = 5.0
_EVENT_GRACE = 1.0


@dataclass(frozen=True, kw_only=True)
class Options:
    kubeconfig: str | None = None
    context: str | None = None
    limits: Limits = field(default_factory=Limits)
    watch_timeout: float = 300.0

    @classmethod
    def of(
        cls,
        kubeconfig: str | os.PathLike[str] | None,
        context: str | None = None,
        namespaces: Iterable[str] = (),
        selector: Labels | None = None,
    ) -> "Options":
        names = [namespaces] if isinstance(namespaces, str) else list(namespaces)
        limits = Limits(
            namespace_names(names, "--namespace") if names else (),
            require_valid(selector_of(selector)),
        )
        path = None if kubeconfig is None else os.fspath(kubeconfig)
        return cls(kubeconfig=path, context=context, limits=limits)


class Instance:
    client: Client

    def __init__(self, operator: "Operator", options: Options, settings: Struct | None) -> None:
        if not operator._specs:
            raise KubekinError(
                f"the operator {operator.name!r} has nothing to run: add an @operator.controller"
            )
        self.operator = operator
        self.options = options
        self.engine = Engine(
            operator.name,
            list(operator._specs.values()),
            settings=settings_for(operator, settings),
            limits=options.limits,
        )
        self.running = False
        self._runners: dict[str, EffectRunner] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def idle(self) -> bool:
        return (
            self.running
            and self.engine.idle
            and self._events.idle
            and self.finalizers.idle
            and all(runner.idle for runner in self._runners.values())
        )

    async def run(self) -> None:
        """Run until cancelled, or until a part fails."""
        config = load_config(self.options.kubeconfig, self.options.context)
        async with contextlib.AsyncExitStack() as stack:
            self.client = await stack.enter_async_context(Client(config))
            await self.client.check()
            self._writer = Writer(self.engine, self.client)
            stack.push_async_callback(self._cancel_tasks)
            lifespan = await self._enter_lifespans(stack)
            stack.push_async_callback(self._cancel_tasks)
            self._start(lifespan)
            stack.push_async_callback(self._stop)
            log.info("%s is running against %s", self.operator.name, config.server)
            self._activate()
            await asyncio.shield(self._writer.crashed)

    async def _enter_lifespans(self, stack: contextlib.AsyncExitStack) -> Lifespan:
        client = api.Client(self.client, marks.manager(self.operator.name, "lifespan"))
        lifespan = Lifespan(client, self.engine.settings, self._spawn)
        for function in self.operator._lifespans:
            manager = contextlib.asynccontextmanager(function)(lifespan)
            await manager.__aenter__()
            # Its code after `yield` runs whatever stops the operator, with no try/finally.
            stack.push_async_callback(manager.__aexit__, None, None, None)
        return lifespan

    def _start(self, lifespan: Lifespan) -> None:
        engine, client = self.engine, self.client
        self._loop = asyncio.get_running_loop()
        self._events = EventRecorder(client, engine.operator, engine.stats)
        self.finalizers = ObsoleteFinalizers(engine, client)
        watches = Watches(engine.cache, client, self.options.watch_timeout)
        self._runners = {
            controller.name: EffectRunner(controller, client, lifespan)
            for controller in engine.controllers
            if controller.spec.effect is not None
        }
        engine.record = self._events.record
        engine.rediscover = watches.rediscover
        engine.effect_due = lambda subject: self._runners[subject.controller.name].due(subject)
        engine.subject_removed = self._subject_removed
        self.operator._wakers.append(self._wake)
        self._spawn(watches.run())
        self.running = True

    def _activate(self) -> None:
        """Begin to write."""
        self.engine.activate()
        self._spawn(self._events.run())
        self._spawn(self.finalizers.run())
        for runner in self._runners.values():
            runner.activate()

    async def _stop(self) -> None:
        self.running = False
        self.operator._wakers.remove(self._wake)
        await asyncio.gather(*(runner.stop(_EFFECT_GRACE) for runner in self._runners.values()))
        await self._writer.stop(_WRITE_GRACE)
        deadline = self._loop.time() + _EVENT_GRACE
        while not self._events.idle and self._loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        log.info("%s has stopped", self.operator.name)

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error is not None and not self._writer.crashed.done():
            self._writer.crashed.set_exception(error)

    async def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _subject_removed(self, subject: Subject) -> None:
        if (runner := self._runners.get(subject.controller.name)) is not None:
            runner.removed(subject)

    def _wake(self, effect: str, key: Key) -> None:
        def invalidate() -> None:
            subject = self._runners[effect].controller.subjects.get(key)
            if subject is not None:
                subject.backlog = False
                subject.invalidate(Cause("a call of wake"))

        self._loop.call_soon_threadsafe(invalidate)
