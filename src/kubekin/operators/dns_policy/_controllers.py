"""One controller for a policy's records, and one for the mark on a Gateway.

Nothing here deletes an orphan. A record that no chain leads to is a record that no run declares.
"""

from kubekin import Context, Operator, Watch
from kubekin.models.core_v1 import Namespace
from kubekin.models.gateway_v1 import Gateway
from kubekin.operators.dns_policy._addresses import usable_addresses
from kubekin.operators.dns_policy._endpoints import Settings
from kubekin.operators.dns_policy._governance import (
    governed_by,
    missing_crds,
    record_name,
    topology,
)
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSPolicyStatus, DNSRecord
from kubekin.operators.dns_policy._records import CLUSTER_NAMESPACE, keep_record
from kubekin.operators.dns_policy._report import report

operator = Operator("dns-policy", settings=Settings)

_CONDITIONS = ["Accepted", "Enforced", "SubResourcesHealthy"]


@operator.controller(
    DNSPolicy,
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
    listeners = governed_by(graph, policy)
    if not accepted:
        # An invalid policy still governs, so that a typing mistake cannot take DNS down.
        for listener in listeners:
            ctx.keep(DNSRecord, record_name(listener))
        return

    gateway = graph.get(Gateway, graph.children(policy, Gateway)[0])
    addresses = usable_addresses(gateway, policy.spec.exclude_addresses)
    routed = {each.name for each in gateway.status.listeners or () if each.attached_routes > 0}
    hosts = {x: host for x in listeners if "." in (host := graph.section(x).hostname or "")}
    outcomes = [
        keep_record(ctx, policy, listener, host, addresses)
        for listener, host in hosts.items()
        if addresses and listener.section in routed
    ]

    if not addresses:
        why_none = "the Gateway has no usable address"
    elif hosts or (listeners and not any(each.section in routed for each in listeners)):
        why_none = "no route is attached"
    else:
        why_none = "the policy governs no listener with a hostname"
    report(ctx, policy, outcomes, why_none)


_GATEWAYS = Watch(Gateway, optional=True)


@operator.controller(_GATEWAYS, reads=topology.reads, status=[_GATEWAYS])
def affected(gateway: Gateway, ctx: Context) -> None:
    if not missing_crds(ctx):
        topology.read(ctx).mark_affected(ctx, gateway, DNSPolicy)
