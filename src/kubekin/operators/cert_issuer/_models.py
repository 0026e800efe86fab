"""The CertIssuer kind, and the operator's settings."""

import os
from datetime import datetime

from msgspec import field

from kubekin import Column, Resource, Struct, resource
from kubekin.models.meta_v1 import Condition, LabelSelector


class Settings(Struct):
    """The operator's flags."""

    ca_namespace: str = field(default_factory=lambda: os.environ.get("POD_NAMESPACE") or "default")
    """Where the CAs are kept; POD_NAMESPACE, if that is set."""


class CertIssuerSpec(Struct):
    """The certificate that is wanted, and where."""

    domain_name: str
    """The certificate is for this name and for every name directly under it."""
    namespaces: list[str] = []
    """Namespaces that get a copy."""
    namespace_selector: LabelSelector | None = None
    """Further namespaces that get a copy. An empty selector matches all of them."""
    duration: str = "2160h"
    """How long a certificate is valid, as a Go duration."""
    renew_before: str = "720h"
    """How long before its end a certificate is replaced. Must be less than the duration."""


class CertIssuerStatus(Struct):
    """The certificate that was issued."""

    not_after: datetime | None = None
    """When the present certificate expires."""
    namespaces: list[str] | None = None
    """The namespaces that have the present certificate."""
    conditions: list[Condition] | None = None


@resource(
    "examples.kubekin.dev/v1",
    scope="Cluster",
    define=True,
    columns=[
        Column("Domain", ".spec.domainName"),
        Column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        Column("Expires", ".status.notAfter"),
    ],
)
class CertIssuer(Resource):
    """A certificate for a domain, kept in a Secret in each of several namespaces."""

    spec: CertIssuerSpec
    status: CertIssuerStatus = CertIssuerStatus()
