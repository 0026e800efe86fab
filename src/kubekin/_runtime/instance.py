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
from kubekin._runtime.loader import Loader
from kubekin._runtime.options import Options, Replica
from kubekin._runtime.probes import Finding, Probes, watch_findings
from kubekin._runtime.reporting import Reporting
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
        if any(item.at_home for spec in specs for item in spec.reads):
            specs = [spec.at(self.replica.namespace) for spec in specs]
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
        self.probes.checks.append(self._findings)
        self.probes.latch = any(spec.load for spec in specs)
        self.listeners = [Listener(options.listen, self.routes())] if options.listen else []
        self._declared = list(self.engine.controllers)
        self._loaders: list[Loader] = []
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
            if self.options.check_permissions:
                self._spawn(self._check_permissions())
            lifespan = await self._enter_lifespans(stack)
            stack.push_async_callback(self._cancel_tasks)
            self._start(lifespan)
            stack.push_async_callback(self._stop)
            log.info("%s is running against %s", self.operator.name, config.server)
            self.leadership.start(config, self.replica, self._activate, self._lost)
            try:
                await asyncio.shield(self._writer.crashed)
            finally:
                stack.callback(self._raise_any_crash)

    def _raise_any_crash(self) -> None:
        """A request to stop must not hide a failure that came just before it."""
        if self._writer.crashed.done():
            self._writer.crashed.result()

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
        self._events = EventRecorder(client, engine.operator, engine.stats, self.options.events)
        self.finalizers = ObsoleteFinalizers(engine, client, self.operator._specs.values())
        watches = Watches(engine.cache, client, self.options.watch_timeout, engine.stats)
        self.runners = {
            controller.name: EffectRunner(controller, client, lifespan)
            for controller in engine.controllers
            if controller.spec.effect is not None and controller.spec.load is None
        }
        self._start_loaders(lifespan)
        engine.record = self._record
        engine.rediscover = watches.rediscover
        engine.effect_due = lambda subject: self.runners[subject.controller.name].due(subject)
        engine.subject_removed = self._subject_removed
        engine.controller_added = lambda controller: self._controller_added(controller, lifespan)
        engine.controller_removed = self._controller_removed
        self.operator._wakers.append(self._wake)
        self._spawn(watches.run())
        self._spawn(self._events.run())
        self.running = True

    async def _check_permissions(self) -> None:
        from kubekin._manifests.permissions import footprint_of
        from kubekin._runtime.access import report_missing_permissions

        options, replica = self.options, self.replica
        footprint = footprint_of(
            self.operator,
            self.operations,
            self.engine.settings,
            options.limits,
            replica.namespace,
            leader_elect=options.leader_elect,
        )
        pod = replica.id if replica.is_pod else None
        footprint = footprint._replace(pod=pod, lease_name=options.lease_name)
        await report_missing_permissions(self.client, footprint)

    def _start_loaders(self, lifespan: Lifespan) -> None:
        client, retries = self.client, self.options.readiness_retries
        for each in self.engine.controllers:
            if each.spec.load is not None:
                loader = Loader(each, client, lifespan, self.replica, self.operations, retries)
                self.runners[each.name] = loader
                self._loaders.append(loader)
        self._reporting = Reporting(self._loaders, client, self.replica)
        if self._loaders:
            self.gauges.append(self._reporting.gauge)
            self._spawn(self._reporting.run(probed=bool(self.listeners)))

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
        for loader in self._loaders:
            yield from loader.tracker.findings()
        # Where replicas load, a tracker decides how long a failure blocks.
        strict = not self.probes.latch
        yield from watch_findings(self.engine, self._declared, strict=strict)
        for problem in self.leadership.problems():
            yield Finding(problem, strict)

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
        if patience:
            await self._reporting.stop()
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

    def _controller_added(self, controller: Controller, lifespan: Lifespan) -> None:
        if controller.spec.effect is not None:
            runner = self.runners[controller.name] = EffectRunner(controller, self.client, lifespan)
            if self.running:
                runner.activate()  # nothing falls due until its controller is activated

    def _controller_removed(self, controller: Controller) -> None:
        if (runner := self.runners.pop(controller.name, None)) is not None:
            runner.abandon()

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
