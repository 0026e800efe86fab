"""Which nodes there are: objects, and their sections."""

from collections.abc import Mapping
from typing import Any

from kubekin._errors import KubekinError
from kubekin.topology._layout import Member
from kubekin.topology._locator import Locator, locate
from kubekin.topology._stores import Store, memoised


def _parts_of(member: Member, obj: Any) -> Mapping[str, Any]:
    parts = {} if member.sections is None else member.sections._parts(obj)
    if not isinstance(parts, Mapping):
        raise KubekinError(
            f"{member.kind.kind}'s sections must be a dict by name, not a {type(parts).__name__}"
        )
    return parts


@memoised
def section_names(store: Store, whole: Locator) -> frozenset[str] | None:
    """None if there is no such object."""
    obj = store.object(whole)
    return None if obj is None else frozenset(_parts_of(store.layout.members[whole.kind], obj))


def has(store: Store, node: Locator) -> bool:
    names = section_names(store, node.whole)
    return names is not None and (node.section is None or node.section in names)


exists = memoised(has)


@memoised
def nodes_of(store: Store, kind: str, namespace: str | None, sections: bool) -> frozenset[Locator]:
    member = store.layout.members[kind]
    found = []
    for obj in store.all(member.model):
        whole = locate(kind, obj)
        if namespace in (None, whole.namespace):
            found.append(whole)
            if sections:
                found += map(whole.part, _parts_of(member, obj))
    return frozenset(found)


@memoised
def section_at(store: Store, node: Locator) -> Any:
    obj = store.object(node)
    if obj is None or node.section is None:
        return None
    return _parts_of(store.layout.members[node.kind], obj).get(node.section)
