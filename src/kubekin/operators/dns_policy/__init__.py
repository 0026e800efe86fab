"""Keeps a Kuadrant DNSRecord for each listener that a DNSPolicy governs."""

from kubekin.operators.dns_policy._controllers import operator
from kubekin.operators.dns_policy._endpoints import Settings
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord

__all__ = ["DNSPolicy", "DNSRecord", "Settings", "operator"]
