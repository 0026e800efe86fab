"""A small HTTP server with threads of its own, so that it answers when the event loop does not."""

import asyncio
import contextlib
import logging
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar
from urllib.parse import parse_qsl

from kubekin._errors import KubekinError
from kubekin._runtime.options import Address

log = logging.getLogger("kubekin")

T = TypeVar("T")

_MOST_CONNECTIONS = 64


class Request(NamedTuple):
    query: Mapping[str, str]
    headers: Mapping[str, str]  # names are in lower case


class Response(NamedTuple):
    status: int
    body: str | bytes
    content_type: str = "text/plain; charset=utf-8"


Route: TypeAlias = Callable[[Request], Response]  # it runs in one of the listener's threads


def ask(loop: asyncio.AbstractEventLoop, function: Callable[[], T], seconds: float) -> T:
    """From another thread, call a function on the loop. Raises `TimeoutError` if that is busy."""
    future: Future[T] = Future()

    def call() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

    with contextlib.suppress(RuntimeError):  # the loop has closed
        loop.call_soon_threadsafe(call)
    try:
        return future.result(seconds)
    finally:
        future.cancel()


class Listener:
    """Serves GET for the length of a `with` block. `routes` may be added to at any time."""

    def __init__(self, address: Address, routes: Mapping[str, Route]) -> None:
        self.address = address  # with the real port, once it listens
        self.routes = dict(routes)

    def __enter__(self) -> Self:
        try:
            self._server = _Server(_listen(self.address), self.routes)
        except (OSError, UnicodeError) as error:
            reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
            raise KubekinError(
                f"cannot listen on {self.address}: {reason}; choose another address"
            ) from None
        self.address = self.address._replace(port=self._server.socket.getsockname()[1])
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=(0.2,), name="listener", daemon=True).start()
        log.info("serving %s on %s", ", ".join(self.routes), self.address)
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()


def _listen(address: Address) -> socket.socket:
    both = not address.host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
    return socket.create_server(tuple(address), family=family, dualstack_ipv6=both)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, listening: socket.socket, routes: Mapping[str, Route]) -> None:
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listening
        self.routes = routes
        self._open: dict[socket.socket, None] = {}

    def process_request(self, request: Any, client_address: Any) -> None:
        # The oldest gives way, so that idle connections cannot shut a probe out.
        for oldest in list(self._open)[: -_MOST_CONNECTIONS + 1]:
            with contextlib.suppress(OSError):
                oldest.shutdown(socket.SHUT_RDWR)
        self._open[request] = None
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self._open.pop(request, None)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a connection to the listener failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        response = self._respond()
        body = response.body
        data = body.encode(errors="replace") if isinstance(body, str) else body
        self.send_response_only(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    do_HEAD = do_GET

    def _respond(self) -> Response:
        path, _, query = self.path.partition("?")
        route = self.server.routes.get(path)
        if route is None:
            return Response(404, f"not found; try {', '.join(self.server.routes)}\n")
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            return route(Request(dict(parse_qsl(query)), headers))
        except Exception:
            log.exception("cannot serve %s", path)
            return Response(500, "failed; see the operator's log\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds, and would drown the log."""
