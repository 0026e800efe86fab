"""Records Events. Losing one is better than slowing a write, so this is best-effort.

An Event's name is a hash of what it says. So a restart finds the Events that are already there
and writes nothing, and a repeat raises a count.
"""

import asyncio
import logging
import re
import time
from collections import OrderedDict
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from kubekin._client.client import Client
from kubekin._engine import marks
from kubekin._engine.reports import Notice, Ref, Stats, in_terminating_namespace
from kubekin._engine.status.values import shortened
from kubekin._errors import ApiError, KubekinError
from kubekin._model.kinds import ApiResource, Json
from kubekin._model.wire import timestamp

log = logging.getLogger("kubekin")

_EVENTS = ApiResource("v1", "Event", "events", True, False)
_WORKERS = 2
_MOST_PENDING = 10_000
_LONGEST_MESSAGE = 1024
_ATTEMPTS = 4
_MOST_BUDGETS = 4096


class Budget(NamedTuple):
    """For one object: so many Events at once, and then one in each `refill` seconds."""

    burst: int = 25
    refill: float = 10.0


class EventRecorder:
    def __init__(self, client: Client, operator: str, stats: Stats, budget: Budget) -> None:
        self._budget = budget
        self._client = client
        self._operator = operator
        self._stats = stats
        self._pending: OrderedDict[Notice, bool] = OrderedDict()
        self._sending: set[Notice] = set()
        self._arrived = asyncio.Event()
        self._spent_until: OrderedDict[Ref, float] = OrderedDict()
        self._complained = False

    @property
    def idle(self) -> bool:
        return not self._pending and not self._sending

    def record(self, notice: Notice, again: bool) -> None:
        """`again` is False for what may have been true, and said, before this process began."""
        if notice in self._pending or notice in self._sending:
            return
        if len(self._pending) >= _MOST_PENDING or not self._afford(notice.about):
            self._stats.count("events", "dropped")
            return
        self._pending[notice] = again
        self._arrived.set()

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_WORKERS)))

    def _afford(self, about: Ref) -> bool:
        now = time.monotonic()
        spent_until = max(self._spent_until.pop(about, now), now)
        burst, refill = self._budget
        affordable = spent_until - now < burst * refill
        self._spent_until[about] = spent_until + refill * affordable
        if len(self._spent_until) > _MOST_BUDGETS:
            self._spent_until.popitem(last=False)
        return affordable

    async def _work(self) -> None:
        while True:
            await self._arrived.wait()
            if not self._pending:
                self._arrived.clear()
                continue
            notice, again = self._pending.popitem(last=False)
            self._sending.add(notice)
            try:
                self._stats.count("events", await self._deliver(notice, again))
            finally:
                self._sending.discard(notice)

    async def _deliver(self, notice: Notice, again: bool) -> str:
        for attempt in range(_ATTEMPTS):
            try:
                await self._send(notice, again)
                return "recorded"
            except KubekinError as error:
                status = error.status if isinstance(error, ApiError) else 500
                if status == 403 and not self._complained and not in_terminating_namespace(error):
                    self._complained = True
                    log.warning("cannot record Events: %s", error)
                if status < 500 and status not in (409, 429):
                    break
                await asyncio.sleep(0.2 * 2**attempt)
        return "dropped"

    async def _send(self, notice: Notice, again: bool) -> None:
        about = notice.about
        namespace = about.namespace or "default"
        digest = marks.short_hash(repr((self._operator, about.uid, *notice[1:])), 16)
        stem = re.sub(r"[^a-z0-9]+", "-", about.name.lower())[:200].strip("-") or "event"
        name = f"{stem}.{digest}"
        manager = marks.manager(self._operator, "events")
        now = timestamp(datetime.now(UTC))
        stored = await self._client.get(_EVENTS, namespace, name)
        if stored is None:
            body = self._event(notice, name, now)
            await self._client.create(_EVENTS, namespace, body, manager=manager)
        elif again:
            patch = {"count": msgspec.json.decode(stored).get("count", 1) + 1, "lastTimestamp": now}
            await self._client.merge_patch(_EVENTS, namespace, name, patch, manager=manager)

    def _event(self, notice: Notice, name: str, now: str) -> Json:
        about = notice.about
        return {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": about.kind.api_version,
                "kind": about.kind.kind,
                "namespace": about.namespace,
                "name": about.name,
                "uid": about.uid,
            },
            "type": "Warning" if notice.warning else "Normal",
            "reason": shortened(notice.reason, 128),
            "message": shortened(notice.message, _LONGEST_MESSAGE),
            "source": {"component": self._operator},
            "reportingComponent": marks.manager(self._operator, notice.controller).rstrip("/"),
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
