"""HTTP to one server: connections, credentials, deadlines and retries."""

import asyncio
import io
import logging
import random
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from kubekin._client.credentials import Credentials, Identity
from kubekin._client.patches import CONNECT_SECONDS, PatchPool
from kubekin._client.refusals import Refusal, one_line, refusal, unreachable
from kubekin._client.settings import ClusterConfig
from kubekin._errors import KubekinError, UnreachableError

T = TypeVar("T")

MAX_CONNECTIONS = 100
MAX_WAITS = 8
MAX_WAIT_SECONDS = 60.0
MAX_WARNINGS = 256
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, UnicodeError)

_RECONNECT_DELAYS = (0.05, 0.25)
_MAX_ERROR_BODY = 2**20
_LARGE_BODY = 2**20
_READS = frozenset({"GET", "HEAD", "OPTIONS"})
_SECRET_PATH = re.compile(r"/api/v1/namespaces/[^/]+/secrets\b")
_WARNING = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')

log = logging.getLogger("kubekin.client")


class Transport:
    """Watches have a pool of their own, without a limit, so they never starve requests."""

    def __init__(
        self, config: ClusterConfig, *, timeout: float, before_write: Callable[[], None]
    ) -> None:
        self._config = config
        try:
            server = URL(config.server)
        except ValueError:
            raise KubekinError(f"{config.server!r} is not a URL; correct the server") from None
        self._base = str(server).rstrip("/")
        self._timeout = timeout
        self._credentials = Credentials(config)
        self._warned: set[str] = set()
        self._headers = [
            ("User-Agent", _user_agent()),
            ("Accept", "application/json, */*"),
            *config.impersonation,
        ]
        self._requests = _session(_FencedConnector(before_write), timeout)
        self._streams = _session(aiohttp.TCPConnector(limit=0), None)
        self._patches = PatchPool(server, config.tls_server_name, MAX_CONNECTIONS, before_write)
        self._is_direct = config.proxy is None and server.raw_user is None

    async def close(self) -> None:
        self._patches.close()
        await self._credentials.close()
        await self._requests.close()
        await self._streams.close()

    async def sign_in(self) -> None:
        await self._credentials.current()

    async def send(
        self,
        method: str,
        target: str,
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        """The body of a successful answer. `target` is an escaped path with its query."""

        async def attempt(identity: Identity) -> bytes:
            if method == "PATCH" and self._is_direct and body and len(body) < _LARGE_BODY:
                return await self._patch(identity, target, body, content_type)
            response = await self._start(
                self._requests, identity, method, target, body, content_type
            )
            return await response.read()

        return await self._retrying(attempt, reconnect=method in _READS)

    async def read_at_most(self, target: str, limit: float) -> bytearray | None:
        """GET a body, or give up with None as soon as it is longer than `limit`."""

        async def attempt(identity: Identity) -> bytearray | None:
            async with await self._start(self._requests, identity, "GET", target) as response:
                body = await _read_past(response, limit)
            return body if len(body) <= limit else None

        return await self._retrying(attempt, reconnect=True)

    async def open_stream(self, target: str, within: float) -> aiohttp.ClientResponse:
        """GET an endless body. The caller reads it under its own deadline, and releases it."""

        async def attempt(identity: Identity) -> aiohttp.ClientResponse:
            async with asyncio.timeout(min(within, self._timeout)):
                return await self._start(self._streams, identity, "GET", target)

        return await self._retrying(attempt, reconnect=True)

    async def _retrying(self, attempt: Callable[[Identity], Awaitable[T]], *, reconnect: bool) -> T:
        waits = reconnects = 0
        renewed = False
        while True:
            identity = await self._credentials.current()
            try:
                return await attempt(identity)
            except Refusal as error:
                if error.status == 401 and not renewed:
                    renewed = True
                    if await self._credentials.renew(identity):
                        continue
                told = error.retry_after if error.status == 429 or error.status >= 500 else None
                if told is None or told > MAX_WAIT_SECONDS or waits == MAX_WAITS:
                    raise
                waits += 1
                delay = max(told, 0.05)
            except NETWORK_ERRORS as error:
                hopeless = isinstance(error, TimeoutError | aiohttp.ClientSSLError)
                if hopeless or not reconnect or reconnects == len(_RECONNECT_DELAYS):
                    raise unreachable(self._config.server, error) from None
                delay = _RECONNECT_DELAYS[reconnects]
                reconnects += 1
            await asyncio.sleep(delay * random.uniform(1, 1.25))

    async def _patch(
        self, identity: Identity, target: str, body: bytes, content_type: str
    ) -> bytes:
        headers = self._headers_for(identity, content_type, compress=False)
        async with asyncio.timeout(self._timeout):
            answer = await self._patches.send(identity.tls, target, headers, body)
        self._log_warnings(answer.warnings)
        if answer.status < 300:
            return answer.body
        raise _refusal(target, answer.status, answer.body[:_MAX_ERROR_BODY], answer.retry_after)

    def _headers_for(
        self, identity: Identity, content_type: str, *, compress: bool
    ) -> tuple[tuple[str, str], ...]:
        if self._requests.closed:
            raise UnreachableError(f"the client for {self._config.server} is closed")
        headers = [*self._headers, ("Accept-Encoding", "gzip" if compress else "identity")]
        if identity.authorization:
            headers.append(("Authorization", identity.authorization))
        if content_type:
            headers.append(("Content-Type", content_type))
        return tuple(headers)

    async def _start(
        self,
        session: aiohttp.ClientSession,
        identity: Identity,
        method: str,
        target: str,
        body: bytes | None = None,
        content_type: str = "",
    ) -> aiohttp.ClientResponse:
        content_type = "" if body is None else content_type
        headers = self._headers_for(identity, content_type, compress=self._config.compress)
        response = await session.request(
            method,
            URL(self._base + target, encoded=True),
            headers=headers,
            data=body if body is None or len(body) < _LARGE_BODY else io.BytesIO(body),
            ssl=identity.tls,
            server_hostname=self._config.tls_server_name,
            proxy=self._config.proxy,
            allow_redirects=False,
            middlewares=(self._only_once,) if method in ("PUT", "DELETE") else None,
        )
        if "Warning" in response.headers:
            self._log_warnings(response.headers.getall("Warning"))
        if 200 <= response.status < 300:
            return response
        async with response:
            answer = await _read_past(response, _MAX_ERROR_BODY)
        raise _refusal(target, response.status, bytes(answer), response.headers.get("Retry-After"))

    async def _only_once(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Left alone, aiohttp repeats a PUT or DELETE whose connection broke."""
        try:
            return await handler(request)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            raise unreachable(self._config.server, error) from None

    def _log_warnings(self, headers: list[str]) -> None:
        for header in headers:
            for quoted in _WARNING.findall(header):
                text = one_line(re.sub(r"\\(.)", r"\1", quoted))
                if text not in self._warned and len(self._warned) < MAX_WARNINGS:
                    self._warned.add(text)
                    log.warning("the API server warns: %s", text)


class _FencedConnector(aiohttp.TCPConnector):
    """Asks leave to write only once it has a connection, since getting one can take long."""

    def __init__(self, before_write: Callable[[], None]) -> None:
        super().__init__(limit=MAX_CONNECTIONS)
        self._before_write = before_write

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(req, *args, **kwargs)
        if req.method not in _READS:
            try:
                self._before_write()
            except BaseException:
                connection.release()
                raise
        return connection


def _refusal(target: str, status: int, body: bytes, retry_after: str | None) -> Refusal:
    secret = _SECRET_PATH.match(target) is not None
    return refusal(status, body, retry_after=retry_after, secret=secret)


def _session(connector: aiohttp.TCPConnector, timeout: float | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=2**18,
        max_field_size=2**18,  # one Warning header can be this long
    )


async def _read_past(response: aiohttp.ClientResponse, limit: float) -> bytearray:
    """The whole body, or its start once that is longer than `limit`."""
    body = bytearray()
    while len(body) <= limit and (chunk := await response.content.readany()):
        body += chunk
    return body


def _user_agent() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return f"kubekin/{version('kubekin')}"
    except PackageNotFoundError:
        return "kubekin/unknown"
