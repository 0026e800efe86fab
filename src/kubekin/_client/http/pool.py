"""The connections to one server, kept open between requests."""

import asyncio
import ssl

from kubekin._client.http.connection import Connection
from kubekin._client.http.route import Route

IDLE_SECONDS = 15.0  # a connection that rests longer may have been dropped on the way, silently

# It must hold all that the loop's TLS layer can: when the peer closes, that gets one last read.
_BUFFER_BYTES = 2**20


class Pool:
    def __init__(self, route: Route) -> None:
        self.closed = False
        self.idle: list[Connection] = []  # the longest at rest first
        self._route = route
        self._open: set[Connection] = set()
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self._sweeping: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    async def close(self) -> None:
        self.closed = True
        if self._sweeping is not None:
            self._sweeping.cancel()
        for connection in list(self._open):
            connection.abort()
        await self._route.close()
        await asyncio.sleep(0)  # the loop closes the sockets in its next turn

    async def acquire(self, tls: ssl.SSLContext) -> Connection:
        """A connection that was made with this very context. Give it to `release` in the end."""
        while self.idle:
            connection = self.idle.pop()
            if connection.tls is tls and connection.reusable and self._rest_left(connection) > 0:
                return connection
            connection.abort()
        connection = Connection(tls, self._buffer, self._open.discard)
        await self._route.connect(connection)
        if self.closed or not connection.reusable:
            connection.abort()
        else:
            self._open.add(connection)
        return connection

    def release(self, connection: Connection) -> None:
        if not connection.reusable:
            connection.abort()
            return
        connection.idle_since = self._loop.time()
        self.idle.append(connection)
        if self._sweeping is None:
            self._sweeping = self._loop.call_later(IDLE_SECONDS, self._sweep)

    def distrust(self) -> None:
        """One connection has broken, so those at rest may be dead too."""
        while self.idle:
            self.idle.pop().abort()

    def _rest_left(self, connection: Connection) -> float:
        return connection.idle_since + IDLE_SECONDS - self._loop.time()

    def _sweep(self) -> None:
        self._sweeping = None
        while self.idle:
            if (left := self._rest_left(self.idle[0])) > 0:
                self._sweeping = self._loop.call_later(left, self._sweep)
                return
            self.idle.pop(0).abort()
