"""The record of one listener."""

from typing import NamedTuple

from kubekin import Context
from kubekin.models.core_v1 import Namespace
from kubekin.models.meta_v1 import ObjectMeta
from kubekin.operators.dns_policy import _endpoints
from kubekin.operators.dns_policy._addresses import Addresses
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord, DNSRecordSpec
from kubekin.operators.dns_policy._names import naming_fault
from kubekin.operators.dns_policy._topology import LISTENER_LABEL, record_name
from kubekin.topology import Locator

CLUSTER_NAMESPACE = "kube-system"  # its UID tells this cluster from others


class Outcome(NamedTuple):
    name: str
    live: DNSRecord | None = None
    obstacle: str | None = None  # what keeps it from being as the policy says


def declare_record(
    ctx: Context, policy: DNSPolicy, listener: Locator, host: str, addresses: Addresses
) -> Outcome:
    name = record_name(listener)
    if fault := naming_fault(ctx, listener):
        return Outcome(name, obstacle=fault)

    spec, settings = policy.spec, ctx.settings(_endpoints.Settings)
    if spec.load_balancing is None:
        endpoints = _endpoints.simple(host, addresses, settings)
    else:
        cluster_id = ctx.require(Namespace, CLUSTER_NAMESPACE).metadata.uid
        site = _endpoints.site_code(cluster_id, listener.name, listener.namespace)
        endpoints = _endpoints.load_balanced(
            host, addresses, settings, spec.load_balancing, site=site
        )

    earlier = ctx.get(DNSRecord, name)
    if earlier and _endpoints.switches_type(earlier.spec.endpoints, endpoints):
        # Left undeclared, it is deleted. Once it is gone, this runs again and makes it anew.
        return Outcome(name, earlier, "it is being replaced")

    labels = {LISTENER_LABEL: listener.section or "", "app.kubernetes.io/managed-by": "kubekin-dns"}
    record = DNSRecord(
        metadata=ObjectMeta(name=name, labels=labels),
        spec=DNSRecordSpec(
            root_host=host,
            provider_ref=next(iter(spec.provider_refs), None),
            delegate=spec.delegate or None,
            health_check=spec.health_check,
            endpoints=endpoints,
        ),
    )
    child = ctx.own(record, recreate=True, independent=True)
    if earlier and earlier.metadata.deletion_timestamp:
        return Outcome(name, child.live, "it is being replaced")
    return Outcome(name, child.live, child.error.message if child.error else None)
