"""The chain policy → Gateway → listener → record, and who is in charge of each listener."""

from kubekin import Reader, Watch, derived, index
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy._addresses import network_of
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSRecord
from kubekin.topology import Graph, Link, Locator, PolicyKind, Topology

LISTENER_LABEL = "kuadrant.io/listener-name"

_LONGEST_NAME = 253
_LONGEST_LABEL = 63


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
    links=[Link(Gateway, DNSRecord, listener_of)],
)


@derived
def missing_crds(ctx: Reader) -> list[str]:
    return sorted({each.kind.kind for each in ctx.problems() if each.reason == "NotServed"})


def governor(graph: Graph, listener: Locator) -> Locator | None:
    return graph.oldest(listener, DNSPolicy) or graph.oldest(listener.whole, DNSPolicy)


def governed_by(graph: Graph, policy: DNSPolicy) -> list[Locator]:
    return [
        listener
        for target in graph.children(policy, Gateway)
        for listener in ([target] if target.section else graph.children(target, Gateway))
        if governor(graph, listener) == Locator.of(policy)
    ]


@index(Gateway)
def by_record_name(gateway: Gateway) -> list[str]:
    node = Locator.of(gateway)
    return [f"{node.namespace}/{record_name(node.part(x.name))}" for x in gateway.spec.listeners]


def naming_fault(ctx: Reader, listener: Locator) -> str | None:
    """Why a listener cannot have its record's name."""
    name = record_name(listener)
    if len(name) > _LONGEST_NAME:
        return f"its name is longer than {_LONGEST_NAME} characters"
    if len(listener.section or "") > _LONGEST_LABEL:
        return f"its listener's name is longer than a label's {_LONGEST_LABEL} characters"
    # The Gateway a-b with the listener c, and the Gateway a with b-c, spell the same name.
    rivals = ctx.lookup(by_record_name, f"{listener.namespace}/{name}")
    for gateway in sorted(rivals, key=lambda g: (g.metadata.creation_timestamp, g.metadata.name)):
        rival = Locator.of(gateway).part(name.removeprefix(f"{gateway.metadata.name}-"))
        if rival == listener:
            break
        if governor(topology.read(ctx), rival) is not None:
            return f"its name belongs to the listener {rival.section} of the Gateway {rival.name}"
    return None
