"""Catches a function that changes what it read, which every other reader would then see."""

from collections.abc import Iterator
from typing import Any

import msgspec

from kubekin._cache.entry import Keep, Key, decode
from kubekin._cache.view import View
from kubekin._engine.derived import Node
from kubekin._engine.reports import Ref
from kubekin._engine.subject import Subject
from kubekin._inspection.memory import Memory
from kubekin._inspection.readings import keys_of, reads_of


class Sentry:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._objects: dict[tuple[View, Key], tuple[str, Any]] = {}  # a version, as it was stored
        self._results: dict[Node, Any] = {}

    def computed(self, node: Node) -> None:
        self._results[node] = _outline(node.value)

    def mutated_by(self, subject: Subject) -> Iterator[str]:
        """What its last run read that is no longer as it was given."""
        places = set()
        if (view := subject.controller.subject_view) and not isinstance(subject.key, str):
            places.add((view, subject.key))
        for read, _ in reads_of(subject):
            if isinstance(read, Node) and _outline(read.value) != self._results.get(read):
                yield f"the result of {read.call.function.__name__}()"
            places.update(keys_of(read))
        for view, key in places:
            if key in view.objects and key not in view.misfits and self._differs(view, key):
                yield str(Ref(view.kind, *key))

    def _differs(self, view: View, key: Key) -> bool:
        version = view.entries[key].resource_version
        known = self._objects.get((view, key))
        if known is None or known[0] != version:
            stored = self._memory.objects[view.kind].get(key)
            if stored is None or stored["metadata"]["resourceVersion"] != version:
                return False
            entry = decode(msgspec.json.encode(stored), version, [view.model], Keep.NOTHING)
            known = self._objects[view, key] = version, entry.values[0]
        return bool(view.objects[key] != known[1])


def _outline(value: Any) -> Any:
    """A copy of the plain containers in a value. Other objects stand for themselves."""
    if isinstance(value, dict):
        return {key: _outline(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_outline(item) for item in value]
    if isinstance(value, msgspec.Struct):
        return _outline(msgspec.structs.astuple(value))
    return [set(value) if isinstance(value, set) else value]  # in a list, NaN equals itself
