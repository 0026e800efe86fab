"""Keeps one certificate for a domain in many namespaces, and renews it from a CA of its own."""

from kubekin.operators.cert_issuer._issuer import operator
from kubekin.operators.cert_issuer._models import (
    CertIssuer,
    CertIssuerSpec,
    CertIssuerStatus,
    Settings,
)

__all__ = ["CertIssuer", "CertIssuerSpec", "CertIssuerStatus", "Settings", "operator"]
