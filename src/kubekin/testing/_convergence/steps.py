"""Steps, and the cluster that they are given."""

from collections.abc import Callable, Coroutine, Generator
from typing import Any, TypeAlias, TypeVar

from kubekin._controlplane import Cluster
from kubekin._controlplane.connection import Connection
from kubekin._controlplane.kubeconfig import Access
from kubekin._engine import marks
from kubekin._errors import ApiError, KubekinError
from kubekin.testing._relay.relay import Relay

T = TypeVar("T")
Step: TypeAlias = Callable[[Cluster], object]


def perform(step: Step, cluster: Cluster) -> None:
    result = step(cluster)
    if isinstance(result, Coroutine | Generator):
        result.close()
        raise KubekinError(
            "a step must be a plain function: an async one or a generator never runs"
        )


class StepCluster(Cluster):
    """Its writes are on record, and its reads wait for the operator."""

    def __init__(
        self, admin: Cluster, relay: Relay, namespace: str, catch_up: Callable[[], None]
    ) -> None:
        super().__init__(admin._plane, namespace=namespace)
        self.kubeconfig = relay.kubeconfig
        self._connection = Connection(Access.read(relay.kubeconfig))
        self._catch_up = catch_up
        self._make_namespace(namespace)

    def new_namespace(self, *, prefix: str = "test") -> str:
        """The same in every round, because names, and hashes of them, end up in objects."""
        suffix = marks.short_hash(f"{self.namespace}/{len(self._namespaces)}", 8)
        return self._make_namespace(f"{prefix}-{suffix}")

    def request(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        is_discovery = path.count("/") <= (2 if path.startswith("/api/") else 3)
        if method == "GET" and not is_discovery:
            self._catch_up()
        try:
            return super().request(method, path, body, **options)
        except ApiError as error:
            if error.status != 404 or method == "GET":
                raise
        self._catch_up()  # it may be a child that the operator has yet to make
        return super().request(method, path, body, **options)

    def wait(self, check: Callable[[], T | None], *, timeout: float = 30) -> T:
        __tracebackhide__ = True
        self._catch_up()
        return super().wait(check, timeout=timeout)
