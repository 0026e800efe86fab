"""Leader election on a Lease, by the rules that client-go follows.

Guarantees
- Expiry is judged by how long *we* have seen the Lease unchanged, so clocks need not agree.
- The Lease is renewed from a thread of its own, however busy the main loop is.
- `fence` raises from a deadline that comes before anyone else may take the Lease, and for good.

Caveat: a Lease stops no request that has already been sent.
"""

import asyncio
import contextlib
import logging
import math
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from kubekin._client.client import Client
from kubekin._client.settings import ClusterConfig
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import ApiResource, Json

log = logging.getLogger("kubekin")

LEASES = ApiResource("coordination.k8s.io/v1", "Lease", "leases", True, False)
_LONGEST_LOOK = 1.0  # a standby looks at least this often, to notice a release
_RELEASE_SECONDS = 3.0
_MANAGER = "kubekin"


class Timing(NamedTuple):
    duration: float = 15.0  # others wait this long after the last renewal that they saw
    renew_deadline: float = 10.0  # we stop this long after sending the last one that landed
    retry: float = 2.0

    @classmethod
    def lasting(cls, seconds: float) -> "Timing":
        """The default proportions, for another duration."""
        return cls(seconds, seconds * 2 / 3, seconds * 2 / 15)


class LeaseLostError(KubekinError):
    """Another replica may be writing now."""


def _uptime() -> float:
    """Unlike `time.monotonic`, it goes on while the machine is suspended."""
    clock = getattr(time, "CLOCK_BOOTTIME", None) or getattr(time, "CLOCK_MONOTONIC", None)
    return time.monotonic() if clock is None else time.clock_gettime(clock)


class Lease:
    """One campaign: it is won at most once. `acquired` and `lost` run on the loop of `start`."""

    def __init__(
        self,
        config: ClusterConfig,
        *,
        name: str,
        namespace: str,
        identity: str,
        timing: Timing,
        acquired: Callable[[], None],
        lost: Callable[[BaseException], None],
    ) -> None:
        self.name = name
        self.namespace = namespace
        self.identity = identity
        self.holder = ""  # as last seen
        self.problem: str | None = None  # why the last attempt failed
        self.campaigning = True  # False: keep the Lease if it is held, but do not take it
        self._config = config
        self._timing = timing
        self._acquired = acquired
        self._lost = lost
        self._deadline: float | None = None  # None until it is acquired
        self._over: str | None = None  # why we may never write again
        self._seen: Json | None = None
        self._expires_at = 0.0  # when the holder's time runs out, by our clock
        self._term = timing.duration  # the holder's own duration
        self._stopping: Future[None] = Future()
        self._ended: Future[None] = Future()
        self._ended.set_running_or_notify_cancel()

    def __str__(self) -> str:
        return f"the Lease {self.namespace}/{self.name}"

    @property
    def held(self) -> bool:
        return self._over is None and self._deadline is not None and _uptime() < self._deadline

    def fence(self) -> None:
        """Raise if the Lease was ours and may no longer be. Any thread may call it."""
        if self._deadline is not None and not self.held:
            cause = f" ({self.problem})" if self.problem else ""
            self._lose(f"it was not renewed within {self._timing.renew_deadline:.3g} s{cause}")
            raise LeaseLostError(self._over)

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._serve, name=f"lease {self.name}", daemon=True).start()

    def stop(self) -> asyncio.Future[None]:
        """End the campaign and release the Lease, awaited or not. Only after the last write."""
        self._stopping.set_result(None)
        return asyncio.wrap_future(self._ended)

    def _lose(self, why: str) -> None:
        if self._over is None:
            self._over = f"lost {self}: {why}; stopping, since another replica may lead now"
            self._tell(self._lost, LeaseLostError(self._over))

    def _tell(self, callback: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback, *arguments)

    def _serve(self) -> None:
        try:
            asyncio.run(self._run())
        except BaseException as error:
            self._over = self._over or f"{self} is no longer renewed"
            self._tell(self._lost, error)
        finally:
            self._ended.set_result(None)

    async def _run(self) -> None:
        async with Client(self._config, timeout=self._timing.renew_deadline / 2) as self._client:
            campaign = asyncio.create_task(self._campaign())
            stopping = asyncio.wrap_future(self._stopping)
            await asyncio.wait([campaign, stopping], return_when=asyncio.FIRST_COMPLETED)
            campaign.cancel()
            with contextlib.suppress(asyncio.CancelledError, LeaseLostError):
                await campaign
            if self._over is None:
                self._over = f"{self} was released"
                await self._release()

    async def _campaign(self) -> None:
        while self._deadline is None:
            await self._attempt(self._acquire, self._timing.renew_deadline)
            left = self._expires_at - _uptime()
            look = min(self._timing.retry, _LONGEST_LOOK)
            await asyncio.sleep(left if 0 < left < look else look)
        self._client.before_write = self.fence
        while True:
            self.fence()
            await self._attempt(self._renew, self._deadline - _uptime())
            self.fence()
            await asyncio.sleep(min(self._timing.retry, self._deadline - _uptime()))

    async def _attempt(self, step: Callable[[], Awaitable[None]], seconds: float) -> None:
        problem = None
        try:
            async with asyncio.timeout(seconds):
                await step()
        except LeaseLostError:
            raise
        except TimeoutError:
            problem = "the server did not answer"
        except KubekinError as error:
            if not (isinstance(error, ApiError) and error.status == 409):  # someone was quicker
                problem = str(error)
        if problem is not None and problem != self.problem:
            log.warning("cannot %s %s: %s", "renew" if self._deadline else "take", self, problem)
        self.problem = problem

    async def _acquire(self) -> None:
        before = self.holder
        await self._read()
        if self.holder not in ("", self.identity) and _uptime() < self._expires_at:
            if self.holder != before:
                log.info("standing by: %s holds %s", self.holder, self)
        elif self.campaigning:
            await self._claim()
            log.info("leading: took %s", self)
            self._tell(self._acquired)

    async def _renew(self) -> None:
        try:
            await self._claim()
        except ApiError as error:
            if error.status not in (404, 409, 422):
                raise
            await self._read()
            if self.holder == self.identity:
                await self._claim()
            else:
                self._lose(f"{self.holder} holds it" if self.holder else "it was cleared")

    async def _read(self) -> None:
        self._see(await self._client.get(LEASES, self.namespace, self.name))

    def _see(self, raw: bytes | None) -> None:
        if raw is None:
            # Its holder may have renewed it unseen just before, so a whole term has to run out.
            if self._seen is not None:
                self._expires_at = _uptime() + self._term
            self._seen = None
            if self.holder == self.identity:
                self.holder = ""
            return
        lease: Json = msgspec.json.decode(raw)
        spec = lease.setdefault("spec", {})
        if self._seen is None or spec != self._seen["spec"]:
            self._term = float(spec.get("leaseDurationSeconds") or self._timing.duration)
            self._expires_at = _uptime() + self._term
        self._seen, self.holder = lease, spec.get("holderIdentity", "")

    async def _claim(self) -> None:
        now = _micro_time()
        spec = {"renewTime": now, "leaseDurationSeconds": math.ceil(self._timing.duration)}
        if self._seen is None or self.holder != self.identity:
            turns = self._seen["spec"].get("leaseTransitions", 0) + 1 if self._seen else 0
            spec |= {"holderIdentity": self.identity, "acquireTime": now, "leaseTransitions": turns}
        sent = _uptime()
        await self._write(spec)
        self.fence()  # a late answer must not revive what has been refused meanwhile
        self._deadline = sent + self._timing.renew_deadline

    async def _write(self, spec: Json) -> None:
        """Guarded by the version last seen, so that of two candidates only one succeeds."""
        if self._seen is None:
            body = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "spec": spec}
            body["metadata"] = {"name": self.name}
            raw = await self._client.create(LEASES, self.namespace, body, manager=_MANAGER)
        else:
            body = {**self._seen, "spec": {**self._seen["spec"], **spec}}
            raw = await self._client.replace(
                LEASES, self.namespace, self.name, body, manager=_MANAGER
            )
        self._see(raw)

    async def _release(self) -> None:
        self._client.before_write = lambda: None
        spec = {"holderIdentity": "", "leaseDurationSeconds": 1, "renewTime": _micro_time()}
        try:
            async with asyncio.timeout(_RELEASE_SECONDS):
                for last in (False, True):  # a claim that was cut short may land in between
                    await self._read()
                    if self.holder != self.identity:
                        return
                    try:
                        await self._write(spec)
                    except ApiError as error:
                        if last or error.status != 409:
                            raise
                    else:
                        log.info("released %s", self)
                        return
        except (KubekinError, TimeoutError) as error:
            if self._deadline is not None:
                why = str(error) or "the server did not answer"
                log.warning("cannot release %s, so it must expire: %s", self, why)


def _micro_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
