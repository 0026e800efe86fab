"""A proxy that puts faults between an operator and the real API server."""

import asyncio
import os
import random
import ssl
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from typing import Self, TypeVar, Unpack

import msgspec

from kubekin._controlplane.certificates import Authority
from kubekin._controlplane.flags import loopback
from kubekin._controlplane.kubeconfig import Access, write_private
from kubekin._errors import KubekinError
from kubekin.testing._relay import faults
from kubekin.testing._relay.faults import Fault, Match
from kubekin.testing._relay.proxy import Proxy
from kubekin.testing._relay.requests import Request

T = TypeVar("T")

_REASONS = {410: "Expired", 422: "Invalid", 500: "InternalError", 504: "Timeout"}


class Relay:
    """A loopback proxy before the embedded control plane, for a `with` block.

    Give the operator `relay.kubeconfig`, which has the same identity as the one given here. Each
    method returns a `Fault`, which is in force by then, and takes these keywords:

    - `verb`, `resource` (the plural), `subresource`, `namespace`, `name`: a value or several;
    - `where`: any test of the `Request`;
    - `times`: apply to that many requests only.

    It forwards, delays and refuses, but never invents an object.
    """

    kubeconfig: Path
    """Leads through the relay, while it runs."""

    def __init__(self, kubeconfig: str | os.PathLike[str]) -> None:
        self._upstream = Access.read(Path(kubeconfig))
        self._proxy = Proxy(self._upstream)
        self._loop: asyncio.AbstractEventLoop | None = None

    def __enter__(self) -> Self:
        if self._loop is not None:
            raise KubekinError("this relay is already running")
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kubekin-")))
            authority = Authority()
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(write_private(folder / "pem", b"".join(authority.issue("relay"))))
            started: Future[int] = Future()
            thread = threading.Thread(
                target=lambda: asyncio.run(self._serve(tls, started)), name="relay", daemon=True
            )
            thread.start()
            url = loopback(started.result())
            stack.callback(thread.join)
            stack.callback(self._call, self._stopping.set)
            access = Access(url, authority.certificate, self._upstream.token)
            self.kubeconfig = access.write(folder / "kubeconfig")
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
        self._loop = None
        if self._proxy.errors:
            raise self._proxy.errors[0]

    @property
    def requests(self) -> list[Request]:
        """Every request so far, in order of arrival."""
        return list(self._proxy.requests)

    @property
    def writes(self) -> list[Request]:
        """The mutating requests so far, landed or not, without dry runs."""
        return [request for request in self.requests if request.is_write]

    @property
    def watches(self) -> list[Request]:
        """The watches that are open now."""
        return [stream.request for stream in list(self._proxy.streams)]

    def stall(self, **match: Unpack[Match]) -> Fault:
        """Keep watches, open and new, silent; their events flow on release.

        With another `verb`, the server does the request and its response waits.
        """
        return self._add(faults.Stall(lambda: None), {"verb": "watch", **match})

    def delay(self, seconds: float, **match: Unpack[Match]) -> Fault:
        """Make the events of watches, open and new, lag; or, with another `verb`, responses."""
        return self._add(faults.Stall(lambda: seconds), {"verb": "watch", **match})

    def reorder(self, seconds: float, *, seed: int = 0, **match: Unpack[Match]) -> Fault:
        """Make each event and response lag by a random time up to `seconds`.

        So they overtake each other. One watch keeps its order, as Kubernetes promises.
        """
        chance = random.Random(seed)
        return self._add(faults.Stall(lambda: chance.uniform(0, seconds)), match)

    def cut(self, *, refuse: bool = False, **match: Unpack[Match]) -> Fault:
        """Break the open watches. With `refuse`, break new ones too, until release.

        To refuse other requests as well, give `verb`; `verb=None` is every request.
        """
        return self._add(faults.Cut(refuse), {"verb": "watch", **match})

    def hold(self, **match: Unpack[Match]) -> Fault:
        """Keep requests from the server until release. A write lands even if its sender left."""
        return self._add(faults.Hold(), match)

    def lose_response(self, **match: Unpack[Match]) -> Fault:
        """Let the server do the request, then break the connection."""
        return self._add(faults.LoseResponse(), match)

    def answer(
        self,
        status: int,
        *,
        reason: str | None = None,
        message: str = "refused by the relay",
        retry_after: int | None = None,
        plain_text: bool | None = None,
        in_stream: bool = False,
        **match: Unpack[Match],
    ) -> Fault:
        """Refuse requests in the server's place, with a `Status` or in plain text.

        `reason` and `message` go into the `Status`, and `retry_after` is in seconds. A 429 is plain
        text with `Retry-After: 1` unless told otherwise, as the server's is.
        `in_stream` ends watches, open and new, with an `ERROR` event inside HTTP 200.
        """
        if status < 400 or status not in list(HTTPStatus):
            raise KubekinError(f"the relay only refuses, and {status} is not an HTTP error status")
        refusal = {
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": status,
            "reason": reason or _REASONS.get(status) or HTTPStatus(status).phrase.replace(" ", ""),
            "message": message,
        }
        if in_stream:
            if match.get("verb") not in ("watch", None):
                raise KubekinError("in_stream applies to watches only: leave the verb out")
            line = msgspec.json.encode({"type": "ERROR", "object": refusal}) + b"\n"
            return self._add(faults.ErrorEvent(line), {**match, "verb": "watch"})
        headers = {"Content-Type": "application/json"}
        body = msgspec.json.encode(refusal)
        if plain_text or (plain_text is None and status == 429):
            headers["Content-Type"] = "text/plain; charset=utf-8"
            body = f"{message}\n".encode()
        if retry_after is not None or status == 429:
            headers["Retry-After"] = str(1 if retry_after is None else retry_after)
        return self._add(faults.Answer(status, body, headers), match)

    def after_write(self, hook: Callable[[Request], object], **match: Unpack[Match]) -> Fault:
        """Call `hook(request)` once a write has landed, and before its response is passed on.

        It runs in another thread, and may block. What it raises is raised when the relay closes.
        """
        return self._add(faults.Hook(hook), match)

    def _connections(self) -> int:
        return self._call(self._proxy.connections) if self._loop else 0

    def _add(self, action: faults.Action, match: Match) -> Fault:
        fault = Fault(action, match, self._release)
        self._call(lambda: self._proxy.add(fault))
        return fault

    def _release(self, fault: Fault) -> None:
        if self._loop is not None:
            self._call(lambda: self._proxy.release(fault))

    def _call(self, function: Callable[[], T]) -> T:
        if self._loop is None:
            raise KubekinError("the relay is not running: use it in a 'with' block")
        result: Future[T] = Future()

        def call() -> None:
            try:
                result.set_result(function())
            except Exception as error:
                result.set_exception(error)

        self._loop.call_soon_threadsafe(call)
        return result.result()

    async def _serve(self, tls: ssl.SSLContext, started: Future[int]) -> None:
        try:
            port = await self._proxy.start(tls)
        except Exception as error:
            started.set_exception(error)
            return
        self._loop = asyncio.get_running_loop()
        self._stopping = asyncio.Event()
        started.set_result(port)
        await self._stopping.wait()
        await self._proxy.stop()
