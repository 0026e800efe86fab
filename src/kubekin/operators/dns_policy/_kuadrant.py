"""Kuadrant's two kinds, as far as this operator needs them. Their CRDs are Kuadrant's to ship."""

from typing import Annotated, TypeAlias

from msgspec import Meta, field

from kubekin import Column, Resource, Struct, resource
from kubekin.models.meta_v1 import Condition

# The annotations repeat facts of Kuadrant's CRDs, so that one made from a model acts the same.
Conditions: TypeAlias = Annotated[
    list[Condition], Meta(extra_json_schema={"x-kubernetes-list-type": "atomic"})
]
_IMMUTABLE = Meta(
    extra_json_schema={
        "x-kubernetes-validations": [
            {"rule": "self.rootHost == oldSelf.rootHost"},
            {"rule": "self.?delegate.orValue(false) == oldSelf.?delegate.orValue(false)"},
        ]
    }
)


class Named(Struct):
    name: str


class HealthCheck(Struct):
    path: str | None = None
    port: int = 443
    protocol: str = "HTTPS"
    interval: str = "5m"
    failure_threshold: int = 5
    additional_headers_ref: Named | None = None


class TargetRef(Struct):
    group: str
    kind: str
    name: str
    section_name: str | None = None


class LoadBalancing(Struct):
    geo: str
    default_geo: bool
    weight: int = 120


class DNSPolicySpec(Struct):
    target_ref: TargetRef | None = None
    provider_refs: list[Named] = []
    delegate: bool | None = None
    health_check: HealthCheck | None = None
    load_balancing: LoadBalancing | None = None
    exclude_addresses: list[str] = []


class DNSPolicyStatus(Struct):
    observed_generation: int | None = None
    total_records: int | None = None
    conditions: Conditions | None = None
    record_conditions: dict[str, Conditions] | None = None


@resource(
    "kuadrant.io/v1", columns=[Column("Status", '.status.conditions[?(@.type=="Accepted")].reason')]
)
class DNSPolicy(Resource):
    """Asks for DNS records for a Gateway, or for one of its listeners."""

    spec: DNSPolicySpec = field(default_factory=DNSPolicySpec)
    status: DNSPolicyStatus = field(default_factory=DNSPolicyStatus)


class Property(Struct):
    name: str = ""
    value: str = ""


class Endpoint(Struct):
    dns_name: str = ""
    record_type: str = ""
    targets: list[str] = []
    record_ttl: int | None = field(default=None, name="recordTTL")
    set_identifier: str | None = None
    provider_specific: list[Property] | None = None


class DNSRecordSpec(Struct):
    root_host: str = ""
    provider_ref: Named | None = None
    delegate: bool | None = None
    health_check: HealthCheck | None = None
    endpoints: list[Endpoint] = []


class Probe(Struct):
    id: str = ""
    host: str = ""
    ip_address: str = ""
    conditions: Conditions = []


class HealthStatus(Struct):
    conditions: Conditions = []
    probes: list[Probe] = []


class DNSRecordStatus(Struct):
    conditions: Conditions = []
    health_check: HealthStatus = field(default_factory=HealthStatus)


@resource("kuadrant.io/v1alpha1")
class DNSRecord(Resource):
    """What a DNS controller is to publish for one hostname."""

    spec: Annotated[DNSRecordSpec, _IMMUTABLE] = field(default_factory=DNSRecordSpec)
    status: DNSRecordStatus = field(default_factory=DNSRecordStatus)
