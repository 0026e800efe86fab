"""The requests that pass a relay, and the rules that pick some of them out."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

import msgspec

from kubekin._controlplane.waiting import wait
from kubekin._errors import KubekinError

WRITE_VERBS = ("create", "update", "patch", "delete", "deletecollection")
VERBS = ("get", "list", "watch", *WRITE_VERBS)


@dataclass(eq=False, kw_only=True, slots=True)
class Request:
    """A request as the API server would name it. What is absent is `""`.

    Discovery is a `get` with no `resource`. `code` is the status of the answer, even of one that
    the client never saw, and `None` while there is none. `time` is by `time.monotonic`.
    """

    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    code: int | None = None
    query: dict[str, str]
    path: str = field(repr=False)
    body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic, repr=False)

    @property
    def labels(self) -> str:
        """The label selector."""
        return self.query.get("labelSelector", "")

    @property
    def is_write(self) -> bool:
        """Dry runs are not."""
        return self.verb in WRITE_VERBS and "dryRun" not in self.query

    def json(self) -> Any:
        """The body, decoded."""
        return msgspec.json.decode(self.body)


def parse(method: str, path: str, query: Mapping[str, str], body: bytes) -> Request:
    parts = path.strip("/").split("/")
    parts = {"api": parts[2:], "apis": parts[3:]}.get(parts[0], [])
    namespace = ""
    if len(parts) > 2 and parts[0] == "namespaces" and parts[2:] not in (["status"], ["finalize"]):
        namespace, parts = parts[1], parts[2:]
    resource, name, subresource = (*parts, "", "", "")[:3]
    verb = {"POST": "create", "PUT": "update", "HEAD": "get"}.get(method, method.lower())
    if resource and not name:
        if verb == "get":
            verb = "watch" if query.get("watch", "0").lower() not in ("0", "false") else "list"
            terms = query.get("fieldSelector", "").replace("==", "=").split(",")
            name = dict(term.partition("=")[::2] for term in terms).get("metadata.name", "")
        elif verb == "delete":
            verb = "deletecollection"
        elif verb == "create":
            with suppress(msgspec.DecodeError, LookupError, TypeError):
                name = msgspec.json.decode(body)["metadata"]["name"]
    return Request(
        verb=verb,
        resource=resource,
        subresource=subresource,
        namespace=namespace,
        name=name,
        query=dict(query),
        path=path,
        body=body,
    )


class Match(TypedDict, total=False):
    """Which requests a rule applies to. What is left out, or `None`, matches anything."""

    verb: str | Collection[str] | None
    resource: str | Collection[str] | None
    subresource: str | Collection[str] | None
    namespace: str | Collection[str] | None
    name: str | Collection[str] | None
    labels: str | None
    where: Callable[[Request], object] | None
    times: int | None


@dataclass(frozen=True)
class Stall:
    """`lag` gives the seconds for each event or response, or `None` for no end."""

    lag: Callable[[], float | None]


@dataclass(frozen=True)
class Cut:
    refuse: bool


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    headers: dict[str, str]


@dataclass(frozen=True)
class ErrorEvent:
    line: bytes


@dataclass(frozen=True)
class Hook:
    function: Callable[[Request], object]


class Hold:
    pass


class LoseResponse:
    pass


Fault = Stall | Cut | Answer | ErrorEvent | Hook | Hold | LoseResponse


class Rule:
    """A fault, in force until `release()` or the end of its `with` block."""

    def __init__(self, fault: Fault, match: Match, release: Callable[["Rule"], None]) -> None:
        if unknown := sorted(match.keys() - Match.__annotations__.keys()):
            known = ", ".join(Match.__annotations__)
            raise KubekinError(f"a rule cannot match on {unknown[0]!r}: use {known}")
        given: Mapping[str, Any] = match
        self._wanted = {
            key: {value} if isinstance(value, str) else set(value)
            for key in ("verb", "resource", "subresource", "namespace", "name")
            if (value := given.get(key)) is not None
        }
        if unknown := sorted(self._wanted.get("verb", set()) - set(VERBS)):
            raise KubekinError(f"{unknown[0]!r} is not a verb: use {', '.join(VERBS)}")
        for resource in self._wanted.get("resource", ()):
            if resource != resource.lower() or "/" in resource:
                raise KubekinError(f"{resource!r} is not a resource's plural, such as 'pods'")
        self._fault = fault
        self._match = match
        self._release = release
        self._released = asyncio.Event()
        self._requests: list[Request] = []

    @property
    def hits(self) -> int:
        """How many requests it has applied to. A watch counts once, whatever its events."""
        return len(self._requests)

    def wait(self, hits: int = 1, *, timeout: float = 30) -> Request:
        """Wait for the first hit, or a later one, and return that request."""
        __tracebackhide__ = True
        what = f"hit {hits} of the rule {self._match}"
        return wait(lambda: self._requests[hits - 1], timeout=timeout, what=what)

    def release(self) -> None:
        """End the fault. What it held back goes on."""
        self._release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _take(self, request: Request) -> bool:
        times, labels = self._match.get("times"), self._match.get("labels")
        where = self._match.get("where")
        taken = (
            (times is None or self.hits < times)
            and all(getattr(request, key) in wanted for key, wanted in self._wanted.items())
            and (labels is None or _terms(labels) <= _terms(request.labels))
            and (where is None or bool(where(request)))
        )
        if taken:
            self._requests.append(request)
        return taken


def _terms(selector: str) -> set[str]:
    return {term.strip() for term in selector.split(",")}
