"""The edges from policies to their targets."""

from collections.abc import Iterator
from typing import Any

from kubekin._model.struct import Struct
from kubekin.topology._fields import Malformed, entries, field, parsed
from kubekin.topology._layout import Layout, Member, Role
from kubekin.topology._linker import Edge, Linker, Unresolved, malformed, places
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._nodes import has
from kubekin.topology._stores import Store


class TargetReference(Struct):
    group: str = ""
    kind: str
    name: str
    section_name: str | None = None
    namespace: str | None = None


class TargetLinker(Linker):
    holder_is_child = False

    def __init__(self, policy: Member, layout: Layout) -> None:
        super().__init__(policy, [layout.members[key] for key in layout.keys(Role.TARGETABLE)])
        self._layout = layout

    def candidates(self, holder: Locator, obj: Any) -> Iterator[Locator]:
        for _, ref in target_references(obj):
            if not isinstance(ref, Malformed):
                yield from places_of(self._layout, holder, ref)

    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterator[Edge | Unresolved]:
        for where, ref in target_references(obj):
            if isinstance(ref, Malformed):
                yield malformed(holder, where, ref)
            else:
                yield follow(store, holder, where, ref)


def target_references(policy: Any) -> Iterator[tuple[str, TargetReference | Malformed]]:
    if (single := field(policy, "spec", "targetRef")) is not None:
        yield "spec.targetRef", parsed(single, TargetReference)
    yield from entries(policy, TargetReference, "spec", "targetRefs")


def places_of(layout: Layout, policy: Locator, ref: TargetReference) -> list[Locator]:
    member = layout.referred_to(ref.group, ref.kind)
    if member is None or member.role is not Role.TARGETABLE:
        return []
    return places(member, policy.namespace, ref.name, ref.section_name)


def follow(store: Store, policy: Locator, where: str, ref: TargetReference) -> Edge | Unresolved:
    options = places_of(store.layout, policy, ref)
    if not options:
        message = f"a policy cannot attach to the kind {ref.kind} of the group {ref.group!r}"
        return Unresolved(source=policy, field=where, reason="InvalidKind", message=message)
    if ref.namespace and ref.namespace != policy.namespace:
        message = f"a policy cannot attach to anything in another namespace, {ref.namespace}"
        return Unresolved(source=policy, field=where, reason="RefNotPermitted", message=message)
    if found := next((node for node in options if has(store, node)), None):
        return Edge(policy, found, attachment=True)
    shown = f"{ref.kind} {short_name(options[0].whole)}"
    if any(has(store, node.whole) for node in options):
        message = f"{shown} has no section {ref.section_name}"
        return Unresolved(source=policy, field=where, reason="TargetNotFound", message=message)
    return Unresolved(
        source=policy, field=where, reason="TargetNotFound", message=f"there is no {shown}"
    )
