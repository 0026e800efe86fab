"""What lives as long as the operator does."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from kubekin._effects.api import Client
from kubekin._engine.reader import checked_settings
from kubekin._errors import KubekinError

T = TypeVar("T")


class Lifespan:
    """What an `@operator.lifespan` function is given."""

    def __init__(
        self, client: Client, settings: object, start: Callable[[Coroutine[Any, Any, Any]], None]
    ) -> None:
        self.client = client
        self._settings = settings
        self._start = start
        self._provided: list[object] = []

    def settings(self, model: type[T]) -> T:
        """The operator's settings."""
        return checked_settings(self._settings, model)

    def provide(self, resource: object) -> None:
        """Share a resource, such as an HTTP session. Effects ask for it by its type."""
        self._provided.append(resource)

    def start_task(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        """Run a task until shutdown. If it raises, the operator stops with that error."""
        self._start(coroutine)

    def _find(self, model: type[T]) -> T:
        for resource in reversed(self._provided):
            if isinstance(resource, model):
                return resource
        raise KubekinError(
            f"no {model.__name__} is provided: call app.provide(...) in an @operator.lifespan"
        )
