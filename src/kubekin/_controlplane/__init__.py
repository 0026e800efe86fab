"""A real Kubernetes control plane on loopback, and a small admin client for it."""

from kubekin._controlplane.cluster import Cluster
from kubekin._controlplane.plane import ControlPlane

__all__ = ["Cluster", "ControlPlane"]
