"""Drives the engine on the event loop, and sends its requests."""

import asyncio
import logging
import time

from kubekin._client.client import Client
from kubekin._engine.engine import Engine
from kubekin._engine.target import Request
from kubekin._errors import KubekinError
from kubekin._writer.journal import Journal

log = logging.getLogger("kubekin")

CONCURRENCY = 16
_SLICE = 0.02  # seconds of evaluation between looks at the network
_GATHER = 0.025  # the longest that a busy writer waits for more answers
_ENOUGH_IN_FLIGHT = 12  # to keep the server busy meanwhile


class Writer:
    def __init__(self, engine: Engine, client: Client) -> None:
        self._engine = engine
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._answers: list[tuple[Request, bytes | KubekinError | None]] = []
        self._journal = Journal()
        self._gathering: asyncio.TimerHandle | None = None
        self._woken = False
        self._timer: asyncio.TimerHandle | None = None
        self._deadline: float | None = None
        self._stopped = False
        self.crashed: asyncio.Future[None] = self._loop.create_future()
        engine.wake = self._wake
        engine.dry_runs = True

    async def stop(self, grace: float) -> None:
        """Finish the batches that have begun, so that no minted value is half-stored."""
        engine = self._engine
        deadline = self._loop.time() + grace
        engine.ledger.finishing = True
        while self._loop.time() < deadline and not self.crashed.done():
            if not engine.ledger.flights and not engine.ledger.queue:
                break
            await asyncio.sleep(0.005)
        self._stopped = True
        self._journal.sum_up()
        if self._timer is not None:
            self._timer.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _wake(self) -> None:
        if self._woken:
            return
        # With a long queue the server is the limit, and work done in bulk costs far less CPU.
        if len(self._tasks) > _ENOUGH_IN_FLIGHT and len(self._engine.ledger.queue) > CONCURRENCY:
            if self._gathering is None:
                self._gathering = self._loop.call_later(_GATHER, self._pump)
        else:
            self._woken = True
            self._loop.call_soon(self._pump)

    def _pump(self) -> None:
        if self._gathering is not None:
            self._gathering.cancel()
            self._gathering = None
        if self._stopped:
            return
        self._woken = True  # what happens in here is seen in here
        until = time.monotonic() + _SLICE
        answers, self._answers = self._answers, []
        try:
            for answer in answers:
                self._engine.ledger.finish(*answer)
            while request := self._engine.advance(until, may_write=len(self._tasks) < CONCURRENCY):
                self._tasks.add(self._loop.create_task(self._perform(request)))
        except Exception as error:
            # The engine's state is unknown now. A restart is safe; going on might not be.
            self._stopped = True
            self.crashed.set_exception(error)
            return
        self._woken = False
        if time.monotonic() >= until:
            self._wake()
        self._set_timer()

    def _set_timer(self) -> None:
        deadline = self._engine.next_deadline
        if deadline != self._deadline:
            if self._timer is not None:
                self._timer.cancel()
            self._deadline = deadline
            if deadline is not None:
                delay = deadline - self._engine.clock.monotonic()
                self._timer = self._loop.call_later(max(delay, 0.001), self._ring)

    def _ring(self) -> None:
        self._deadline = None
        self._wake()

    async def _perform(self, request: Request) -> None:
        result: bytes | KubekinError | None
        try:
            result = await self._send(request)
            if request.writes:
                self._journal.wrote(request)
        except KubekinError as error:
            result = error
        except Exception as error:
            result = KubekinError(f"{type(error).__name__} while sending the request")
            log.debug("a request failed", exc_info=True)
        finally:
            self._tasks.discard(asyncio.current_task())
        self._answers.append((request, result))
        self._wake()

    async def _send(self, request: Request) -> bytes | None:
        client, body, manager = self._client, request.body, request.manager
        place = (request.resource, *request.key)
        match request.verb:
            case "get":
                return await client.get(*place)
            case "apply":
                return await client.apply(
                    *place,
                    body,
                    manager=manager,
                    subresource=request.subresource,
                    dry_run=request.dry_run,
                )
            case "patch":
                return await client.merge_patch(
                    *place, body, manager=manager, subresource=request.subresource
                )
            case "rehearse":
                return await client.create(*place[:2], body, manager=manager, dry_run=True)
            case "delete":
                return await client.delete(
                    *place, uid=body["uid"], resource_version=body["resourceVersion"]
                )
