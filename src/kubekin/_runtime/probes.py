"""`/healthz` and `/readyz`."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from kubekin._engine.controller import Controller
from kubekin._engine.engine import Engine
from kubekin._runtime.listener import Request, Response, ask
from kubekin._runtime.logs import printable

_PATIENCE = 0.5  # a probe's default timeout is a second
_MOST_LINES = 50


class Finding(NamedTuple):
    text: str
    blocks: bool = True  # else it is only mentioned


class Probes:
    """`checks` are called on the event loop. With `latch`, ready once is ready for good."""

    def __init__(self, wedged_after: float) -> None:
        self.checks: list[Callable[[], Iterable[Finding]]] = []
        self.latch = False
        self._wedged_after = wedged_after
        self._was_ready = False
        self._last = Response(503, "not ready\nstarting\n")

    @property
    def stalled(self) -> float:
        """For how many seconds the event loop has been overdue."""
        return max(0.0, time.monotonic() - self._due)

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        self.loop = asyncio.get_running_loop()
        self._beat()
        try:
            yield
        finally:
            self._timer.cancel()

    def healthz(self, request: Request) -> Response:
        if (stalled := self.stalled) > self._wedged_after:
            return Response(503, f"the event loop has been blocked for {stalled:.0f} s\n")
        return Response(200, "ok\n")

    def readyz(self, request: Request) -> Response:
        with contextlib.suppress(TimeoutError):  # a busy loop is for /healthz to judge
            ask(self.loop, self._judge, _PATIENCE)
        return self._last

    def _beat(self) -> None:
        period = min(1.0, self._wedged_after / 4)
        self._due = time.monotonic() + period
        self._timer = self.loop.call_later(period, self._beat)
        if self.latch and not self._was_ready:
            self._judge()

    def _judge(self) -> None:
        found: dict[str, bool] = {}
        for check in self.checks:
            for text, blocks in check():
                found[text] = blocks or found.get(text, False)
        ready = (self.latch and self._was_ready) or not any(found.values())
        self._was_ready = ready
        texts = sorted(found, key=lambda text: not found[text])
        lines = ["ok" if ready else "not ready", *map(printable, texts[:_MOST_LINES])]
        if len(texts) > _MOST_LINES:
            lines.append(f"and {len(texts) - _MOST_LINES} more")
        self._last = Response(200 if ready else 503, "\n".join(lines) + "\n")


def watch_findings(
    engine: Engine, awaited: Iterable[Controller], *, strict: bool
) -> Iterator[Finding]:
    """A kind that is learnt at run time comes from a user's object, and blocks nothing."""
    views = [view for controller in awaited for view in controller.all_views]
    gaps = [(view.kind, gap.error) for view in views for gap in view.gaps()]
    failing = {kind for kind, error in gaps if error is not None}
    for kind in sorted({str(kind) for kind, error in gaps if error is None}):
        yield Finding(f"{kind} is not synced yet")
    for problem in engine.health.problems:
        yield Finding(problem.message, strict and problem.kind in failing)
