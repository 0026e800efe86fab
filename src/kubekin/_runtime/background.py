"""An operator in a thread of its own, for tests and demos."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Self

from kubekin._cache.entry import identify
from kubekin._cache.source import Source
from kubekin._errors import KubekinError
from kubekin._model.kinds import Kind
from kubekin._model.selectors import Labels
from kubekin._model.struct import Struct
from kubekin._operator import Operator
from kubekin._runtime.instance import Instance, Options
from kubekin._runtime.process import run_loop


class Running:
    """Runs an operator against a real cluster for the length of a `with` block.

    If the operator cannot start, or fails, its error is raised here.
    """

    def __init__(
        self,
        operator: Operator,
        kubeconfig: str | os.PathLike[str],
        *,
        namespaces: Iterable[str] = (),
        selector: Labels | None = None,
        settings: Struct | None = None,
    ) -> None:
        options = Options.of(os.fspath(kubeconfig), None, namespaces, selector)
        self._instance = Instance(operator, options, settings)
        self._ended: Future[None] = Future()
        self._begun = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._serve, name="operator", daemon=True).start()
        self._begun.wait()
        while not self._instance.running:
            with contextlib.suppress(TimeoutError):
                self._ended.result(0.005)
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._cancel)
        self._ended.result()

    @property
    def runs(self) -> int:
        """How many times its functions have run."""
        return self._instance.engine.stats.total("runs")

    def settle(self, *, timeout: float = 30) -> None:
        """Wait until the operator has seen all that the server holds, and acted on it.

        Timers, retries and watches that are failing are not waited for.
        """
        if self._ended.done():
            self._ended.result()
            raise KubekinError("the operator has stopped")
        waiting = asyncio.run_coroutine_threadsafe(self._settle(timeout), self._loop)
        while True:
            with contextlib.suppress(TimeoutError):
                return waiting.result(0.5)
            if self._ended.done():
                self._ended.result()

    def _cancel(self) -> None:
        if self._instance.running:  # else it is already stopping, with an error worth seeing
            self._task.cancel()

    def _serve(self) -> None:
        async def main() -> None:
            self._loop = asyncio.get_running_loop()
            self._task = asyncio.create_task(self._instance.run())
            self._begun.set()
            with contextlib.suppress(asyncio.CancelledError):
                await self._task

        try:
            run_loop(main())
        except BaseException as error:
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    async def _settle(self, timeout: float) -> None:
        instance = self._instance
        deadline = time.monotonic() + timeout
        behind = "it is still at work"
        while time.monotonic() < deadline:
            if instance.idle:
                before = instance.engine.stats.total()
                lagging = await self._lagging()
                if lagging is None and instance.idle and instance.engine.stats.total() == before:
                    return
                behind = f"its watch of {lagging} is behind" if lagging else "it is still at work"
            await asyncio.sleep(0.01)
        raise AssertionError(f"the operator did not settle within {timeout} s: {behind}")

    async def _lagging(self) -> Kind | Source | None:
        kinds = self._instance.engine.cache.kinds.values()
        for state in kinds:
            if state.resource is None and state.problem is None:  # no sources until discovered
                return state.kind
        # A copy, since watches may come and go while the server is asked.
        for source in [source for state in kinds for source in state.sources]:
            if await self._is_behind(source):
                return source
        return None

    async def _is_behind(self, source: Source) -> bool:
        return source.problem is None and not await self._is_current(source)

    async def _is_current(self, source: Source) -> bool:
        pages = self._instance.client.pages(
            source.resource,
            namespace=source.namespace,
            labels=str(source.labels),
            fields=source.fields,
        )
        try:
            stored = {identify(item).resource_version async for items, _ in pages for item in items}
        except KubekinError:
            return False
        watched = (e for e in source.entries.values() if source.labels.matches(e.meta.labels))
        return source.listed and stored == {entry.resource_version for entry in watched}
