"""Blocking HTTPS requests to the API server."""

import select
import ssl
from collections import deque
from collections.abc import Mapping
from http.client import HTTPException, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from kubekin._controlplane.kubeconfig import Access
from kubekin._errors import ApiError, UnreachableError

# The audit log tells an operator's requests by the prefix `kubekin/`.
USER_AGENT = "kubekin-admin"


class Response(NamedTuple):
    status: int
    body: bytes

    def value(self) -> Any:
        """The body as JSON, or else as text."""
        try:
            return msgspec.json.decode(self.body)
        except msgspec.DecodeError:
            return self.body.decode(errors="replace")

    def raise_for_status(self) -> None:
        if self.status < 400:
            return
        value = self.value()
        status: dict[str, Any]
        status = value if isinstance(value, dict) else {"message": str(value).strip()}
        causes = (status.get("details") or {}).get("causes") or ()
        raise ApiError(
            self.status,
            status.get("message") or f"HTTP {self.status}",
            reason=status.get("reason", ""),
            causes=tuple(cause.get("reason", "") for cause in causes),
        )


class Connection:
    """A pool of kept-alive sockets, safe to share between threads."""

    def __init__(self, access: Access, *, timeout: float = 60) -> None:
        self._access = access
        self._timeout = timeout
        self._tls = ssl.create_default_context(cadata=access.ca.decode())
        self._idle: deque[HTTPSConnection] = deque()

    def send(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        usual = {
            "Authorization": f"Bearer {self._access.token}",
            "User-Agent": USER_AGENT,
            "Accept": "application/json, */*",
        }
        socket = self._take()
        try:
            socket.request(method, path, body, usual | dict(headers or {}))
            answer = socket.getresponse()
            response = Response(answer.status, answer.read())
        except BaseException as error:
            socket.close()
            if isinstance(error, OSError | HTTPException):
                message = f"no answer from {self._access.url} to {method} {path}: {error}"
                raise UnreachableError(message) from error
            raise
        self._idle.append(socket)
        return response

    def close(self) -> None:
        while socket := self._pop():
            socket.close()

    def _pop(self) -> HTTPSConnection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _take(self) -> HTTPSConnection:
        while socket := self._pop():
            if socket.sock is not None:
                # An idle socket is readable only when the server has closed it.
                poll = select.poll()
                poll.register(socket.sock, select.POLLIN)
                if not poll.poll(0):
                    return socket
            socket.close()
        host = urlsplit(self._access.url).netloc
        return HTTPSConnection(host, context=self._tls, timeout=self._timeout)
