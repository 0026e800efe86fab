"""What an effect is given."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from kubekin._effects.api import Client
from kubekin._effects.lifespan import Lifespan
from kubekin._engine.context import Reporter
from kubekin._engine.declaring import Evaluation
from kubekin._errors import KubekinError

P = ParamSpec("P")
T = TypeVar("T")


class EffectContext(Reporter):
    """One run of an effect. Reads are tracked, but may see changes that land while it runs.

    `previous` is the subject as the last successful run in this process saw it, or None.
    `attempt` counts from 1 since the last success. `client` calls the API server directly.
    """

    __slots__ = ("_flush", "_lifespan", "_loop", "_thread", "attempt", "client", "previous")

    def __init__(
        self,
        run: Evaluation,
        client: Client,
        lifespan: Lifespan,
        previous: Any,
        flush: Callable[[], Awaitable[None]],
    ) -> None:
        super().__init__(run)
        self.client = client
        self.previous = previous
        self.attempt: int = run.subject.failures + 1
        self._lifespan = lifespan
        self._flush = flush
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()

    def resource(self, model: type[T]) -> T:
        """The resource of this type that a lifespan provided."""
        return self._lifespan.resource(model)

    async def flush(self) -> None:
        """Store the status and Events claimed so far, and not only when the run ends.

        Raises `TemporaryError` if a status could not be written.
        """
        await self._flush()

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """In a threaded effect, stand in for `await`: `ctx.wait(ctx.client.get(...))`."""
        if threading.get_ident() == self._thread:
            coroutine.close()
            raise KubekinError("ctx.wait is for threads: in an async effect, use await")
        try:
            running = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        except RuntimeError:  # the thread has outlived the operator
            coroutine.close()
            raise KubekinError("the operator has stopped") from None
        return running.result()

    def _call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if threading.get_ident() == self._thread:
            return function(*args, **kwargs)

        async def on_the_loop() -> T:
            return function(*args, **kwargs)

        return self.wait(on_the_loop())
