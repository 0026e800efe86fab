"""One life of an operator, from its start until it is killed.

Each life has a relay of its own, so nothing that outlives it, such as an effect's thread, can reach
the cluster.
"""

import asyncio
import concurrent.futures
import contextlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from kubekin._cache.source import Source
from kubekin._cache.view import Gap
from kubekin._controlplane.traffic import Request
from kubekin._controlplane.waiting import wait
from kubekin._engine import marks
from kubekin._engine.timers import Clock
from kubekin._runtime.background import Running
from kubekin.testing._relay import Relay

Launch: TypeAlias = Callable[[Path], Running]

_SETTLE_TIMEOUT = 30.0


class Stream(NamedTuple):
    """What tells one of an operator's watches from its others."""

    resource: str
    namespace: str
    labels: str
    fields: str

    @classmethod
    def of(cls, request: Request) -> "Stream":
        fields = request.query.get("fieldSelector", "")
        return cls(request.resource, request.namespace, request.labels, fields)

    def __str__(self) -> str:
        limits = ", ".join(filter(None, self[1:]))
        return f"{self.resource} ({limits})" if limits else self.resource


class _KilledError(Exception):
    pass


class _FastClock(Clock):
    ahead = 0.0

    def monotonic(self) -> float:
        return time.monotonic() + self.ahead


class Life:
    def __init__(self, launch: Launch, kubeconfig: Path) -> None:
        self.dead = False
        self.stalled: set[Stream] = set()  # `settle` does not wait for these
        self.writes: list[Request] = []  # that went on to the server
        self.is_fatal: Callable[[Request], bool] = lambda write: False
        self._launch = launch
        self._running: Running | None = None
        self._clock = _FastClock()
        self._last_write: Request | None = None
        self.relay = Relay(kubeconfig).__enter__()
        self.relay.cut(refuse=True, verb=None, where=self._refuses)
        self.relay.lose_response(where=lambda request: request is self._last_write)

    def may_repeat(self, write: Request) -> bool:
        """Effects and lifespans run after each start, and so do their writes and Events."""
        assert self._running is not None
        instance = self._running._instance
        if write.resource == "events":
            return bool(instance.runners)
        names = (*instance.runners, "lifespan")
        managers = [marks.manager(instance.operator.name, name) for name in names]
        return write.query.get("fieldManager") in managers

    def start(self) -> None:
        if self._running is not None or self.dead:
            return
        running = self._running = self._launch(self.relay.kubeconfig)
        running._instance.engine.clock = self._clock
        running._lagging = partial(self._lagging, running)  # type: ignore[method-assign]
        try:
            running.__enter__()
        except Exception:
            if not self.dead:
                raise

    def kill(self) -> None:
        """Any thread may call it. Nothing more is sent, and nothing begun is finished."""

        def halt(running: Running) -> None:
            if running._instance.running:
                running._instance._lost(_KilledError())
            else:
                running._task.cancel()

        if not self.dead:
            self.dead = True
            self._on_its_loop(halt)

    def close(self) -> None:
        self.kill()
        try:
            if self._running is not None:
                concurrent.futures.wait([self._running._ended], _SETTLE_TIMEOUT)
            wait(lambda: all(each.code for each in self.writes), what="the last writes to land")
        finally:
            self.relay.__exit__()

    def settle(self) -> None:
        """Wait until it has acted on all that it may see, or is killed. Raises what crashed it."""
        settled: concurrent.futures.Future[None] = concurrent.futures.Future()

        def begin(running: Running) -> None:
            def ended(task: asyncio.Task[None]) -> None:
                if not task.cancelled():
                    error = task.exception()
                    settled.set_exception(error) if error else settled.set_result(None)

            asyncio.create_task(running._settle(_SETTLE_TIMEOUT)).add_done_callback(ended)

        if self._running is None or self.dead:
            return
        self._on_its_loop(begin)
        either = [settled, self._running._ended]
        done, _ = concurrent.futures.wait(either, return_when=concurrent.futures.FIRST_COMPLETED)
        if not self.dead:
            done.pop().result()

    def hurry(self) -> bool:
        """Move its clock past every retry and damped write, and say whether any was waiting."""
        hurried: concurrent.futures.Future[bool] = concurrent.futures.Future()

        def skip(running: Running) -> None:
            engine = running._instance.engine
            deadlines = list(engine.ledger.timers._deadlines.values())
            deadlines += [at for each, at in engine.timers._deadlines.items() if each.failures]
            if deadlines:
                self._clock.ahead += max(max(deadlines) - self._clock.monotonic(), 0)
                engine.wake()
            hurried.set_result(bool(deadlines))

        self._on_its_loop(skip)
        return hurried.result(_SETTLE_TIMEOUT)

    def _on_its_loop(self, function: Callable[[Running], None]) -> None:
        if self._running is not None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._running._loop.call_soon_threadsafe(function, self._running)

    def _is_election(self, request: Request) -> bool:
        """These are left out of everything. A release stands in for waiting out the Lease."""
        names = self._running._instance.leadership.groups if self._running else ()
        return request.resource == "leases" and request.name in names

    def _refuses(self, request: Request) -> bool:
        if self._is_election(request):
            return False
        if self.dead:
            return True
        if request.is_write:
            self.writes.append(request)
            if self.is_fatal(request):
                self._last_write = request
                self.kill()
        return False

    async def _lagging(self, running: Running) -> Source | None:
        """A stalled watch is not waited for, and one that is recovering is."""
        kinds = running._instance.engine.cache.kinds.values()
        for each in [source for state in kinds for source in state.sources]:
            stream = Stream(each.resource.plural, each.namespace, str(each.labels), each.fields)
            if stream in self.stalled or Gap(each.problem).refused:
                continue
            if each.problem is not None or not await running._is_current(each):
                return each
        return None
