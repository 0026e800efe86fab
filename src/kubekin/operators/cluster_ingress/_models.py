"""The operator's two kinds, and its settings."""

from datetime import timedelta
from importlib import metadata
from typing import Annotated, Literal

from msgspec import Meta, field

from kubekin import Column, Resource, Struct, resource
from kubekin.models.meta_v1 import Condition

_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


class Settings(Struct):
    """The operator's flags."""

    router_image: str = "example.com/router:v1"
    """The image that every router runs."""
    degraded_after: timedelta = timedelta(seconds=90)
    """How long a ClusterIngress may be unsynced or unavailable before the operator is Degraded."""
    operator_version: str = field(default_factory=lambda: metadata.version("kubekin"))
    """The version to report in the OperatorStatus."""


def _column(condition: str) -> Column:
    return Column(condition, f'.status.conditions[?(@.type=="{condition}")].status')


class HighAvailability(Struct):
    """How traffic reaches the router."""

    type: Literal["Cloud", "UserDefined"] = "Cloud"
    """Cloud asks for a load balancer. With UserDefined, you bring traffic to the Service."""


class ClusterIngressSpec(Struct):
    """The router that is wanted."""

    domain: Annotated[str, Meta(max_length=253, pattern=rf"^{_LABEL}(\.{_LABEL})*$")]
    """The DNS name that the router serves."""
    replicas: Annotated[int, Meta(ge=1, le=2**31 - 1)] = 2
    high_availability: HighAvailability = HighAvailability()


class Address(Struct):
    """One address of a load balancer."""

    ip: str | None = None
    hostname: str | None = None


class LoadBalancer(Struct):
    """The load balancer of the router's Service."""

    ingress: list[Address] | None = None


class ClusterIngressStatus(Struct):
    """How the router is doing."""

    observed_generation: int | None = None
    available_replicas: int | None = None
    load_balancer: LoadBalancer | None = None
    conditions: list[Condition] | None = None


@resource(
    "examples.kubekin.dev/v1",
    define=True,
    columns=[Column("Domain", ".spec.domain"), _column("Synced"), _column("Available")],
)
class ClusterIngress(Resource):
    """A router for one domain."""

    spec: ClusterIngressSpec
    status: ClusterIngressStatus = ClusterIngressStatus()


class Version(Struct):
    """The version of one component."""

    name: str
    version: str


class Summary(Struct):
    """How the operator and all its routers are doing."""

    versions: list[Version] | None = None
    """What is fully rolled out, which can be older than what the operator was started with."""
    conditions: list[Condition] | None = None


@resource(
    "examples.kubekin.dev/v1",
    scope="Cluster",
    define=True,
    columns=[_column("Available"), _column("Progressing"), _column("Degraded")],
)
class OperatorStatus(Resource):
    """The health of all ClusterIngresses, and of their operator."""

    status: Summary = Summary()
