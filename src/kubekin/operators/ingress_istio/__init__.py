"""Ingresses become Istio Gateways and VirtualServices, one pair for each host."""

from kubekin.operators.ingress_istio._controller import operator
from kubekin.operators.ingress_istio._settings import Settings

__all__ = ["Settings", "operator"]
