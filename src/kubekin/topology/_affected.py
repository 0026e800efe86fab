"""What to report on the objects that policies affect."""

from kubekin import Context, EffectContext
from kubekin._model.kinds import Json, Resource
from kubekin.topology._acceptance import accepted_on
from kubekin.topology._ancestors import MOST_ANCESTORS, unseated
from kubekin.topology._effective import participants, with_services
from kubekin.topology._gateway_api import GATEWAY
from kubekin.topology._layout import Role
from kubekin.topology._locator import Locator, in_order, listed
from kubekin.topology._nodes import section_names
from kubekin.topology._paths import paths_to, reachable, stepper
from kubekin.topology._stores import Store, memoised


def mark(store: Store, ctx: Context | EffectContext, obj: Resource | Json, kind: str) -> None:
    node, policy = Locator.of(obj), store.layout.members[kind].kind
    prefix = f"{policy.group}/{policy.kind}"
    listeners = section_names(store, node) if node.kind == GATEWAY else None
    for place in (node, *map(node.part, sorted(listeners or ()))):
        if policies := affecting(store, place, kind):
            ctx.condition(
                obj,
                f"{prefix}Affected",
                True,
                reason="Accepted",
                message=f"affected by {policy.kind} {listed(policies)}",
                within=None if place.section is None else ("listeners", place.section),
            )
    if node.kind == GATEWAY and (ignored := _crowded_out(store, node, kind)):
        message = (
            f"{policy.kind} {listed(ignored)} does not take effect here: "
            f"its status.ancestors already has {MOST_ANCESTORS} entries"
        )
        ctx.condition(obj, f"{prefix}Ignored", True, reason="TooManyAncestors", message=message)


@memoised
def affecting(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    paths = paths_to(store, node, store.layout.keys(Role.TARGETABLE))
    return in_order(policy for path in paths for policy in participants(store, kind, path))


@memoised
def _crowded_out(store: Store, node: Locator, kind: str) -> tuple[Locator, ...]:
    if store.layout.options(kind)._controller_name is None:
        return ()
    below = reachable([node], stepper(store, store.layout.keys(Role.TARGETABLE), up=False))
    nodes = {each for reached in below for each in with_services([reached])}
    policies = {policy for each in nodes for policy in accepted_on(store, each, kind)}
    return in_order(policy for policy in policies if node in unseated(store, policy))
