"""One hook, and the HTTP call to it."""

import asyncio
import io
import logging
import math
import os
import re
import socket
import ssl
import time
from collections.abc import Collection
from email.utils import mktime_tz, parsedate_tz
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import aiohttp
from yarl import URL

from kubekin._client.bodies import encode
from kubekin._client.proxies import proxy_for
from kubekin._client.refusals import one_line
from kubekin._engine.declaring import Evaluation
from kubekin._engine.run import Blocked
from kubekin._engine.subject import Subject
from kubekin._errors import KubekinError
from kubekin._metacontroller import golang
from kubekin._metacontroller.answers import SyncAnswer, read_answer
from kubekin._metacontroller.endpoints import Endpoint
from kubekin._metacontroller.masking import masked
from kubekin._metacontroller.metrics import Call, HookMetrics
from kubekin._metacontroller.models import ETag, Hook
from kubekin._model.kinds import Json
from kubekin._model.struct import Struct

T = TypeVar("T", bound=Struct)

log = logging.getLogger("kubekin")

LARGEST_ANSWER = 64 * 2**20
_LARGEST_COMPLAINT = 2**20  # enough that a Secret which it quotes is whole, and so is masked
_DEFAULT_TIMEOUT = 10.0
_MOST_REDIRECTS = 10


class Busy(Blocked):
    """The hook answered 429."""

    def __init__(self, hook: str, seconds: float) -> None:
        super().__init__(f"the {hook} hook, which answered 429")
        self.seconds = seconds


class _Reply(NamedTuple):
    status: int
    headers: Any
    body: bytes


class _Kept(NamedTuple):
    etag: str
    body: bytes
    until: float


def open_session() -> aiohttp.ClientSession:
    """One pool for all hooks, without a limit, so that a slow hook starves no other."""
    trace = aiohttp.TraceConfig()
    for signal, what, label in (
        (trace.on_dns_resolvehost_start, "dns", "dns_start"),
        (trace.on_dns_resolvehost_end, "dns", "dns_done"),
        (trace.on_connection_create_start, "tls", "tls_handshake_start"),
        (trace.on_connection_create_end, "tls", "tls_handshake_done"),
    ):
        signal.append(_tracer(what, label))
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None),
        trace_configs=[trace],
    )


def _tracer(what: str, label: str) -> Any:
    async def reached(session: object, context: SimpleNamespace, parameters: object) -> None:
        if what != "tls" or context.trace_request_ctx["secure"]:
            context.trace_request_ctx["call"].reached(what, label)

    return reached


class Caller:
    def __init__(
        self,
        name: str,
        hook: Hook,
        endpoint: Endpoint,
        session: aiohttp.ClientSession,
        metrics: HookMetrics,
        *,
        log_bodies: bool,
    ) -> None:
        assert hook.webhook is not None
        self.name = name
        self.version = hook.version
        self.endpoint = endpoint
        self.metrics = metrics
        timeout = golang.seconds(hook.webhook.timeout or "0")
        self._timeout = timeout if timeout > 0 else _DEFAULT_TIMEOUT
        mode = hook.webhook.response_un_marshall_mode
        self._strict = mode == "strict" if mode else hook.version == "v2"
        self._etag = hook.webhook.etag or ETag()
        self._kept: dict[Subject, _Kept] = {}
        self._swept = time.monotonic()
        self._session = session
        self._log_bodies = log_bodies

    def forget(self, subject: Subject) -> None:
        self._kept.pop(subject, None)

    async def call(
        self, run: Evaluation, request: Json, model: type[T], keys: Collection[str]
    ) -> T:
        data = encode(request)
        self._log(run, "request", data)
        kept = self._recall(run.subject)
        try:
            reply = await self._exchange(data, kept.etag if kept else None)
            body = self._body_of(reply, kept, run)
            try:
                answer = read_answer(body, model, keys, strict=self._strict)
            except KubekinError as error:
                raise KubekinError(f"answered with {error}") from None
        except KubekinError as error:
            raise KubekinError(f"the {self.name} hook at {self.endpoint.shown} {error}") from None
        if isinstance(answer, SyncAnswer):  # only now is it known what to mask in its body
            run.secrets += [each for each in answer.objects if each.get("kind") == "Secret"]
        self._log(run, "answer", body)
        return answer

    def _body_of(self, reply: _Reply, kept: _Kept | None, run: Evaluation) -> bytes:
        if reply.status == 429:
            raise Busy(self.name, retry_after(reply.headers.get("Retry-After", "")))
        if reply.status in (304, 412) and kept is not None:
            return kept.body
        if reply.status != 200:
            text = one_line(self._masked(run, reply.body), 500)
            if "Location" in reply.headers and 300 <= reply.status < 400:
                text = (
                    "a redirect is followed only if it is a 307 or 308 to the same server, "
                    "and never with credentials; give the final URL"
                )
            raise KubekinError(f"answered {reply.status}{': ' if text else ''}{text}")
        self.forget(run.subject)
        etag = reply.headers.get("ETag")
        if self._etag.enabled and etag and etag.isprintable() and not run.subject.removed:
            lifetime = max(self._etag.cache_timeout_seconds or 0, 0) or math.inf
            self._kept[run.subject] = _Kept(etag, reply.body, time.monotonic() + lifetime)
        return reply.body

    def _recall(self, subject: Subject) -> _Kept | None:
        now = time.monotonic()
        if 0 < (self._etag.cache_cleanup_seconds or 0) <= now - self._swept:
            self._swept = now
            self._kept = {each: kept for each, kept in self._kept.items() if kept.until > now}
        kept = self._kept.get(subject)
        return kept if kept is not None and kept.until > now else None

    async def _exchange(self, data: bytes, etag: str | None) -> _Reply:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "gzip"}
        if etag is not None:
            headers["If-None-Match"] = etag
        if self.endpoint.authorization is not None:
            headers["Authorization"] = self.endpoint.authorization
        url: URL | None = URL(self.endpoint.url)
        try:
            async with asyncio.timeout(self._timeout):
                for _ in range(_MOST_REDIRECTS):
                    if url is not None:
                        with self.metrics.calling() as call:
                            reply = await self._post(url, headers, data, call)
                        url = None if self.endpoint.has_credentials else _redirect(url, reply)
        except TimeoutError:
            raise KubekinError(f"did not answer within {self._timeout:g} s") from None
        except (
            aiohttp.ClientError,
            aiohttp.http.HttpProcessingError,
            OSError,
            UnicodeError,
        ) as error:
            raise KubekinError(f"cannot be reached: {_explain(error)}") from None
        return reply

    async def _post(self, url: URL, headers: dict[str, str], data: bytes, call: Call) -> _Reply:
        async with self._session.post(
            url,
            data=data if len(data) < 2**20 else io.BytesIO(data),
            headers=headers,
            ssl=self.endpoint.tls or True,
            proxy=proxy_for(str(url)),
            allow_redirects=False,
            trace_request_ctx={"call": call, "secure": url.scheme == "https"},
        ) as response:
            call.answered(response.status)
            limit = LARGEST_ANSWER if response.status == 200 else _LARGEST_COMPLAINT
            announced = (response.content_length or 0) if response.status == 200 else 0
            body = bytearray()
            while max(announced, len(body)) <= limit and (part := await response.content.readany()):
                body += part
        if max(announced, len(body)) > LARGEST_ANSWER:
            raise KubekinError(f"answered with more than {LARGEST_ANSWER // 2**20} MiB")
        return _Reply(response.status, response.headers, bytes(body))

    def _masked(self, run: Evaluation, body: bytes) -> str:
        return masked(body, run.secrets, self.endpoint.secrets)

    def _log(self, run: Evaluation, what: str, body: bytes) -> None:
        if self._log_bodies:
            where = {"controller": run.controller.name, "subject": str(run.subject)}
            log.debug("%s %s: %s", self.name, what, self._masked(run, body), extra=where)


def _redirect(url: URL, reply: _Reply) -> URL | None:
    """The others would turn the POST into a GET, whose answer is about no parent at all."""
    if reply.status not in (307, 308) or "Location" not in reply.headers:
        return None
    try:
        target = url.join(URL(reply.headers["Location"]))
        # A request may hold Secrets, so it goes to no other server.
        same = (target.scheme, target.host, target.port) == (url.scheme, url.host, url.port)
    except ValueError:
        return None
    return target if same else None


def retry_after(header: str) -> float:
    """At least a second, whatever the header says."""
    if re.fullmatch(r"[0-9]{1,9}", header):
        return max(int(header), 1)
    try:
        date = parsedate_tz(header)
        return max(math.ceil(mktime_tz(date) - time.time()), 1) if date else 1
    except (ValueError, OverflowError):
        return 1


def _explain(error: BaseException) -> str:
    """Never `str(error)`: aiohttp's messages can hold a proxy's password."""
    if isinstance(error, aiohttp.ClientHttpProxyError | aiohttp.ClientProxyConnectionError):
        return "the proxy failed; check HTTP_PROXY, HTTPS_PROXY and NO_PROXY"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        error = error.certificate_error
    elif isinstance(error, aiohttp.ClientConnectorError):
        error = error.os_error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message.rstrip('.')}); see caBundle"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or 'closed'})"
    if isinstance(error, socket.gaierror | UnicodeError):
        return "its name does not resolve"
    if isinstance(error, OSError) and (error.errno or 0) > 1:
        return os.strerror(error.errno or 0).lower()
    if isinstance(error, aiohttp.ClientResponseError):
        return "its answer is not HTTP"
    return "the connection broke"
