"""The faults that a relay injects: what each does, and to which requests."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypedDict

from kubekin._controlplane.waiting import wait
from kubekin._errors import KubekinError
from kubekin.testing._relay.requests import VERBS, Request


class Match(TypedDict, total=False):
    """Which requests a fault applies to. What is left out, or `None`, matches anything."""

    verb: str | Collection[str] | None
    resource: str | Collection[str] | None
    subresource: str | Collection[str] | None
    namespace: str | Collection[str] | None
    name: str | Collection[str] | None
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


Action = Stall | Cut | Answer | ErrorEvent | Hook | Hold | LoseResponse


class Fault:
    """In force until `release()`, or the end of its `with` block. Only a `Relay` makes one."""

    def __init__(self, action: Action, match: Match, release: Callable[["Fault"], None]) -> None:
        if unknown := sorted(match.keys() - Match.__annotations__.keys()):
            known = ", ".join(Match.__annotations__)
            raise KubekinError(f"a fault cannot match on {unknown[0]!r}: use {known}")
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
        self._action = action
        self._match = match
        self._release = release
        self._released = asyncio.Event()
        self._requests: list[Request] = []

    @property
    def hits(self) -> int:
        """How many requests it has applied to. A watch counts once, whatever its events."""
        return len(self._requests)

    def wait(self, *, hits: int = 1, timeout: float = 30) -> Request:
        """Wait for the first hit, or a later one, and return that request."""
        __tracebackhide__ = True
        what = f"hit {hits} of the fault {self._match}"
        return wait(lambda: self._requests[hits - 1], timeout=timeout, what=what)

    def release(self) -> None:
        """End the fault. What it held back goes on."""
        self._release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _take(self, request: Request) -> bool:
        times, where = self._match.get("times"), self._match.get("where")
        taken = (
            (times is None or self.hits < times)
            and all(getattr(request, key) in wanted for key, wanted in self._wanted.items())
            and (where is None or bool(where(request)))
        )
        if taken:
            self._requests.append(request)
        return taken
