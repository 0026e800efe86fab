"""The chain policy → Gateway → listener → record, and what makes a policy invalid."""

from kubekin import Watch
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy._addresses import network_of
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord
from kubekin.topology import Link, Locator, PolicyKind, Topology

LISTENER_LABEL = "kuadrant.io/listener-name"


def fault_of(policy: DNSPolicy) -> str | None:
    for entry in policy.spec.exclude_addresses:
        if "/" in entry and network_of(entry) is None:
            return f"excludeAddresses has {entry!r}, which is not a CIDR such as 192.0.2.0/24"
    if (balancing := policy.spec.load_balancing) and balancing.weight < 0:
        return f"loadBalancing.weight is {balancing.weight}: make it 0 or more"
    return None


def record_name(listener: Locator) -> str:
    return f"{listener.name}-{listener.section}"


def listener_of(record: DNSRecord) -> Locator | None:
    meta = record.metadata
    if (listener := meta.labels.get(LISTENER_LABEL)) is None:
        return None
    gateway = meta.name.removesuffix(f"-{listener}")
    return Locator.named(Gateway, gateway, namespace=meta.namespace, section=listener)


topology = Topology(
    targetables=[Watch(Gateway, optional=True)],
    policies=[PolicyKind(DNSPolicy, direct=True, validate=fault_of)],
    owned=[DNSRecord],
    links=[Link(Gateway, DNSRecord, parents=listener_of)],
)
