"""How one copy of an operator is to run: what the flags of `kubekin run` say."""

import os
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kubekin._engine.declarations import Limits, namespace_names
from kubekin._errors import KubekinError
from kubekin._model.meta import SUBDOMAIN
from kubekin._model.selectors import Labels, require_valid, selector_of
from kubekin._writer.events import Budget


class Address(NamedTuple):
    host: str  # empty for every interface
    port: int

    @classmethod
    def parse(cls, text: str, flag: str = "--listen") -> "Address":
        found = re.fullmatch(r"(?:\[([^\]]+)\]|([^:\[\]/\s]*)):([0-9]{1,5})", text)
        if found is None or int(found[3]) > 65535:
            raise KubekinError(
                f"{flag} takes HOST:PORT, such as 127.0.0.1:8080 or :8080, not {text!r}"
            )
        return cls(found[1] or found[2], int(found[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class Options:
    kubeconfig: str | None = None
    context: str | None = None
    limits: Limits = field(default_factory=Limits)
    operations: tuple[str, ...] = ()  # empty for all
    leader_elect: bool = False
    listen: Address | None = None
    replica_id: str | None = None  # default: POD_NAME, else the host's name
    replica_namespace: str | None = None  # default: POD_NAMESPACE, else the context's
    readiness_retries: int = 0
    lease_name: str | None = None  # default: made from the operator's name and the limits
    lease_duration: float = 15.0
    check_permissions: bool = False
    events: Budget = field(default_factory=Budget)
    wedged_after: float = 10.0
    watch_timeout: float = 300.0

    def __post_init__(self) -> None:
        if self.readiness_retries < -1:
            raise KubekinError("--readiness-retries takes a count, or -1 for no limit")
        if self.replica_namespace is not None:
            namespace_names([self.replica_namespace], "--replica-namespace")
        name = self.replica_id
        if name is not None and (len(name) > 253 or not SUBDOMAIN.fullmatch(name)):
            raise KubekinError(
                f"--replica-id: {name[:80]!r} could not name a Pod; use at most 253 lower-case "
                "letters, digits, dots and dashes"
            )

    @classmethod
    def of(
        cls,
        kubeconfig: str | os.PathLike[str] | None,
        context: str | None = None,
        namespaces: Iterable[str] = (),
        selector: Labels | None = None,
        *,
        operations: Iterable[str] = (),
        listen: str | None = None,
        **fields: Any,
    ) -> "Options":
        """From values as a user gives them."""
        names = [namespaces] if isinstance(namespaces, str) else list(namespaces)
        limits = Limits(
            namespace_names(names, "--namespace") if names else (),
            require_valid(selector_of(selector)),
        )
        lists = [operations] if isinstance(operations, str) else operations
        return cls(
            kubeconfig=None if kubeconfig is None else os.fspath(kubeconfig),
            context=context,
            limits=limits,
            operations=tuple(sorted({name.strip() for each in lists for name in each.split(",")})),
            listen=None if listen is None else Address.parse(listen),
            **fields,
        )


class Replica(NamedTuple):
    """Who this copy is, and where it keeps its Leases and status objects."""

    id: str
    namespace: str
    is_pod: bool

    @classmethod
    def of(cls, options: Options, context_namespace: str) -> "Replica":
        pod, home = os.environ.get("POD_NAME"), os.environ.get("POD_NAMESPACE")
        host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower()).strip("-") or "replica"
        name = options.replica_id or pod or host
        namespace = options.replica_namespace or home or context_namespace
        return cls(name, namespace, name == pod and namespace == (home or context_namespace))
