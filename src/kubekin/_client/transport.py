"""Requests to one server: credentials, deadlines and retries."""

import asyncio
import logging
import math
import random
import re
import ssl
from collections.abc import Awaitable, Callable
from typing import Self, TypeVar

from kubekin._client.credentials import Credentials, Identity
from kubekin._client.http.answer import UNWANTED_ENCODING, Answer, NotHttpError
from kubekin._client.http.connection import Connection
from kubekin._client.http.pool import Pool
from kubekin._client.http.route import Route, header_lines
from kubekin._client.refusals import Refusal, one_line, refusal, unreachable
from kubekin._client.settings import ClusterConfig
from kubekin._errors import UnreachableError

T = TypeVar("T")

MAX_CONNECTIONS = 100
MAX_WAITS = 8
MAX_WAIT_SECONDS = 60.0
MAX_WARNINGS = 256

_RECONNECT_DELAYS = (0.05, 0.25)
_MAX_ERROR_BODY = 2**20
_READS = frozenset({"GET", "HEAD", "OPTIONS"})
_SECRET_PATH = re.compile(r"/api/v1/namespaces/[^/]+/secrets\b")
_WARNING = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')

log = logging.getLogger("kubekin.client")


class Stream:
    """An answer whose body is read as it comes. Leaving its block gives up the rest."""

    def __init__(self, pool: Pool, connection: Connection, answer: Answer) -> None:
        self.answer = answer
        self._pool = pool
        self._connection = connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.release(self._connection)

    async def read(self, at_least: float = 1) -> bytes:
        """Less only at the end. Raises `OSError` if the connection breaks."""
        await self._connection.receive(self.answer, at_least)
        return self.answer.take()


class Transport:
    """Watches do not count towards `MAX_CONNECTIONS`, so they never starve requests."""

    def __init__(
        self, config: ClusterConfig, *, timeout: float, before_write: Callable[[], None]
    ) -> None:
        self._config = config
        self._timeout = timeout
        self._before_write = before_write
        self._route = Route(config.server, config.tls_server_name, config.proxy)
        self._pool = Pool(self._route)
        self._turns = asyncio.Semaphore(MAX_CONNECTIONS)
        self._credentials = Credentials(config)
        self._warned: set[str] = set()
        self._headers = header_lines(
            [
                ("User-Agent", _user_agent()),
                ("Accept", "application/json, */*"),
                *config.impersonation,
            ]
        )

    async def close(self) -> None:
        await self._credentials.close()
        await self._pool.close()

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
        headers = "" if body is None else header_lines([("Content-Type", content_type)])
        answer = await self._retrying(
            lambda identity: self._fetch(identity, method, target, headers, body, math.inf),
            reconnect=method in _READS,
        )
        assert answer is not None
        return answer

    async def read_at_most(self, target: str, limit: float) -> bytes | None:
        """GET a body, or give up with None as soon as it is longer than `limit`."""
        return await self._retrying(
            lambda identity: self._fetch(identity, "GET", target, "", None, limit), reconnect=True
        )

    async def open_stream(self, target: str, within: float) -> Stream:
        """GET an endless body. The caller reads it in a `with` block, under its own deadline."""

        async def attempt(identity: Identity) -> Stream:
            async with asyncio.timeout(min(within, self._timeout)):
                headers = "Accept-Encoding: identity\r\n"
                stream = await self._start(identity, "GET", target, headers, None)
            if stream.answer.encoding != "identity":
                with stream:
                    raise NotHttpError(UNWANTED_ENCODING)
            return stream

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
            except OSError as error:
                self._pool.distrust()
                hopeless = isinstance(error, TimeoutError | ssl.SSLCertVerificationError)
                if hopeless or not reconnect or reconnects == len(_RECONNECT_DELAYS):
                    raise unreachable(self._config.server, error) from None
                delay = _RECONNECT_DELAYS[reconnects]
                reconnects += 1
            await asyncio.sleep(delay * random.uniform(1, 1.25))

    async def _fetch(
        self,
        identity: Identity,
        method: str,
        target: str,
        headers: str,
        body: bytes | None,
        limit: float,
    ) -> bytes | None:
        headers += f"Accept-Encoding: {'gzip' if self._config.compress else 'identity'}\r\n"
        async with asyncio.timeout(self._timeout), self._turns:
            with await self._start(identity, method, target, headers, body) as stream:
                content = await stream.read(limit + 1)
        if len(content) <= limit:
            content = stream.answer.unpacked(content, limit)
        return content if len(content) <= limit else None

    async def _start(
        self, identity: Identity, method: str, target: str, headers: str, body: bytes | None
    ) -> Stream:
        """Send a request, and wait for the head of a successful answer."""
        if self._pool.closed:
            raise UnreachableError(f"the client for {self._config.server} is closed")
        if identity.authorization:
            headers += f"Authorization: {identity.authorization}\r\n"
        message = self._route.message(method, target, self._headers + headers, body)
        connection = await self._pool.acquire(identity.tls)
        try:
            # Getting a connection can take long, so leave is asked only now, with no pause after.
            if method not in _READS:
                self._before_write()
            answer = connection.send(message, bodiless=method == "HEAD")
            await connection.receive(answer, 0)
            if b"warning" in answer.headers:
                self._log_warnings(answer.header(b"warning"))
            if answer.status < 300:
                return Stream(self._pool, connection, answer)
            await connection.receive(answer, _MAX_ERROR_BODY)
            raise refusal(
                answer.status,
                answer.unpacked(answer.take(), _MAX_ERROR_BODY),
                retry_after=next(iter(answer.header(b"retry-after")), None),
                secret=_SECRET_PATH.match(target) is not None,
            )
        except BaseException:
            self._pool.release(connection)
            raise

    def _log_warnings(self, headers: list[str]) -> None:
        for header in headers:
            for quoted in _WARNING.findall(header):
                text = one_line(re.sub(r"\\(.)", r"\1", quoted))
                if text not in self._warned and len(self._warned) < MAX_WARNINGS:
                    self._warned.add(text)
                    log.warning("the API server warns: %s", text)


def _user_agent() -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return f"kubekin/{version('kubekin')}"
    except PackageNotFoundError:
        return "kubekin/unknown"
