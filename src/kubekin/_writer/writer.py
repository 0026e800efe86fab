"""Drives the engine on the event loop, and sends its requests."""

import asyncio
import logging
import time

from kubekin._client.client import Client
from kubekin._engine.engine import Engine
from kubekin._engine.reports import Ref
from kubekin._engine.target import Request
from kubekin._errors import KubekinError

log = logging.getLogger("kubekin")

CONCURRENCY = 16
_SLICE = 0.02  # seconds of evaluation between looks at the network


class Writer:
    def __init__(self, engine: Engine, client: Client) -> None:
        self._engine = engine
        self._client = client
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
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
            if not self._tasks and not engine.ledger.queue:
                break
            await asyncio.sleep(0.005)
        self._stopped = True
        if self._timer is not None:
            self._timer.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._pump)

    def _pump(self) -> None:
        self._woken = False
        if self._stopped:
            return
        until = time.monotonic() + _SLICE
        try:
            while request := self._engine.advance(until, may_write=len(self._tasks) < CONCURRENCY):
                self._tasks.add(self._loop.create_task(self._perform(request)))
        except Exception as error:
            # The engine's state is unknown now. A restart is safe; going on might not be.
            self._stopped = True
            self.crashed.set_exception(error)
            return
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
            if request.writes and log.isEnabledFor(logging.INFO):
                _log_write(request)
        except KubekinError as error:
            result = error
        except Exception as error:
            result = KubekinError(f"{type(error).__name__} while sending the request")
            log.debug("a request failed", exc_info=True)
        finally:
            self._tasks.discard(asyncio.current_task())
        self._engine.ledger.finish(request, result)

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


def _log_write(request: Request) -> None:
    if request.subresource:
        did = "wrote the status of"
    elif request.verb == "delete":
        did = "deleted"
    else:
        did = "updated" if "uid" in request.body["metadata"] else "created"
    target = request.target
    subject = next(iter(request.subjects or target.claims), "")
    where = {"controller": target.controller.name, "subject": str(subject)}
    log.info("%s %s", did, Ref(target.view.kind, *target.key), extra=where)
