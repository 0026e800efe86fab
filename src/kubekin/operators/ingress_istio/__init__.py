"""Ingresses become Istio Gateways and VirtualServices, one pair for each host."""

from kubekin.operators.ingress_istio._controller import operator
from kubekin.operators.ingress_istio._istio import Gateway, VirtualService
from kubekin.operators.ingress_istio._settings import Settings

__all__ = ["Gateway", "Settings", "VirtualService", "operator"]
