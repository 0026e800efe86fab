"""The way to the server, direct or through a proxy, and a request's bytes on that way."""

import asyncio
import base64
import socket
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

import aiohappyeyeballs

from kubekin._client.flights import Flights
from kubekin._client.http.connection import Connection
from kubekin._errors import KubekinError

_CONNECT_SECONDS = 10.0
_LOOKUP_SECONDS = 10.0  # for which a name's addresses are used
_NEXT_ADDRESS_SECONDS = 0.25


class ProxyError(OSError):
    """Its message never holds the proxy's URL, where there may be a password."""


class _Address(NamedTuple):
    secure: bool
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "_Address":
        """Raises `ValueError`."""
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme not in ("http", "https") or not host or not host.isprintable():
            raise ValueError
        secure = parts.scheme == "https"
        return cls(secure, host, parts.port or (443 if secure else 80))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Route:
    def __init__(self, server: str, server_name: str | None, proxy: str | None) -> None:
        try:
            self._server = _Address.of(server)
        except ValueError:
            raise KubekinError(f"{server!r} is not a URL; correct the server") from None
        try:
            self._proxy = _Address.of(proxy) if proxy else None
        except ValueError:
            raise KubekinError(
                "the proxy's URL is not valid; check proxy-url or HTTPS_PROXY"
            ) from None
        self._server_name = server_name or self._server.host.rstrip(".")
        if not _is_a_name(self._server_name):
            raise KubekinError(
                f"{self._server_name!r:.100} is not a host name; correct tls-server-name"
            )
        self._lookups: Flights[None] = Flights()
        self._found: Sequence[
            aiohappyeyeballs.AddrInfoType
        ] = ()  # of the proxy, or else the server
        self._found_until = 0.0
        self._login = _login_of(proxy or "")
        host = str(self._server).removesuffix(":443" if self._server.secure else ":80")
        self._prefix = quote(urlsplit(server).path.rstrip("/"), safe="/%:@!$&'()*+,;=")
        self._headers = f"Host: {host}\r\n"
        if self._proxy is not None and not self._server.secure:  # forwarded, and not tunnelled
            self._prefix = f"http://{host}{self._prefix}"
            self._headers += self._login

    def message(self, method: str, target: str, headers: str, body: bytes | None) -> bytes:
        """`target` is an escaped path with its query, and `headers` come from `header_lines`."""
        if not (method.isascii() and method.isalpha()):
            raise KubekinError(f"{method!r:.100} is not an HTTP method")
        if body is not None or method in ("POST", "PUT", "PATCH"):
            headers += f"Content-Length: {len(body or b'')}\r\n"
        head = f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._headers}{headers}\r\n"
        return head.encode() + (body or b"")

    async def connect(self, connection: Connection) -> None:
        async with asyncio.timeout(_CONNECT_SECONDS):
            if self._proxy is None:
                await self._dial(connection, self._server, self._server_name)
                return
            try:
                await self._dial(connection, self._proxy, self._proxy.host)
            except OSError:
                raise ProxyError("the proxy does not answer, or is not trusted") from None
            if self._server.secure:
                try:
                    await self._tunnel(connection)
                except BaseException:
                    connection.abort()
                    raise

    async def close(self) -> None:
        await self._lookups.close()

    async def _dial(self, connection: Connection, address: _Address, server_name: str) -> None:
        if time.monotonic() >= self._found_until:
            await self._lookups.join("", lambda: self._look_up(address))
        connected = await aiohappyeyeballs.start_connection(
            self._found, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
        )
        await asyncio.get_running_loop().create_connection(
            lambda: connection,
            sock=connected,
            ssl=connection.tls if address.secure else None,
            server_hostname=server_name if address.secure else None,
        )

    async def _look_up(self, address: _Address) -> None:
        place, stream = (address.host, address.port), socket.SOCK_STREAM
        try:
            self._found = socket.getaddrinfo(*place, type=stream, flags=socket.AI_NUMERICHOST)
        except socket.gaierror:  # it is a name, and looking that up can block
            self._found = await asyncio.get_running_loop().getaddrinfo(*place, type=stream)
        self._found_until = time.monotonic() + _LOOKUP_SECONDS

    async def _tunnel(self, connection: Connection) -> None:
        head = f"CONNECT {self._server} HTTP/1.1\r\nHost: {self._server}\r\n{self._login}\r\n"
        answer = connection.send(head.encode(), bodiless=True)
        await connection.receive(answer, 0)
        if answer.status >= 300:
            raise ProxyError(f"the proxy answered HTTP {answer.status}")
        await connection.secure(self._server_name)


def header_lines(headers: Iterable[tuple[str, str]]) -> str:
    lines = ""
    for name, value in headers:
        if not (name + value).isprintable():
            raise KubekinError(f"the header {name!r} holds a line break or control character")
        lines += f"{name}: {value}\r\n"
    return lines


def _is_a_name(text: str) -> bool:
    try:
        return text.isprintable() and bool(text.encode("idna"))
    except UnicodeError:
        return False


def _login_of(proxy: str) -> str:
    parts = urlsplit(proxy)
    if parts.username is None:
        return ""
    login = base64.b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}"))
    return f"Proxy-Authorization: Basic {login.decode()}\r\n"
