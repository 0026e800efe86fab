"""Gives each ClusterIngress a router, and sums them all up in one OperatorStatus."""

from kubekin import Operator, Watch
from kubekin.models.apps_v1 import Deployment
from kubekin.models.core_v1 import Service
from kubekin.models.discovery_v1 import EndpointSlice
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
from kubekin.operators.cluster_ingress._router import INGRESS_LABEL, SERVICE_LABEL, run_router
from kubekin.operators.cluster_ingress._summary import summarise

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

operator = Operator("cluster-ingress", settings=Settings)

operator.controller(
    ClusterIngress,
    name="router",
    reads=[Watch(EndpointSlice, labels=SERVICE_LABEL)],
    owns=[Deployment, Service],
    status=[ClusterIngress],
)(run_router)

operator.controller(
    name="summary",
    reads=[ClusterIngress, Watch(Deployment, labels=INGRESS_LABEL)],
    owns=[OperatorStatus],
    status=[OperatorStatus],
)(summarise)
