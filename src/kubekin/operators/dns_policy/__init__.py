"""Keeps a Kuadrant DNSRecord for each listener that a DNSPolicy governs."""

from kubekin.operators.dns_policy._controllers import operator
from kubekin.operators.dns_policy._endpoints import Settings

__all__ = ["Settings", "operator"]
