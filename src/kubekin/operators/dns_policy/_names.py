"""Why a listener may not get the name of its record."""

from kubekin import Reader, index
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy._kuadrant import DNSPolicy
from kubekin.operators.dns_policy._topology import record_name, topology
from kubekin.topology import Locator

_LONGEST_NAME = 253
_LONGEST_LABEL = 63


@index(Gateway)
def _by_record_name(gateway: Gateway) -> list[str]:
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
    rivals = ctx.lookup(_by_record_name, f"{listener.namespace}/{name}")
    for gateway in sorted(rivals, key=lambda g: (g.metadata.creation_timestamp, g.metadata.name)):
        rival = Locator.of(gateway).part(name.removeprefix(f"{gateway.metadata.name}-"))
        if rival == listener:
            break
        if topology.read(ctx).governor(rival, DNSPolicy):
            return f"its name belongs to the listener {rival.section} of the Gateway {rival.name}"
    return None
