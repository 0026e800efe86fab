"""List a collection and follow its changes, through every kind of interruption."""

import asyncio
import random
import time
from collections.abc import Callable
from typing import Protocol

import msgspec

from kubekin._client.bodies import decode
from kubekin._client.client import Client
from kubekin._client.lists import latest_version
from kubekin._client.paths import collection_path, with_query
from kubekin._client.refusals import Refusal, refusal, unreachable
from kubekin._client.transport import Stream
from kubekin._errors import ApiError, KindNotServedError, KubekinError, UnreachableError
from kubekin._model.kinds import ApiResource

FIRST_DELAY = 0.1
MAX_DELAY = 10.0
MAX_EVENT_BYTES = 64 * 2**20

_MAX_TOLD_DELAY = 600.0
_MAX_GRACE = 15.0
# A watch that stays open this long has worked, even if it brought nothing.
_STEADY_SECONDS = 2.0
_FRUITLESS_ROUNDS = 3


class Sink(Protocol):
    """Where a collection's changes go. A `raw` is a view of a larger buffer: copy it to keep it."""

    def list_started(self) -> None:
        """A list begins. Forget the items of one that did not finish."""

    def list_item(self, raw: msgspec.Raw, /) -> None: ...

    def list_finished(self, resource_version: str, /) -> None:
        """The items since `list_started` are all that exist. The version may have gone back."""

    def changed(self, raw: msgspec.Raw, /) -> str:
        """An object was added or modified. Return its resourceVersion."""

    def deleted(self, raw: msgspec.Raw, /) -> str:
        """An object was deleted or left the selector. Return its resourceVersion."""

    def resumed(self) -> None:
        """A watch is open again after `failed`."""

    def failed(self, error: KubekinError, /) -> None:
        """An attempt failed, so what the sink holds may be out of date."""


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Version(msgspec.Struct, rename="camel"):
    resource_version: str


class _Bookmark(msgspec.Struct):
    metadata: _Version


_EVENT = msgspec.json.Decoder(_Event)
_BOOKMARK = msgspec.json.Decoder(_Bookmark)


async def follow(
    client: Client,
    resource: ApiResource,
    sink: Sink,
    *,
    namespace: str = "",
    labels: str = "",
    fields: str = "",
    timeout: float = 300.0,
    restarted: Callable[[], None] = lambda: None,
) -> None:
    """Feed `sink` until cancelled, or until the kind is no longer served.

    Each watch is renewed within `timeout` seconds; a silent one is given up a little later.
    `restarted` is called for each one that fails or ends before its time.
    """
    await _Follower(client, resource, sink, namespace, labels, fields, timeout).run(restarted)


class _Backoff:
    count = 0

    def next_delay(self) -> float:
        delay = min(FIRST_DELAY * 2.0 ** min(self.count, 20), MAX_DELAY)
        self.count += 1
        return delay * random.uniform(0.5, 1)


class _Follower:
    def __init__(
        self,
        client: Client,
        resource: ApiResource,
        sink: Sink,
        namespace: str,
        labels: str,
        fields: str,
        timeout: float,
    ) -> None:
        self._client = client
        self._resource = resource
        self._sink = sink
        self._namespace = namespace
        self._labels = labels
        self._fields = fields
        self._timeout = timeout
        self._subject = f"the watch of {resource.plural}"
        self._version: str | None = None  # None: a list is due
        self._interrupted = False  # the store may have been restored since
        self._failing = False
        self._setbacks = _Backoff()
        self._relists = _Backoff()  # apart, so that the relist after a long outage is prompt

    async def run(self, restarted: Callable[[], None]) -> None:
        while True:
            try:
                await self._catch_up()
                pause = 0.0 if await self._watch() else self._setbacks.next_delay()
            except KubekinError as error:
                if isinstance(error, ApiError) and error.status == 404:
                    self._sink.failed(self._not_served())
                    return
                pause = self._start_over(error) if _lost_place(error) else self._retry(error)
            if pause:
                restarted()
            await asyncio.sleep(pause)

    def _start_over(self, error: KubekinError) -> float:
        # Routine, unless one list after another expires before it is finished.
        if self._version is None and self._relists.count >= _FRUITLESS_ROUNDS:
            self._fail(error)
        self._version = None
        return self._relists.next_delay()

    def _retry(self, error: KubekinError) -> float:
        self._fail(error)
        if not (isinstance(error, ApiError) and error.status in (401, 403, 429)):
            self._interrupted = True
        told = error.retry_after if isinstance(error, Refusal) else None
        return min(told or 0, _MAX_TOLD_DELAY) + self._setbacks.next_delay()

    def _fail(self, error: KubekinError) -> None:
        self._failing = True
        self._sink.failed(error)

    def _not_served(self) -> KindNotServedError:
        return KindNotServedError(
            f"the server no longer serves {self._resource.kind} ({self._resource.api_version}): "
            "install its CRD"
        )

    async def _catch_up(self) -> None:
        if self._version is not None and self._interrupted:
            # A watch from a version that the store has not reached is silent, not refused.
            latest = await latest_version(
                self._client.transport, self._resource, self._namespace, self._fields
            )
            if _is_before(latest, self._version):
                self._version = None
        self._interrupted = False
        if self._version is None:
            self._version = await self._list()

    async def _list(self) -> str:
        self._sink.list_started()
        version = ""
        async for items, version in self._client.pages(  # noqa: B007
            self._resource, namespace=self._namespace, labels=self._labels, fields=self._fields
        ):
            items.reverse()
            while items:  # emptied, so that this page is free before the next one is read
                self._sink.list_item(items.pop())
            await asyncio.sleep(0)
        self._sink.list_finished(version)
        return version

    async def _watch(self) -> bool:
        """Read one watch to its end, and say whether it ran for its full time."""
        seconds = max(1, int(self._timeout * random.uniform(0.7, 1)))
        deadline = seconds + min(max(1, self._timeout / 4), _MAX_GRACE)
        start_version = self._version
        target = with_query(
            collection_path(self._resource, self._namespace, across=True),
            watch="true",
            allowWatchBookmarks="true",
            resourceVersion=start_version,
            timeoutSeconds=seconds,
            labelSelector=self._labels,
            fieldSelector=self._fields,
        )
        with await self._client.transport.open_stream(target, deadline) as stream:
            opened = time.monotonic()
            if self._failing:
                self._failing = False
                self._sink.resumed()
            try:
                async with asyncio.timeout(deadline):
                    whole = await self._read(stream)
            except TimeoutError as error:
                raise unreachable(self._client.config.server, error) from None
            finally:
                lasted = time.monotonic() - opened
                if lasted >= min(_STEADY_SECONDS, seconds * 0.9):
                    self._setbacks.count = self._relists.count = 0
        if whole and lasted >= seconds * 0.9:
            return True
        # Load balancers cut watches as a matter of course: the next attempt shows any real fault.
        self._interrupted = True
        if self._version != start_version:
            self._setbacks.count = 0
        elif self._setbacks.count >= _FRUITLESS_ROUNDS:
            raise UnreachableError(
                f"{self._subject} keeps ending at once; check any proxy in front of "
                f"{self._client.config.server}"
            )
        return False

    async def _read(self, stream: Stream) -> bool:
        """Deliver each complete line, and say whether the stream ended in good order."""
        unfinished = bytearray()
        while True:
            try:
                chunk = await stream.read()
            except OSError:
                return False
            if not chunk:
                return not unfinished
            *lines, rest = chunk.split(b"\n")
            if lines and unfinished:
                lines[0] = b"".join((unfinished, lines[0]))
                unfinished.clear()
            unfinished += rest
            for line in lines:
                if line and not line.isspace():
                    self._deliver(line)
            if len(unfinished) > MAX_EVENT_BYTES:
                self._version = None
                raise KubekinError(f"{self._subject} sent an endless line; check any proxy")
            if len(lines) > 1:
                await asyncio.sleep(0)  # `read` does not yield while data is waiting

    def _deliver(self, line: bytes) -> None:
        # An event that cannot be read must not be skipped: only a list can make up for it.
        version, self._version = self._version, None
        event = decode(_EVENT, line, self._subject)
        match event.type:
            case "ADDED" | "MODIFIED":
                self._version = self._sink.changed(event.object) or version
            case "DELETED":
                self._version = self._sink.deleted(event.object) or version
            case "BOOKMARK":
                bookmark = decode(_BOOKMARK, bytes(event.object), self._subject)
                self._version = bookmark.metadata.resource_version or version
            case "ERROR":
                self._version = version
                raise refusal(None, bytes(event.object))
            case _:
                raise KubekinError(f"{self._subject} sent an event of an unknown type")


def _lost_place(error: KubekinError) -> bool:
    """Our version is too old for the server, or too new."""
    return isinstance(error, ApiError) and (
        error.status == 410 or "ResourceVersionTooLarge" in error.causes
    )


def _is_before(version: str, other: str) -> bool:
    return version.isdecimal() and other.isdecimal() and int(version) < int(other)
