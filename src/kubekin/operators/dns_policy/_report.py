"""An accepted policy's status, from its records."""

from collections.abc import Iterator, Sequence

from kubekin import Context
from kubekin.models.meta_v1 import Condition
from kubekin.operators.dns_policy._kuadrant import DNSPolicy, DNSPolicyStatus, DNSRecord
from kubekin.operators.dns_policy._records import Outcome


def report(ctx: Context, policy: DNSPolicy, outcomes: Sequence[Outcome], *, why_none: str) -> None:
    waiting = [
        f"{name} ({obstacle})" if obstacle else name
        for name, live, obstacle in outcomes
        if obstacle or live is None or not _says(live, "Ready", "True")
    ]
    if not outcomes:
        ctx.condition(policy, "Enforced", True, message=f"there are no records: {why_none}")
    elif not waiting:
        ctx.condition(policy, "Enforced", True, message="every record is ready")
    elif len(waiting) < len(outcomes):
        message = f"partially enforced; not ready: {', '.join(waiting)}"
        ctx.condition(policy, "Enforced", True, message=message)
    else:
        message = f"no record is ready: {', '.join(waiting)}"
        ctx.condition(policy, "Enforced", False, reason="Unknown", message=message)

    records = [each.live for each in outcomes if each.live is not None]
    if policy.spec.health_check is not None:
        if ill := [each.metadata.name for each in records if _says(each, "Healthy", "False")]:
            message = f"not healthy: {', '.join(ill)}"
            ctx.condition(policy, "SubResourcesHealthy", False, reason="Unknown", message=message)
        else:
            ctx.condition(policy, "SubResourcesHealthy", True, message="no record is unhealthy")

    troubles: dict[str, list[Condition]] = {}
    for record in records:
        for condition in _all_conditions(record):
            if condition.status != "True":
                troubles.setdefault(record.spec.root_host, []).append(condition)
    ctx.status(policy, DNSPolicyStatus(total_records=len(records), record_conditions=troubles))


def _says(record: DNSRecord, type: str, status: str) -> bool:
    return any(each.type == type and each.status == status for each in record.status.conditions)


def _all_conditions(record: DNSRecord) -> Iterator[Condition]:
    yield from record.status.conditions
    yield from record.status.health_check.conditions
    for probe in record.status.health_check.probes:
        yield from probe.conditions
