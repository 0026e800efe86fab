"""Edges that an author declares: by a function, or by ownership."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from kubekin._engine import marks
from kubekin._engine.children.holding import Owner
from kubekin._model.struct import Struct
from kubekin.topology._edges import Edge, Linker, Unresolved, has, malformed, places
from kubekin.topology._fields import Malformed, entries, text
from kubekin.topology._layout import Member
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._stores import Store, memoised


class FunctionLinker(Linker):
    def __init__(self, parent: Member, child: Member, function: Callable[[Any], Any]) -> None:
        super().__init__(child, [parent])
        self._parent = parent
        self._function = function

    def candidates(self, holder: Locator, obj: Any) -> Iterator[Locator]:
        return (node for given in self._given(obj) for node in self._places(holder, given))

    def resolve(self, store: Store, holder: Locator, obj: Any) -> Iterator[Edge | Unresolved]:
        kind = self._parent.kind.kind
        field = f"link from {kind}"
        for given in self._given(obj):
            options = self._places(holder, given)
            if found := next((node for node in options if has(store, node)), None):
                yield Edge(found, holder)
            elif options:
                message = f"there is no {kind} {short_name(options[0])}"
                yield Unresolved(holder, field, "ParentNotFound", message)
            elif isinstance(given, Locator):
                yield Unresolved(holder, field, "InvalidKind", f"{given} is not a {kind}")
            else:
                why = f"Expected a name or a Locator, got `{type(given).__name__}`"
                yield malformed(holder, field, Malformed(why))

    def _given(self, obj: Any) -> list[Any]:
        # An error here is not "no parents": that would make an orphan of a child in use.
        result = self._function(obj)
        several = isinstance(result, Iterable) and not isinstance(result, str | dict)
        return [given for given in (result if several else [result]) if given is not None]

    def _places(self, holder: Locator, given: Any) -> list[Locator]:
        if isinstance(given, str):
            return places(self._parent, holder.namespace, given)
        return [given] if isinstance(given, Locator) and given.kind in self.named else []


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
            yield Unresolved(holder, owner.field, "ParentNotFound", message)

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
            yield _Claimed(field, [Locator(self._parent.key, mark.namespace, mark.name)], uid)

    def _is_parent(self, api_version: str, kind: str | None) -> bool:
        parent = self._parent.kind
        return (api_version.rpartition("/")[0], kind) == (parent.group, parent.kind)


@memoised
def _uid(store: Store, node: Locator) -> str:
    return text(store.object(node), "metadata", "uid")
