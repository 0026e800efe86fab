"""A relay's server. Everything here runs on the relay's own event loop."""

import asyncio
import gzip
import socket
import ssl
import time
import weakref
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import aiohttp
from aiohttp import web
from yarl import URL

from kubekin._controlplane.kubeconfig import Access
from kubekin.testing._relay.faults import (
    Answer,
    Cut,
    ErrorEvent,
    Fault,
    Hold,
    Hook,
    LoseResponse,
    Stall,
)
from kubekin.testing._relay.requests import Request, name_in, parse

T = TypeVar("T")

_PER_HOP = {"connection", "content-length", "expect", "host", "keep-alive", "transfer-encoding"}
_UPSTREAM_FAILURES = (aiohttp.ClientError, OSError)


@dataclass(eq=False)
class _Stream:
    request: Request
    client: web.BaseRequest
    stalls: list[Fault] = field(default_factory=list)
    # Each entry is when it came, and events, or the end: None if clean, else the failure.
    queue: asyncio.Queue[tuple[float, bytes | Exception | None]] = field(
        default_factory=asyncio.Queue
    )

    def put(self, item: bytes | Exception | None) -> None:
        self.queue.put_nowait((time.monotonic(), item))


class Proxy:
    def __init__(self, upstream: Access) -> None:
        self.requests: list[Request] = []
        self.streams: list[_Stream] = []
        self.errors: list[BaseException] = []
        self._upstream = upstream
        self._faults: list[Fault] = []
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._tasks: set[asyncio.Task[Any]] = set()

    async def start(self, tls: ssl.SSLContext) -> int:
        trust = ssl.create_default_context(cadata=self._upstream.ca.decode())
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=0, socket_factory=self._new_socket),
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._listener = await asyncio.get_running_loop().create_server(
            self._server, "127.0.0.1", 0, ssl=tls
        )
        port: int = self._listener.sockets[0].getsockname()[1]
        return port

    async def stop(self) -> None:
        """What is still held never reaches the server."""
        self._listener.close()
        for connection in self._server.connections:
            if connection.transport is not None:
                connection.transport.abort()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.close()
        # aiohttp forgets a connection that is still saying its TLS goodbye, which would leak.
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for _ in range(100):
            await asyncio.sleep(0.001)
            if all(each.fileno() < 0 for each in self._sockets):
                break

    def _new_socket(self, address: aiohttp.AddrInfoType) -> socket.socket:
        made = socket.socket(*address[:3])
        self._sockets.add(made)
        return made

    def connections(self) -> int:
        return sum(each.transport is not None for each in self._server.connections)

    def add(self, fault: Fault) -> None:
        action = fault._action
        if not isinstance(action, Cut) or action.refuse:
            self._faults.append(fault)
        if isinstance(action, Stall | Cut | ErrorEvent):
            for stream in [each for each in self.streams if self._takes(fault, each.request)]:
                if isinstance(action, Stall):
                    stream.stalls.append(fault)
                elif isinstance(action, ErrorEvent):
                    stream.put(action.line)
                    stream.put(None)
                else:
                    self.streams.remove(stream)
                    _break(stream.client)

    def release(self, fault: Fault) -> None:
        fault._released.set()
        if fault in self._faults:
            self._faults.remove(fault)

    def _takes(self, fault: Fault, request: Request) -> bool:
        try:
            return fault._take(request)
        except Exception as error:  # The test's own `where`.
            self.errors.append(error)
            return False

    def _all(self, request: Request, action: type) -> list[Fault]:
        faults = [fault for fault in self._faults if isinstance(fault._action, action)]
        return [fault for fault in faults if self._takes(fault, request)]

    def _first(self, request: Request, *actions: type) -> object:
        faults = (fault for fault in self._faults if isinstance(fault._action, actions))
        return next((fault._action for fault in faults if self._takes(fault, request)), None)

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _handle(self, client: web.BaseRequest) -> web.StreamResponse:
        body = await client.content.read()
        request = parse(client.method, client.path, client.query, body)
        self.requests.append(request)
        task = self._spawn(self._relay(client, request))
        # As on a real network, a write that was sent may land after its sender has gone.
        return await (asyncio.shield(task) if request.is_write else task)

    async def _relay(self, client: web.BaseRequest, request: Request) -> web.StreamResponse:
        for fault in self._all(request, Hold):
            await fault._released.wait()
        match self._first(request, Cut, Answer, ErrorEvent):
            case Cut():
                return _break(client)
            case Answer(status, body, headers):
                request.code = status
                return web.Response(status=status, body=body, headers=headers)
            case ErrorEvent(line):
                request.code = 200
                return web.Response(body=line, content_type="application/json")
        try:
            async with self._session.request(
                client.method,
                URL(self._upstream.url + client.rel_url.raw_path_qs, encoded=True),
                headers=_end_to_end(client.headers),
                data=request._body or None,
                allow_redirects=False,
            ) as answer:
                if request.verb == "watch" and answer.status == 200:
                    request.code = 200
                    return await self._stream(client, request, answer)
                try:
                    body = await answer.read()
                    if answer.status == 201 and not request.name:
                        request.name = _generated_name(answer, body)
                finally:
                    request.code = answer.status
        except _UPSTREAM_FAILURES:
            return _break(client)
        if request.is_write and answer.status < 300:
            await self._call_hooks(request)
        if self._first(request, LoseResponse):
            return _break(client)
        await _lag(self._all(request, Stall), time.monotonic())
        return web.Response(status=answer.status, body=body, headers=_end_to_end(answer.headers))

    async def _call_hooks(self, request: Request) -> None:
        for fault in self._all(request, Hook):
            assert isinstance(fault._action, Hook)
            await asyncio.to_thread(self._call_hook, fault._action, request)

    def _call_hook(self, hook: Hook, request: Request) -> None:
        try:
            hook.function(request)
        except BaseException as error:  # `pytest.fail` raises no Exception.
            self.errors.append(error)

    async def _stream(
        self, client: web.BaseRequest, request: Request, answer: aiohttp.ClientResponse
    ) -> web.StreamResponse:
        # Faults made while the server was answering apply too.
        ending = self._first(request, Cut, LoseResponse, ErrorEvent)
        if isinstance(ending, ErrorEvent):
            return web.Response(body=ending.line, content_type="application/json")
        if ending:
            return _break(client)
        stream = _Stream(request, client, self._all(request, Stall))
        self.streams.append(stream)
        reader = self._spawn(_read_events(answer, stream))
        try:
            response = web.StreamResponse(headers=_end_to_end(answer.headers))
            await response.prepare(client)
            while True:
                arrival, item = await stream.queue.get()
                await _lag(stream.stalls, arrival)
                if item is None:
                    return response
                if isinstance(item, Exception):
                    return _break(client)
                await response.write(item)
        finally:
            reader.cancel()
            if stream in self.streams:
                self.streams.remove(stream)


async def _read_events(answer: aiohttp.ClientResponse, stream: _Stream) -> None:
    """Queue whole lines only, so that an ERROR event can go between any two entries."""
    is_json = answer.content_type == "application/json" and "Content-Encoding" not in answer.headers
    rest = b""
    try:
        async for chunk in answer.content.iter_any():
            rest += chunk
            if end := (rest.rfind(b"\n") + 1 if is_json else len(rest)):
                stream.put(rest[:end])
                rest = rest[end:]
        stream.put(None)
    except _UPSTREAM_FAILURES as error:
        stream.put(error)


def _generated_name(answer: aiohttp.ClientResponse, body: bytes) -> str:
    if answer.headers.get("Content-Encoding") == "gzip":
        body = gzip.decompress(body)
    return name_in(body)


async def _lag(stalls: list[Fault], arrival: float) -> None:
    for fault in stalls:  # The list may grow meanwhile.
        assert isinstance(fault._action, Stall)
        seconds = fault._action.lag()
        remaining = None if seconds is None else arrival + seconds - time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(remaining):
                await fault._released.wait()


def _break(client: web.BaseRequest) -> web.Response:
    if client.transport is not None:
        client.transport.abort()
    return web.Response()  # aiohttp wants one, but has nowhere to send it.


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _PER_HOP]
