"""One controller for a policy's records, and one for the mark on a Gateway.

Nothing here deletes an orphan. A record that no chain leads to is a record that no run declares.
"""

from kubekin import Context, Operator, Reader, Watch, derived
from kubekin.models.core_v1 import Namespace
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy._addresses import usable_addresses
from kubekin.operators.dns_policy._endpoints import Settings
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSPolicyStatus, DNSRecord
from kubekin.operators.dns_policy._records import CLUSTER_NAMESPACE, declare_record
from kubekin.operators.dns_policy._report import report
from kubekin.operators.dns_policy._topology import record_name, topology

operator = Operator("dns-policy", settings=Settings)

_CONDITIONS = ["Accepted", "Enforced", "SubResourcesHealthy"]
_GATEWAYS = Watch(Gateway, optional=True)


@derived
def missing_crds(ctx: Reader) -> list[str]:
    return sorted({each.kind.kind for each in ctx.problems() if each.reason == "NotServed"})


@operator.controller(
    DNSPolicy,
    name="records",
    reads=[*topology.reads, Watch(Namespace, fields=f"metadata.name={CLUSTER_NAMESPACE}")],
    owns=[Watch(DNSRecord, optional=True)],
    status=[Watch(DNSPolicy, entries={"conditions.type": _CONDITIONS})],
)
def records(policy: DNSPolicy, ctx: Context) -> None:
    ctx.status(policy, DNSPolicyStatus(observed_generation=policy.metadata.generation))
    if missing := missing_crds(ctx):
        message = f"install the CRD of {' and '.join(missing)}"
        ctx.condition(policy, "Accepted", False, reason="MissingDependency", message=message)
        # A kind that cannot be listed proves no record an orphan.
        for record in ctx.list(DNSRecord, namespace=policy.metadata.namespace):
            ctx.keep(record)
        return

    graph = topology.read(ctx)
    accepted = graph.acceptance(policy)
    ctx.condition(
        policy, "Accepted", bool(accepted), reason=accepted.reason, message=accepted.message
    )
    listeners = [node for node in graph.governed(policy) if node.section]
    if not accepted:
        # An invalid policy still governs, so that a typing mistake cannot take DNS down.
        for listener in listeners:
            ctx.keep(DNSRecord, record_name(listener))
        return

    [target] = graph.children(policy)
    gateway = ctx.require(Gateway, target.name)
    addresses = usable_addresses(gateway, policy.spec.exclude_addresses)
    if addresses is None:
        report(ctx, policy, [], why_none="the Gateway has no usable address")
        return

    in_use = {each.name for each in gateway.status.listeners or () if each.attached_routes > 0}
    routed = [each for each in listeners if each.section in in_use]
    hosts = {each: graph.section(each).hostname or "" for each in listeners}
    named = [each for each in listeners if "." in hosts[each]]
    outcomes = [
        declare_record(ctx, policy, each, hosts[each], addresses)
        for each in named
        if each in routed
    ]
    if named or (listeners and not routed):
        why_none = "no route is attached"
    else:
        why_none = "the policy governs no listener with a hostname"
    report(ctx, policy, outcomes, why_none=why_none)


@operator.controller(_GATEWAYS, name="affected", reads=topology.reads, status=[_GATEWAYS])
def affected(gateway: Gateway, ctx: Context) -> None:
    if not missing_crds(ctx):
        topology.read(ctx).mark_affected(ctx, gateway, DNSPolicy)
