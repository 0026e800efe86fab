"""One running copy of an operator: its parts, started and stopped in order."""

import asyncio
import contextlib
import logging
from collections.abc import Coroutine, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kubekin._cache.entry import Key
from kubekin._client.client import Client
from kubekin._client.config import ClusterConfig, load_config
from kubekin._effects import api
from kubekin._effects.finalizers import ObsoleteFinalizers
from kubekin._effects.lifespan import Gauge, Lifespan
from kubekin._effects.runner import EffectRunner
from kubekin._engine import marks
from kubekin._engine.controller import Controller
from kubekin._engine.engine import Engine
from kubekin._engine.operations import chosen_operations, specs_for
from kubekin._engine.reports import Cause, Notice
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError
from kubekin._model.struct import Struct
from kubekin._runtime.leadership import Leadership
from kubekin._runtime.listener import Listener, Route
from kubekin._runtime.options import Options, Replica
from kubekin._runtime.probes import Finding, Probes, watch_findings
from kubekin._runtime.settings import settings_for
from kubekin._runtime.watches import Watches
from kubekin._writer.events import EventRecorder
from kubekin._writer.writer import Writer

if TYPE_CHECKING:
    from kubekin._operator import Operator
    from kubekin._runtime.metrics import Metrics

__all__ = ["Instance", "Options"]

log = logging.getLogger("kubekin")

# Together they stay within a Pod's default 30 s to stop.
_EFFECT_GRACE = 15.0
_WRITE_GRACE = 5.0
_EVENT_GRACE = 1.0


class Instance:
    """Before `run`, others may add to `listeners`, `probes.checks` and `metrics.collectors`."""

    client: Client

    def __init__(self, operator: "Operator", options: Options, settings: Struct | None) -> None:
        if not operator._specs:
            raise KubekinError(
                f"the operator {operator.name!r} has nothing to run: add an @operator.controller"
            )
        self.operator = operator
        self.options = options
        self.operations = chosen_operations(operator._specs.values(), options.operations)
        specs = specs_for(operator._specs.values(), self.operations)
        self.engine = Engine(
            operator.name,
            specs,
            settings=settings_for(operator, settings),
            limits=options.limits,
        )
        self.running = False
        self.runners: dict[str, EffectRunner] = {}
        self.gauges: list[Gauge] = []
        self.leadership = Leadership(self.engine, options)
        self.probes = Probes(options.wedged_after)
        self.probes.checks += [self._findings, self.leadership.findings]
        self.listeners = [Listener(options.listen, self.routes())] if options.listen else []
        self._declared = list(self.engine.controllers)
        self._leading = False  # a controller that is not on every replica is active
        self._tasks: set[asyncio.Task[Any]] = set()

    @cached_property
    def config(self) -> ClusterConfig:
        return load_config(self.options.kubeconfig, self.options.context)

    @cached_property
    def replica(self) -> Replica:
        return Replica.of(self.options, self.config.namespace)

    @cached_property
    def metrics(self) -> "Metrics":
        from kubekin._runtime.metrics import Metrics

        return Metrics(self)

    def routes(self) -> dict[str, Route]:
        probes = self.probes
        return {
            "/healthz": probes.healthz,
            "/readyz": probes.readyz,
            "/metrics": self.metrics.serve,
        }

    @property
    def idle(self) -> bool:
        return (
            self.running
            and self.engine.idle
            and self._events.idle
            and self.leadership.decided
            and (self.finalizers.idle or not self._leading)
            and all(runner.idle for runner in self.runners.values())
        )

    async def run(self) -> None:
        """Run until cancelled, or until a part fails."""
        config = self.config
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(self.probes.beating())
            for listener in self.listeners:
                stack.enter_context(listener)
            self.client = await stack.enter_async_context(Client(config))
            self.client.before_write = self.leadership.fence
            stack.push_async_callback(self.leadership.release)  # once nothing can write
            await self.client.check()
            self._writer = Writer(self.engine, self.client)
            stack.push_async_callback(self._cancel_tasks)
            lifespan = await self._enter_lifespans(stack)
            stack.push_async_callback(self._cancel_tasks)
            self._start(lifespan)
            stack.push_async_callback(self._stop)
            log.info("%s is running against %s", self.operator.name, config.server)
            self.leadership.start(config, self.replica, self._activate, self._lost)
            await asyncio.shield(self._writer.crashed)

    async def _enter_lifespans(self, stack: contextlib.AsyncExitStack) -> Lifespan:
        client = api.Client(self.client, marks.manager(self.operator.name, "lifespan"))
        lifespan = Lifespan(client, self.engine.settings, self._spawn)
        self.gauges = lifespan._gauges
        for function in self.operator._lifespans:
            manager = contextlib.asynccontextmanager(function)(lifespan)
            await manager.__aenter__()
            # Its code after `yield` runs whatever stops the operator, with no try/finally.
            stack.push_async_callback(manager.__aexit__, None, None, None)
        return lifespan

    def _start(self, lifespan: Lifespan) -> None:
        engine, client = self.engine, self.client
        self._loop = asyncio.get_running_loop()
        self._deposed: asyncio.Future[None] = self._loop.create_future()
        self._events = EventRecorder(client, engine.operator, engine.stats)
        self.finalizers = ObsoleteFinalizers(engine, client, self.operator._specs.values())
        watches = Watches(engine.cache, client, self.options.watch_timeout, engine.stats)
        self.runners = {
            controller.name: EffectRunner(controller, client, lifespan)
            for controller in engine.controllers
            if controller.spec.effect is not None
        }
        engine.record = self._record
        engine.rediscover = watches.rediscover
        engine.effect_due = lambda subject: self.runners[subject.controller.name].due(subject)
        engine.subject_removed = self._subject_removed
        self.operator._wakers.append(self._wake)
        self._spawn(watches.run())
        self._spawn(self._events.run())
        self.running = True

    def _activate(self, controllers: list[Controller]) -> None:
        """Begin to write."""
        if not self.running:
            return
        if not self._leading and any(each.spec.load is None for each in controllers):
            self._leading = True
            self._spawn(self.finalizers.run())
            # An earlier leader may have said these, so they raise no count.
            for notice in self.engine.misfit_notices():
                self._events.record(notice, False)
        for controller in controllers:
            controller.activate()
            if (runner := self.runners.get(controller.name)) is not None:
                runner.activate()

    def _record(self, notice: Notice, again: bool) -> None:
        if self._leading or notice.controller:  # else it comes from a standby's cache
            self._events.record(notice, again)

    def _findings(self) -> Iterator[Finding]:
        if not self.running:
            yield Finding("the operator is not running")
        yield from watch_findings(self.engine, self._declared)

    async def _stop(self) -> None:
        self.running = False
        self.operator._wakers.remove(self._wake)
        self.leadership.withdraw()
        # What was begun may finish, unless another replica may have taken over.
        finishing = asyncio.create_task(self._finish(1))
        await asyncio.wait([finishing, self._deposed], return_when=asyncio.FIRST_COMPLETED)
        if self._deposed.done():
            finishing.cancel()
            await asyncio.wait([finishing])
            await self._finish(0)
        else:
            finishing.result()
        log.info("%s has stopped", self.operator.name)

    async def _finish(self, patience: float) -> None:
        runners = self.runners.values()
        await asyncio.gather(*(runner.stop(_EFFECT_GRACE * patience) for runner in runners))
        await self._writer.stop(_WRITE_GRACE * patience)
        deadline = self._loop.time() + _EVENT_GRACE * patience
        while not self._events.idle and self._loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._task_ended)

    def _task_ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error is not None:
            self._crash(error)

    def _lost(self, error: BaseException) -> None:
        if not self._deposed.done():
            self._deposed.set_result(None)
        if self.running:
            self._crash(error)
        else:
            log.warning("%s", error)

    def _crash(self, error: BaseException) -> None:
        if not self._writer.crashed.done():
            self._writer.crashed.set_exception(error)

    async def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _subject_removed(self, subject: Subject) -> None:
        if (runner := self.runners.get(subject.controller.name)) is not None:
            runner.removed(subject)

    def _wake(self, effect: str, key: Key) -> None:
        def invalidate() -> None:
            subject = self.runners[effect].controller.subjects.get(key)
            if subject is not None:
                subject.backlog = False
                subject.invalidate(Cause("a call of wake"))

        self._loop.call_soon_threadsafe(invalidate)
