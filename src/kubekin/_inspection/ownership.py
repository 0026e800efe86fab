"""Lays a write over an object, and records in `managedFields` who wrote what.

This is only as much bookkeeping as the engine needs to recognise its own work.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from kubekin._engine.fieldset import Path, descend
from kubekin._engine.status.layout import Layout
from kubekin._model.kinds import Json
from kubekin._model.schema import Schema
from kubekin._model.wire import canonical

_PLACES = Layout(Schema.OPEN, {})
_UNOWNED = (
    *("name", "namespace", "uid", "resourceVersion", "generation"),
    *("creationTimestamp", "managedFields"),
)


def applied(live: Json, body: Json, schema: Schema, manager: str, subresource: str = "") -> Json:
    """What this manager gave before and now leaves out goes, unless another gave it too."""
    record = _Record(live, schema, manager, "Apply", subresource)
    given = _leaves(body, schema)
    record.own(given, record.mine)
    return record.result(given, {path for path in record.mine if not record.is_others(path)})


def reapplied(live: Json, body: Json, schema: Schema, manager: str) -> Json:
    """As `applied`, but what merely repeats another manager's value stays theirs alone."""
    record = _Record(live, schema, manager, "Apply", "")
    given = _leaves(body, schema)
    record.own(
        [p for p in given if record.changes(p, given) or not record.is_others(p)], record.mine
    )
    return record.result(given, {path for path in record.mine if not record.is_others(path)})


def patched(live: Json, patch: Json, schema: Schema, manager: str, subresource: str = "") -> Json:
    """After a JSON merge patch."""
    record = _Record(live, schema, manager, "Update", subresource)
    after = _leaves(merged(live, patch), schema)
    record.own([path for path in after if record.changes(path, after)], ())
    return record.result(after, set(record.before))


def merged(value: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for name, item in patch.items():
        if item is None:
            result.pop(name, None)
        else:
            result[name] = merged(result.get(name), item)
    return result


class _Record:
    """An object's leaves, and each manager's share of them."""

    def __init__(
        self, live: Json, schema: Schema, manager: str, operation: str, subresource: str
    ) -> None:
        self._live = live
        self.before = _leaves(live, schema)
        self._entry = {"manager": manager, "operation": operation}
        if subresource:
            self._entry["subresource"] = subresource
        self.mine: set[Path] = set()
        self._others: list[tuple[Json, set[Path]]] = []
        for entry in live["metadata"].get("managedFields") or ():
            paths = {path for path in self.before if _covers(entry.get("fieldsV1"), path)}
            if all(entry.get(k) == self._entry.get(k) for k in (*self._entry, "subresource")):
                self.mine |= paths
            else:
                self._others.append((entry, paths))
        self._owned = self.mine

    def is_others(self, path: Path) -> bool:
        return any(path in paths for _, paths in self._others)

    def changes(self, path: Path, leaves: dict[Path, Any]) -> bool:
        return path not in self.before or canonical(self.before[path]) != canonical(leaves[path])

    def own(self, taken: Iterable[Path], given_up: Iterable[Path]) -> None:
        self._owned = self.mine.difference(given_up).union(taken)

    def result(self, given: dict[Path, Any], dropped: set[Path]) -> Json:
        inner = {path[:depth] for path in given for depth in range(1, len(path))}
        whole = {path for path, value in given.items() if value not in ({}, [])}
        kept = {
            path: value
            for path, value in self.before.items()
            if not (path in given or path in dropped or path in inner)
            and whole.isdisjoint(path[:depth] for depth in range(1, len(path)))
        }
        leaves = given | kept
        live = self._live
        metadata = {name: live["metadata"][name] for name in _UNOWNED if name in live["metadata"]}
        document = {"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata}
        for path, value in leaves.items():
            _PLACES.put(document, path, type(value)() if value in ({}, []) else value)

        entries = []
        for entry, paths in self._others:
            left = {path for path in paths if path in leaves and not self.changes(path, leaves)}
            if left:
                entries.append(entry if left == paths else entry | {"fieldsV1": _tree(left)})
        if owned := self._owned.intersection(leaves):
            entries.append(self._entry | {"fieldsType": "FieldsV1", "fieldsV1": _tree(owned)})
        metadata["managedFields"] = entries
        return document


def _leaves(document: Json, schema: Schema) -> dict[Path, Any]:
    content = {k: v for k, v in document.items() if k not in ("apiVersion", "kind", "metadata")}
    if metadata := {k: v for k, v in document.get("metadata", {}).items() if k not in _UNOWNED}:
        content["metadata"] = metadata
    return dict(_cut(content, schema, ())) if content else {}


def _cut(value: Any, schema: Schema, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict) and value and not schema.atomic:
        for name, item in value.items():
            yield from _cut(item, schema.field(name) or Schema.OPEN, (*path, f"f:{name}"))
    elif isinstance(value, list) and (steps := _steps(value, schema)):
        for step, entry in zip(steps, value, strict=True):
            if step[0] == "k":
                yield from _cut(entry, schema.items, (*path, step))
            else:
                yield (*path, step), entry
    else:
        yield path, value


def _steps(entries: list[Any], schema: Schema) -> list[str]:
    """A step to each entry of a list, or none if the list is one value."""
    keys = schema.map_keys
    if schema.list_type == "set":
        steps = [f"v:{canonical(entry).decode()}" for entry in entries]
    elif keys and all(isinstance(entry, dict) and entry.keys() >= {*keys} for entry in entries):
        steps = [f"k:{canonical({key: entry[key] for key in keys}).decode()}" for entry in entries]
    else:
        return []
    return steps if len(set(steps)) == len(steps) else []


def _covers(fields: Json | None, path: Path) -> bool:
    for step in path:
        fields = descend(fields, step)
        if not fields:
            break
    return fields is not None


def _tree(paths: set[Path]) -> Json:
    tree: Json = {}
    for path in sorted(paths):
        node = tree
        for step in path:
            node = node.setdefault(step, {})
    return tree
