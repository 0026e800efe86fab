"""Gives each ClusterIngress a router, and sums them all up in one OperatorStatus."""

from kubekin.operators.cluster_ingress import _summary  # noqa: F401  (declares its controller)
from kubekin.operators.cluster_ingress._models import (
    Address,
    ClusterIngress,
    ClusterIngressSpec,
    ClusterIngressStatus,
    HighAvailability,
    LoadBalancer,
    OperatorStatus,
    Settings,
    Summary,
    Version,
)
from kubekin.operators.cluster_ingress._router import operator

__all__ = [
    "Address",
    "ClusterIngress",
    "ClusterIngressSpec",
    "ClusterIngressStatus",
    "HighAvailability",
    "LoadBalancer",
    "OperatorStatus",
    "Settings",
    "Summary",
    "Version",
    "operator",
]
