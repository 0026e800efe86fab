"""What lives as long as the operator does."""

import re
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from kubekin._effects.api import Client
from kubekin._engine.reader import checked_settings
from kubekin._errors import KubekinError

T = TypeVar("T")


class Gauge(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...]
    read: Callable[[], float | Mapping[Any, float]]

    def values(self) -> dict[tuple[str, ...], float]:
        found = self.read()
        values = {}
        for key, value in found.items() if isinstance(found, Mapping) else [((), found)]:
            labels = tuple(map(str, key if isinstance(key, tuple) else (key,)))
            if len(labels) != len(self.labels):
                raise KubekinError(f"{key!r} does not fit the labels {list(self.labels)}")
            values[labels] = float(value)
        return values


class Lifespan:
    """What an `@operator.lifespan` function is given."""

    def __init__(
        self, client: Client, settings: object, start: Callable[[Coroutine[Any, Any, Any]], None]
    ) -> None:
        self.client = client
        self._settings = settings
        self._start = start
        self._provided: list[object] = []
        self._gauges: list[Gauge] = []

    def settings(self, model: type[T]) -> T:
        """The operator's settings."""
        return checked_settings(self._settings, model)

    def provide(self, resource: object) -> None:
        """Share a resource, such as an HTTP session. Effects ask for it by its type."""
        self._provided.append(resource)

    def start_task(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        """Run a task until shutdown. If it raises, the operator stops with that error."""
        self._start(coroutine)

    def gauge(
        self,
        name: str,
        help: str,
        read: Callable[[], float | Mapping[Any, float]],
        *,
        labels: Sequence[str] = (),
    ) -> None:
        """Add a gauge to `/metrics`. `read` is called on the event loop at each scrape.

        It returns a number or, with `labels`, a dict from tuples of label values to numbers.
        """
        for word in (name, *labels):
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", word):
                raise KubekinError(f"{word!r} cannot name a metric or label: use a-z, 0-9 and _")
        if any(each.name == name for each in self._gauges):
            raise KubekinError(f"there is already a gauge named {name!r}")
        self._gauges.append(Gauge(name, help, tuple(labels), read))

    def resource(self, model: type[T]) -> T:
        """The resource of this type that was provided."""
        for resource in reversed(self._provided):
            if isinstance(resource, model):
                return resource
        raise KubekinError(
            f"no {model.__name__} is provided: call app.provide(...) in an @operator.lifespan"
        )
