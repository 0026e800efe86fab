"""One connection, which carries one exchange at a time."""

import asyncio
import ssl
from collections.abc import Callable
from typing import cast

from kubekin._client.http.answer import Answer, NotHttpError

_MOST_UNREAD = 2**19  # beyond this, a stream waits for its reader
_SENT_AT_ONCE = 2**16


class Connection(asyncio.BufferedProtocol):
    """`buffer` may be shared, since what is read into it is parsed at once."""

    _transport: asyncio.Transport

    def __init__(
        self, tls: ssl.SSLContext, buffer: memoryview, lost: Callable[["Connection"], None]
    ) -> None:
        self.tls = tls
        self.idle_since = 0.0
        self._buffer = buffer
        self._lost = lost
        self._answer: Answer | None = None  # while more of it is to come
        self._in_step = True  # every byte so far, either way, was part of a whole exchange
        self._failure: OSError | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._enough = 0.0
        self._sent = 0
        self._paused = False

    @property
    def reusable(self) -> bool:
        return self._in_step and self._failure is None and not self._transport.is_closing()

    def send(self, message: bytes, *, bodiless: bool = False) -> Answer:
        if not self.reusable:
            raise ConnectionError
        self._in_step, self._sent = False, len(message)
        self._answer = answer = Answer(bodiless=bodiless)
        self._transport.write(message)
        return answer

    async def receive(self, answer: Answer, enough: float) -> None:
        """Wait until the answer is complete, or its head and `enough` of its body are here."""
        self._enough = enough
        while not self._suffices(answer):
            if self._failure is not None:
                raise self._failure
            self._waiter = asyncio.get_running_loop().create_future()
            self._pause(False)
            try:
                await self._waiter
            finally:
                self._waiter = None

    async def secure(self, server_name: str) -> None:
        """Begin TLS in the tunnel that a proxy has just granted."""
        if self._failure is not None:
            raise self._failure
        loop = asyncio.get_running_loop()
        inner = await loop.start_tls(self._transport, self, self.tls, server_hostname=server_name)
        if inner is None:
            raise ConnectionError
        self._transport, self._in_step = inner, True

    def abort(self, failure: OSError | None = None) -> None:
        if self._failure is None:
            self._fail(failure or ConnectionError())
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, size_hint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, size: int) -> None:
        answer = self._answer
        if answer is None:  # nobody asked: a load balancer's farewell, perhaps
            self.abort()
            return
        try:
            answer.feed(self._buffer[:size])
        except NotHttpError as error:
            self.abort(error)
            return
        if answer.complete:
            self._answer = None
            self._pause(False)
            # A refusal can come while a long request is still on its way, and the next would queue
            # behind the rest of it.
            early = answer.status >= 300 and self._sent > _SENT_AT_ONCE
            self._in_step = answer.keeps_alive and not early
        elif self._waiter is None and answer.waiting > _MOST_UNREAD:
            self._pause(True)
        if self._suffices(answer):
            self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        if self._failure is None:
            if self._answer is not None and error is None:
                self._answer.feed_end()
            self._fail(error if isinstance(error, OSError) else ConnectionError())

    def _suffices(self, answer: Answer) -> bool:
        return answer.complete or (answer.status > 0 and answer.waiting >= self._enough)

    def _fail(self, failure: OSError) -> None:
        self._failure, self._answer = failure, None
        self._lost(self)
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _pause(self, paused: bool) -> None:
        if paused != self._paused and self._failure is None:
            self._paused = paused
            (self._transport.pause_reading if paused else self._transport.resume_reading)()
