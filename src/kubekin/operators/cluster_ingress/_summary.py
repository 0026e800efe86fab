"""All ClusterIngresses, and the operator's own troubles, as one OperatorStatus."""

from collections.abc import Callable
from dataclasses import dataclass

from kubekin import Context, Watch
from kubekin.models.apps_v1 import Deployment
from kubekin.models.meta_v1 import Condition, ObjectMeta
from kubekin.operators.cluster_ingress._models import (
    ClusterIngress,
    OperatorStatus,
    Settings,
    Summary,
    Version,
)
from kubekin.operators.cluster_ingress._router import (
    CONTAINER,
    INGRESS_LABEL,
    Verdict,
    is_hidden,
    operator,
    present,
    report,
    router_name,
)

NAME = "cluster-ingress"
UNKNOWN = [Version(name="operator", version="unknown"), Version(name="router", version="unknown")]


@dataclass(frozen=True)
class Router:
    """A ClusterIngress as the summary sees it."""

    name: str
    synced: Condition | None
    available: Condition | None
    pending: bool
    rolled_out_image: str | None


@operator.controller(
    name="summary",
    reads=[ClusterIngress, Watch(Deployment, labels=INGRESS_LABEL)],
    owns=[OperatorStatus],
    status=[OperatorStatus],
)
def summarise(ctx: Context) -> None:
    summary = ctx.own(OperatorStatus(metadata=ObjectMeta(name=NAME)), adopt=True).live
    if summary is None:
        return
    versions = summary.status.versions or UNKNOWN
    if not summary.status.conditions:
        ctx.status(summary, Summary(versions=versions), force=True)
        for type in ("Available", "Progressing", "Degraded"):
            report(ctx, summary, type, Verdict(None, "Initializing"))
        return

    settings = ctx.settings(Settings)
    wanted = [
        Version(name="operator", version=settings.operator_version),
        Version(name="router", version=settings.router_image),
    ]
    listed = not ctx.problems(ClusterIngress)
    ingresses = ctx.list(ClusterIngress) if listed else []
    routers = [router_of(ingress, ctx) for ingress in ingresses if present(ingress)]
    if listed and all(
        is_true(router.available) and router.rolled_out_image == settings.router_image
        for router in routers
    ):
        versions = wanted

    ctx.status(summary, Summary(versions=versions), force=True)
    report(ctx, summary, "Available", availability(routers, listed=listed))
    report(ctx, summary, "Progressing", progress(routers, outdated=set(versions) != set(wanted)))
    report(ctx, summary, "Degraded", degradation(routers, ctx))


def availability(routers: list[Router], *, listed: bool) -> Verdict:
    if down := faults(routers, lambda router: failure(router.available)):
        return Verdict(False, "IngressUnavailable", "; ".join(down))
    if not listed:
        return Verdict(None, "IngressAvailableStatusUnknown", "ClusterIngresses cannot be listed")
    if unknown := faults(routers, lambda router: None if is_true(router.available) else "Pending"):
        return Verdict(None, "IngressAvailableStatusUnknown", "; ".join(unknown))
    return Verdict(True, "IngressAvailable" if routers else "NoIngresses")


def progress(routers: list[Router], *, outdated: bool) -> Verdict:
    def unfinished(router: Router) -> str | None:
        if router.pending:
            return "Pending"
        return failure(router.available) or (None if router.rolled_out_image else "RollingOut")

    if busy := faults(routers, unfinished):
        return Verdict(True, "Reconciling", "; ".join(busy))
    if outdated:
        return Verdict(True, "Reconciling", "the new versions are not rolled out yet")
    return Verdict(False, "AsExpected")


def degradation(routers: list[Router], ctx: Context) -> Verdict:
    def forbidden(router: Router) -> str | None:
        return "Forbidden" if failure(router.synced) == "Forbidden" else None

    def lasting(router: Router) -> str | None:
        if failure(router.synced) in ("InvalidName", "NameConflict"):
            return failure(router.synced)
        for condition in (router.synced, router.available):
            if condition and failure(condition) and condition.last_transition_time:
                # Counted from the stored time, so that a restart does not begin it again.
                failing_for = ctx.now - condition.last_transition_time
                grace = ctx.settings(Settings).degraded_after
                if failing_for >= grace:
                    return failure(condition)
                ctx.requeue(grace - failing_for)
        return None

    denied = [problem.message for problem in ctx.problems() if problem.reason == "Forbidden"]
    if denied := faults(routers, forbidden) + denied:
        return Verdict(True, "Forbidden", "; ".join(denied))
    if degraded := faults(routers, lasting):
        return Verdict(True, "IngressDegraded", "; ".join(degraded))
    return Verdict(False, "IngressNotDegraded")


def router_of(ingress: ClusterIngress, ctx: Context) -> Router:
    meta = ingress.metadata
    conditions = {condition.type: condition for condition in ingress.status.conditions or ()}
    synced, available = conditions.get("Synced"), conditions.get("Available")
    deployment = deployment_of(ingress, ctx)
    return Router(
        name=f"{meta.namespace}/{meta.name}",
        synced=synced,
        available=available,
        pending=not all(
            c and c.observed_generation == meta.generation for c in (synced, available)
        ),
        rolled_out_image=image_of(deployment) if deployment and rolled_out(deployment) else None,
    )


def deployment_of(ingress: ClusterIngress, ctx: Context) -> Deployment | None:
    if is_hidden(Deployment, ctx):
        return None
    found = present(ctx.get(Deployment, router_name(ingress), namespace=ingress.metadata.namespace))
    owners = (found and found.metadata.owner_references) or ()
    return found if any(o.controller and o.uid == ingress.metadata.uid for o in owners) else None


def rolled_out(deployment: Deployment) -> bool:
    """Losing a Pod after the rollout has finished does not begin another."""
    desired, status = deployment.spec.replicas, deployment.status
    finished = any(
        (condition.type, condition.reason) == ("Progressing", "NewReplicaSetAvailable")
        for condition in status.conditions or ()
    )
    return (
        status.observed_generation == deployment.metadata.generation
        and status.updated_replicas == desired
        and (finished or status.replicas == status.available_replicas == desired)
    )


def image_of(deployment: Deployment) -> str | None:
    containers = deployment.spec.template.spec.containers
    return next((each.image for each in containers if each.name == CONTAINER), None)


def faults(routers: list[Router], reason_of: Callable[[Router], str | None]) -> list[str]:
    return sorted(f"{router.name}: {why}" for router in routers if (why := reason_of(router)))


def is_true(condition: Condition | None) -> bool:
    return condition is not None and condition.status == "True"


def failure(condition: Condition | None) -> str | None:
    """The reason of a condition that is False."""
    return (condition.reason or "False") if condition and condition.status == "False" else None
