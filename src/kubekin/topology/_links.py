"""Edges that an author's function gives."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kubekin.topology._fields import Malformed
from kubekin.topology._layout import Member
from kubekin.topology._linker import Edge, Linker, Unresolved, malformed, places
from kubekin.topology._locator import Locator, short_name
from kubekin.topology._nodes import has
from kubekin.topology._stores import Store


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
                yield Unresolved(
                    source=holder, field=field, reason="ParentNotFound", message=message
                )
            elif isinstance(given, Locator):
                yield Unresolved(
                    source=holder,
                    field=field,
                    reason="InvalidKind",
                    message=f"{given} is not a {kind}",
                )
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
