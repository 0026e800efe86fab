"""A running operator that can be killed and hurried. All reaching into the runtime is here."""

import asyncio
import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from kubekin._cache.source import Source
from kubekin._cache.view import Gap
from kubekin._engine import marks
from kubekin._engine.subject import Subject
from kubekin._engine.timers import Clock
from kubekin._errors import PermanentError, TemporaryError
from kubekin._model.struct import Struct
from kubekin._operator import Operator
from kubekin._runtime.background import Running
from kubekin.testing._relay.requests import Request

_PATIENCE = 30.0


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


class Mortal(Running):
    def __init__(self, operator: Operator, kubeconfig: Path, settings: Struct | None) -> None:
        super().__init__(operator, kubeconfig, settings=settings)
        self.stalled: Collection[Stream] = ()  # `catch_up` does not wait for these
        self._clock = self._instance.engine.clock = _FastClock()
        self._raised: dict[Subject, BaseException | None] = {}  # in each one's last run
        self._instance.engine.ran = self._raised.__setitem__

    def crashes(self) -> list[str]:
        """The subjects whose last run raised something that the author did not plan for."""
        return [
            f"  {subject.controller.name}, for {subject}: {subject.failure}"
            for subject, error in list(self._raised.items())
            if subject.failure
            and not (subject.removed or (subject.terminating and not subject.controller.finalizer))
            and not isinstance(error, TemporaryError | PermanentError)
        ]

    def may_repeat(self, write: Request) -> bool:
        """Effects and lifespans run after each start, and so do their writes and Events."""
        instance = self._instance
        if write.resource == "events":
            return bool(instance.runners)
        names = (*instance.runners, "lifespan")
        managers = [marks.manager(instance.operator.name, name) for name in names]
        return write.query.get("fieldManager") in managers

    def is_election(self, request: Request) -> bool:
        return request.resource == "leases" and request.name in self._instance.leadership.groups

    def kill(self) -> None:
        """Any thread may call it. Nothing begun is finished."""

        def halt() -> None:
            if self._instance.running:
                self._instance._lost(_KilledError())
            else:
                self._task.cancel()

        self._on_its_loop(halt)

    def await_end(self) -> None:
        concurrent.futures.wait([self._ended], _PATIENCE)

    def catch_up(self) -> concurrent.futures.Future[None]:
        """Wait until it has acted on all that it may see, or has ended. Gives how that went."""
        settled: concurrent.futures.Future[None] = concurrent.futures.Future()

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                error = task.exception()
                settled.set_exception(error) if error else settled.set_result(None)

        self._on_its_loop(
            lambda: asyncio.create_task(self._settle(_PATIENCE)).add_done_callback(ended)
        )
        either = [settled, self._ended]
        done, _ = concurrent.futures.wait(either, return_when=concurrent.futures.FIRST_COMPLETED)
        return done.pop()

    def hurry(self) -> bool:
        """Move its clock past every retry and damped write, and say whether any was waiting."""
        hurried: concurrent.futures.Future[bool] = concurrent.futures.Future()

        def skip() -> None:
            engine = self._instance.engine
            deadlines = [*engine.ledger.timers._deadlines.values()]
            deadlines += engine.retries._deadlines.values()
            deadlines += [at for each, at in engine.timers._deadlines.items() if each.failures]
            if deadlines:
                self._clock.ahead += max(max(deadlines) - self._clock.monotonic(), 0)
                engine.wake()
            # One may have fallen due by itself since the operator last rested.
            hurried.set_result(bool(deadlines) or not self._instance.idle)

        self._on_its_loop(skip)
        return hurried.result(_PATIENCE)

    def _on_its_loop(self, function: Callable[[], object]) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(function)

    async def _is_behind(self, source: Source) -> bool:
        """A stalled watch is not waited for, and one that is recovering is."""
        stream = Stream(source.resource.plural, source.namespace, str(source.labels), source.fields)
        if stream in self.stalled or Gap(source.problem).refused:
            return False
        return source.problem is not None or not await self._is_current(source)
