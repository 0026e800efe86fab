"""Edges from owners to what they own, by owner references and kubekin's marks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from kubekin._engine import marks
from kubekin._engine.children.holding import Owner
from kubekin._model.struct import Struct
from kubekin.topology._fields import Malformed, entries, text
from kubekin.topology._layout import Member
from kubekin.topology._linker import Edge, Linker, Unresolved, malformed, places
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._nodes import has
from kubekin.topology._stores import Store, memoised


class _OwnerReference(Struct):
    api_version: str
    kind: str
    name: str
    uid: str = ""


class _Claimed(NamedTuple):
    field: str
    options: list[Locator]
    uid: str


class OwnerLinker(Linker):
    named_is_section = False

    def __init__(self, parent: Member, child: Member) -> None:
        super().__init__(child, [parent])
        self._parent = parent

    def candidates(self, holder: Locator, obj: Any) -> Iterator[Locator]:
        for owner in self._owners(holder, obj):
            if isinstance(owner, _Claimed):
                yield from owner.options

    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterator[Edge | Unresolved]:
        kind = self._parent.kind.kind
        for owner in self._owners(holder, obj):
            if isinstance(owner, Unresolved):
                yield owner
                continue
            found = next((node for node in owner.options if has(store, node)), None)
            if found is None:
                message = f"there is no {kind} {short_name(owner.options[0])}"
            elif owner.uid and _uid(store, found) not in ("", owner.uid):
                message = f"the owner was an earlier {kind} named {short_name(found)}"
            else:
                yield Edge(found, holder)
                continue
            yield Unresolved(
                source=holder, field=owner.field, reason="ParentNotFound", message=message
            )

    def _owners(self, holder: Locator, obj: Any) -> Iterator[_Claimed | Unresolved]:
        for field, ref in entries(obj, _OwnerReference, "metadata", "ownerReferences"):
            if isinstance(ref, Malformed):
                yield malformed(holder, field, ref)
            elif self._is_parent(ref.api_version, ref.kind):
                yield _Claimed(field, places(self._parent, holder.namespace, ref.name), ref.uid)

        # The annotation alone proves nothing: a Deployment copies its own to its ReplicaSets.
        uid = text(obj, "metadata", "labels", marks.OWNER_LABEL)
        annotation = text(obj, "metadata", "annotations", marks.OWNER)
        if not (uid and annotation):
            return
        field = f"metadata.annotations[{marks.OWNER}]"
        try:
            mark = msgspec.json.decode(annotation, type=Owner)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            yield malformed(holder, field, Malformed(str(error)))
            return
        if mark.name and self._is_parent(mark.api_version or "", mark.kind):
            named = Locator(kind=self._parent.key, namespace=mark.namespace, name=mark.name)
            yield _Claimed(field, [named], uid)

    def _is_parent(self, api_version: str, kind: str | None) -> bool:
        parent = self._parent.kind
        return (api_version.rpartition("/")[0], kind) == (parent.group, parent.kind)


@memoised
def _uid(store: Store, node: Locator) -> str:
    return text(store.object(node), "metadata", "uid")
