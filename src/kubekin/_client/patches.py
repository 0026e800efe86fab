"""Keep-alive HTTP/1.1 connections for PATCH, which is nearly all that a busy operator sends.

aiohttp would spend more CPU on each than the engine does. It still carries all else, and any patch
that is large or goes through a proxy.

Guarantees
- A patch is sent at most once.
- A connection is used again only after a whole answer, so none is taken for another's.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from typing import cast

import aiohappyeyeballs
from yarl import URL

from kubekin._client.answers import Answer, AnswerReader, NotHttpError
from kubekin._errors import KubekinError

CONNECT_SECONDS = 10.0
IDLE_SECONDS = 15.0  # a connection that rests longer may have been dropped on the way, silently

_NEXT_ADDRESS_SECONDS = 0.25
_MOST_HEADER_SETS = 8
_MESSAGE = b"PATCH %b HTTP/1.1\r\n%bContent-Length: %d\r\n\r\n%b"

Headers = tuple[tuple[str, str], ...]


class PatchPool:
    """`before_write` is called with a connection in hand, and the patch leaves in the same step."""

    def __init__(
        self, server: URL, server_name: str | None, limit: int, before_write: Callable[[], None]
    ) -> None:
        self._server = server
        self._server_name = server_name or (server.raw_host or "").rstrip(".")
        self._prefix = server.raw_path.rstrip("/")
        self._before_write = before_write
        self._turns = asyncio.Semaphore(limit)
        self._header_lines: dict[Headers, bytes] = {}
        self._open: set[_Connection] = set()
        self._idle: list[_Connection] = []
        self._sweeping: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._closed = False

    def close(self) -> None:
        self._closed = True
        if self._sweeping is not None:
            self._sweeping.cancel()
        for connection in list(self._open):
            connection.abort()

    async def send(self, tls: ssl.SSLContext, target: str, headers: Headers, body: bytes) -> Answer:
        """`target` is an escaped path with its query."""
        if (lines := self._header_lines.get(headers)) is None:
            if len(self._header_lines) > _MOST_HEADER_SETS:  # tokens rotate
                self._header_lines.clear()
            host = ("Host", self._server.host_port_subcomponent or "")
            lines = self._header_lines[headers] = _lines((host, *headers))
        path = (self._prefix + target).encode("ascii")
        message = _MESSAGE % (path, lines, len(body), body)
        async with self._turns:
            connection = self._reuse(tls) or await self._connect(tls)
            try:
                self._before_write()
                return await connection.exchange(message)
            finally:
                self._release(connection)

    def _reuse(self, tls: ssl.SSLContext) -> "_Connection | None":
        while self._idle:
            connection = self._idle.pop()
            if connection.tls is tls and connection.reusable:
                return connection
            connection.abort()
        return None

    def _release(self, connection: "_Connection") -> None:
        if not connection.reusable:
            connection.abort()
            return
        connection.idle_since = self._loop.time()
        self._idle.append(connection)
        if self._sweeping is None:
            self._sweeping = self._loop.call_later(IDLE_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._sweeping = None
        while self._idle:
            left = self._idle[0].idle_since + IDLE_SECONDS - self._loop.time()
            if left > 0:
                self._sweeping = self._loop.call_later(left, self._sweep)
                return
            self._idle.pop(0).abort()

    async def _connect(self, tls: ssl.SSLContext) -> "_Connection":
        server, secure = self._server, self._server.scheme == "https"
        async with asyncio.timeout(CONNECT_SECONDS):
            addresses = await self._loop.getaddrinfo(
                server.raw_host, server.port, type=socket.SOCK_STREAM
            )
            connected = await aiohappyeyeballs.start_connection(
                addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
            )
            _, connection = await self._loop.create_connection(
                lambda: _Connection(tls, self._open),
                sock=connected,
                ssl=tls if secure else None,
                server_hostname=self._server_name if secure else None,
            )
        if self._closed:
            connection.abort()
            raise ConnectionAbortedError
        return connection


def _lines(headers: Headers) -> bytes:
    for name, value in headers:
        if not f"{name}{value}".isprintable():
            raise KubekinError(f"the header {name!r} holds a line break or control character")
    return "".join(f"{name}: {value}\r\n" for name, value in headers).encode()


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, tls: ssl.SSLContext, all_open: set["_Connection"]) -> None:
        self.tls = tls
        self.idle_since = 0.0
        self._all_open = all_open
        self._awaited: tuple[AnswerReader, asyncio.Future[Answer]] | None = None
        self._in_step = True  # every byte so far, either way, was part of a whole exchange

    @property
    def reusable(self) -> bool:
        return self._in_step and not self._transport.is_closing()

    def exchange(self, message: bytes) -> asyncio.Future[Answer]:
        if not self.reusable:
            raise ConnectionError
        self._in_step = False
        self._awaited = AnswerReader(), asyncio.get_running_loop().create_future()
        self._transport.write(message)
        return self._awaited[1]

    def abort(self) -> None:
        self._in_step = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._all_open.add(self)

    def data_received(self, data: bytes) -> None:
        if self._awaited is None:  # nobody asked: a load balancer's farewell, perhaps
            self.abort()
            return
        reader = self._awaited[0]
        try:
            reader.feed(data)
        except NotHttpError as error:
            self._settle(error)
            return
        if reader.answer is not None:
            # A refusal can come while the patch is still on its way.
            self._in_step = reader.keeps_alive and not self._transport.get_write_buffer_size()
            self._settle(reader.answer)

    def connection_lost(self, error: Exception | None) -> None:
        self._in_step = False
        self._all_open.discard(self)
        if self._awaited is not None:
            reader = self._awaited[0]
            if error is None:
                reader.feed_end()
            self._settle(reader.answer or ConnectionError())

    def _settle(self, outcome: Answer | Exception) -> None:
        assert self._awaited is not None
        future, self._awaited = self._awaited[1], None
        if future.cancelled():
            return
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
